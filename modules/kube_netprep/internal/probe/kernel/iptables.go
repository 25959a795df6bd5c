package kernel

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// tryIPTables puts each match and target into a chain that no packet reaches.
func (t *trial) tryIPTables() {
	t.iptables = compat{t}
	if t.Legacy {
		t.iptables = legacy{t, map[legacyTable][]xtables.Rule{}}
	}
	for _, s := range t.families() {
		if !t.iptables.open(s) {
			continue
		}
		for _, e := range t.extensions(s) {
			t.tryExtension(s, e)
		}
	}
}

// extensions are those of the family's own modules and, where the cluster uses the family, those of the shared ones.
// In a family that it does not use, kube-proxy still writes the rules that it has without any Service.
func (t *trial) extensions(s stack) []extension {
	proxyWrites := (t.Datapath == node.IPTables || t.Datapath == node.IPVS) && (s == ipv4 || t.HostIPv6) && t.has(s.xtReject().module)
	return slices.Concat(
		when(t.uses(s) || proxyWrites, comment, conntrack, addrtype, isMarked, setMark, t.xtMasquerade(s)),
		when(t.uses(s), tcpPort, multiport, statistic, recent, s.xtDNAT(), inSet(0), viaIPVS, physdev, nfacct, socket, tproxy, notrack, state, limit, nflog),
		[]extension{s.xtReject(), s.xtRPFilter()})
}

// usable reports whether a rule with the extension needs only planned modules.
func (t *trial) usable(s stack, e extension) bool {
	switch {
	case !t.iptables.hasTable(s, e.table):
		return false
	case e.module == physdev.module:
		// The first rule with it loads br_netfilter.
		return t.has("br_netfilter")
	case e.module == nfacct.module:
		return t.has("nfnetlink_acct")
	case e.module == nflog.module:
		return t.has("nfnetlink_log")
	case e.module == "xt_set":
		return len(t.sets) > 0
	}
	return true
}

func (t *trial) tryExtension(s stack, e extension) {
	kind := "match"
	if e.Target {
		kind = "target"
	}
	if t.usable(s, e) {
		t.try(fmt.Sprintf("add an %s iptables rule with the %s %s", s.name, e.Name, kind), e.module, func() error {
			return t.iptables.add(s, e.table, ruleOf(xtables.Unhooked, e))
		})
		return
	}
	t.try(fmt.Sprintf("find the %s iptables %s %s", s.name, e.Name, kind), e.module, func() error {
		return t.iptables.find(s, e.Extension)
	})
}

func ruleOf(hook int, extensions ...extension) xtables.Rule {
	rule := xtables.Rule{Hook: hook, Protocol: unix.IPPROTO_TCP}
	for _, e := range extensions {
		rule.Extensions = append(rule.Extensions, e.Extension)
	}
	return rule
}

// addNAT adds a rule with the planned ones of the matches.
func (t *trial) addNAT(s stack, purpose string, hook int, action extension, matches ...extension) {
	var parts []extension
	for _, m := range matches {
		parts = append(parts, when(t.has(m.module), m)...)
	}
	t.do("add the "+s.name+" iptables rule that "+purpose, action.module, func() error {
		return t.iptables.add(s, "nat", ruleOf(hook, append(parts, action)...))
	})
}

// addMasquerade marks the connections that match and masquerades the marked ones, if the modules for that are planned.
func (t *trial) addMasquerade(s stack, matches ...extension) bool {
	masquerade := t.xtMasquerade(s)
	if !t.has(masquerade.module) || !t.has(setMark.module) || !t.iptables.translates(s) {
		return false
	}
	t.addNAT(s, "marks for masquerade", unix.NF_INET_LOCAL_OUT, setMark, matches...)
	t.addNAT(s, "masquerades", unix.NF_INET_POST_ROUTING, masquerade, isMarked)
	return true
}

func (t *trial) buildIPTablesService(s stack) (masquerades bool) {
	masquerades = t.addMasquerade(s, comment, conntrack, addrtype)
	t.addNAT(s, "translates to an endpoint", unix.NF_INET_LOCAL_OUT, s.xtDNAT(), tcpPort, statistic, recent)
	return masquerades
}
