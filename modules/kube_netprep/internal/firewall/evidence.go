package firewall

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/firewall/firewalld"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/firewall/ufw"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// daemon is firewalld or ufw as it will be after this run.
type daemon struct {
	node.HostFirewall
	managed, changes bool
	// stuck says that it has a finding about why it cannot be changed, which needs no second one.
	stuck bool
}

func daemonAfter(firewall node.HostFirewall, steps []step.Step, managed, stuck bool) daemon {
	if slices.Contains(steps, step.Step(step.ReloadFirewall{Firewall: firewall.Name, Live: true})) {
		firewall.Unloaded = nil
	}
	return daemon{firewall, managed && !stuck, len(steps) > 0, stuck}
}

// saved returns a firewall's saved configuration, in which our own openings count in the given way.
func (c Cluster) saved(firewall node.HostFirewall, openings rules.Openings) []rules.Base {
	bases, shut := slices.Clone(firewall.Rules), c.shutZones(firewall)
	for i := range bases {
		bases[i].Owner, bases[i].Openings = firewall.Name, openings
		for n, zone := range node.BanZones {
			bases[i].Shut[n] = slices.Contains(shut, zone)
		}
	}
	return bases
}

// siteAdmits reports whether a firewall lets a connection through without our openings.
func (c Cluster) siteAdmits(firewall node.HostFirewall, connection rules.Connection) bool {
	return rules.Judge(c.saved(firewall, rules.Removed), connection, nil).Outcome == rules.Passes
}

func (d daemon) openings() rules.Openings {
	switch {
	case d.managed && d.changes:
		return rules.Planned
	case d.managed:
		// That spares comparing each node with the rules for every other.
		return rules.InPlace
	case d.changes:
		return rules.Removed
	}
	return rules.AsFound
}

// evidence is the rules that the cluster's traffic will meet: those in the kernel, with the saved configuration of
// firewalld and ufw in place of what they have loaded. That is what a reload or a boot leaves, and it stands still
// while somebody reloads.
type evidence struct {
	Input
	daemons []daemon
	bases   []rules.Base
	// foreign are the patterns of the rules by which Kubernetes and the plugin police their own traffic.
	foreign  []string
	credited map[credit][]rules.Base
}

// credit is an accept that the plugin or kube-proxy adds to iptables.
type credit struct {
	hook  rules.Hook
	place catalog.Placement
}

func (in Input) evidenceOf(daemons []daemon) *evidence {
	e := &evidence{
		Input: in, daemons: daemons, bases: slices.Clone(in.Rules.Bases), credited: map[credit][]rules.Base{},
		foreign: slices.Concat(in.Cluster.Plugin.Pods.OwnRules, []string{"KUBE-*", "kube_netprep*"}),
	}
	for _, d := range daemons {
		if saved := in.Cluster.saved(d.HostFirewall, d.openings()); d.Name == node.UFW {
			e.bases = ufw.Among(e.bases, saved)
		} else {
			e.bases = firewalld.Among(e.bases, saved, d.Running)
		}
	}
	return e
}

func (e *evidence) daemon(name string) (daemon, bool) {
	return lists.Find(e.daemons, func(d daemon) bool { return d.Name == name })
}

// ownerOf names the firewall whose commands can change what a rule does. It is empty for a rule that somebody wrote.
func (e *evidence) ownerOf(place rules.Place) string {
	owner := place.Owner
	if base, found := lists.Find(e.bases, func(b rules.Base) bool { return b.Is(place.Base) }); found && owner == "" {
		owner = base.Owner
	} else if _, runs := e.daemon(node.Firewalld); runs && firewalld.Holds(place.Base) {
		owner = node.Firewalld
	}
	if owner == node.UFW && !ufw.Holds(place) {
		return ""
	}
	return owner
}

// isForeign reports whether a rule turns away only what the cluster itself does not know, such as a test's pod or a
// Service without endpoints. That is no fault of the host.
func (e *evidence) isForeign(place rules.Place) bool { return place.IsOneOf(e.foreign) }

// isOpenToPlugins reports whether plugins and kube-proxy write into a chain: it is of iptables' filter table, in the
// back end that they use.
func (e *evidence) isOpenToPlugins(chain rules.ChainName) bool {
	base, found := lists.Find(e.bases, func(b rules.Base) bool { return b.Is(chain) })
	if !found || !chain.OfIPTables() || chain.Table != "filter" {
		return false
	}
	return chain.IsLegacy() == e.Cluster.LegacyIPTables || base.Owner == node.UFW || firstOf(base, e.foreign) >= 0
}

// firstOf is the place in a base chain of the first rule that has one of the names, or jumps to a chain that has.
func firstOf(base rules.Base, patterns []string) int {
	return slices.IndexFunc(base.Rules.Rules, func(r *rules.Rule) bool { return r.IsOneOf(patterns) })
}

func (q question) credit() credit {
	if q.Out == nil {
		return credit{rules.Input, q.accepted}
	}
	return credit{rules.Forward, q.accepted}
}

// basesFor returns the chains with the accept that the question's traffic will find there. So the verdict is the same
// before and after Kubernetes has started.
func (e *evidence) basesFor(q question) []rules.Base {
	bases, again := e.credited[q.credit()]
	if !again {
		bases = slices.Clone(e.bases)
		for i, base := range bases {
			if q.accepted != "" && base.Hook == q.credit().hook && e.isOpenToPlugins(base.ChainName) {
				at := e.placeOfAccept(base, q.accepted)
				bases[i].Rules = &rules.Chain{Name: base.Name, Rules: append(slices.Clip(base.Rules.Rules[:at]), &rules.Rule{Action: rules.Accept})}
			}
		}
		e.credited[q.credit()] = bases
	}
	if q.unlisted {
		bases = slices.Clone(bases)
		for i, base := range bases {
			bases[i].Openings = map[rules.Openings]rules.Openings{rules.Planned: rules.Removed, rules.Removed: rules.Removed}[base.Openings]
		}
	}
	return bases
}

func (e *evidence) placeOfAccept(base rules.Base, place catalog.Placement) int {
	if place == catalog.Inserted {
		return max(0, firstOf(base, e.foreign))
	}
	// The plugin's own accept may depend on a mark that only its real pods get.
	if at := slices.IndexFunc(base.Rules.Rules, func(r *rules.Rule) bool { return r.Action == rules.Accept && r.IsOneOf(e.Cluster.Plugin.Pods.OwnRules) }); at >= 0 {
		return at
	}
	return len(base.Rules.Rules)
}

// read is what the rules say.
func (e *evidence) read(q question) rules.Verdict {
	bases := e.basesFor(q)
	if likely := q.Connection; len(q.likely) > 0 {
		likely.Peers = [][]netip.Prefix{q.likely}
		if v := rules.Judge(bases, likely, e.isForeign); v.Outcome == rules.Passes {
			return v
		}
	}
	return rules.Judge(bases, q.Connection, e.isForeign)
}
