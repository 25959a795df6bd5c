package proxy

import (
	"cmp"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

// staleRulesComeFirst reports whether the rules of another mode translate a Service's address before those of the mode
// that runs. They then send its traffic to the endpoints that it had when they were written.
func staleRulesComeFirst(needs *profile.Profile, facts *node.Facts, stale []*node.Object) bool {
	chains := facts.Netfilter.BaseChains
	entry := func(table string) int {
		return slices.IndexFunc(chains, func(c rules.ChainName) bool {
			return c.Table == table && c.Translates && (c.Hook == rules.Prerouting || c.Hook == rules.Output)
		})
	}
	old, current := entry("nat"), entry("kube-proxy")
	switch {
	case !needs.InUse || !slices.Contains(node.Modes, needs.Running):
		return false
	case slices.ContainsFunc(stale, func(o *node.Object) bool { return o.Kind == node.KindTable }):
		old, current = current, old
	case !leadsToServices(needs, facts, stale):
		return false
	case needs.Running == node.IPVS:
		return true
	}
	switch {
	case old < 0 || needs.Running != node.IPVS && current < 0:
		return false
	case needs.Running == node.IPVS:
		// IPVS sees only what no chain has translated.
		return true
	}
	// Of two chains with one priority, the newer comes first. The kernel lists tables from the oldest.
	return cmp.Or(cmp.Compare(chains[old].Priority, chains[current].Priority), cmp.Compare(current, old)) < 0
}

// leadsToServices reports whether packets still reach iptables mode's chains for the Services.
func leadsToServices(needs *profile.Profile, facts *node.Facts, stale []*node.Object) bool {
	isService := func(name string) bool { return strings.HasPrefix(name, "KUBE-SVC-") }
	read := lists.Where(facts.Rules.Bases, func(b rules.Base) bool { return b.Translates && b.OfIPTables() })
	if len(read) > 0 {
		return slices.ContainsFunc(read, func(b rules.Base) bool {
			return b.Reaches(func(r *rules.Rule) bool { return r.Next != nil && isService(r.Next.Name) })
		})
	}
	// The rules of a large table are not read. ipvs mode empties the chain that leads there.
	return needs.Running != node.IPVS && slices.ContainsFunc(stale, func(o *node.Object) bool { return isService(o.Name) })
}
