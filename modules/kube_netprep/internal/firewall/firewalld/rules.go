package firewalld

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// table is where firewalld's nftables back end keeps its rules.
var table = rules.ChainName{Family: "inet", Table: "firewalld", Program: "nft"}

// Holds reports whether a chain is in one of firewalld's own tables.
func Holds(chain rules.ChainName) bool { return strings.HasPrefix(chain.Table, table.Table) }

// Among returns the kernel's base chains with firewalld's saved configuration in place of what it has loaded.
func Among(live, saved []rules.Base, running bool) []rules.Base {
	hasTable := slices.ContainsFunc(live, func(b rules.Base) bool { return Holds(b.ChainName) })
	// Its other back end writes into iptables' filter table.
	isLoaded := func(b rules.Base) bool {
		return running && (Holds(b.ChainName) || !hasTable && b.OfIPTables() && b.Table == "filter")
	}
	if len(saved) > 0 {
		return append(slices.DeleteFunc(live, isLoaded), saved...)
	}
	for i := range live {
		if isLoaded(live[i]) {
			live[i].Owner = node.Firewalld
		}
	}
	return live
}

func accepting(when ...rules.Condition) *rules.Rule {
	return &rules.Rule{When: when, Action: rules.Accept}
}

// slot stands where the openings of manage_firewall take effect.
func slot(when ...rules.Condition) *rules.Rule {
	return accepting(append(when, rules.While(rules.InPlace, rules.Planned))...)
}

// Rules returns the configuration in the order in which a packet meets it.
func (c Config) Rules() []rules.Base {
	start := []*rules.Rule{accepting(rules.InState(rules.Established | rules.Related))}
	if !c.StrictForward() {
		start = append(start, accepting(rules.InState(rules.Translated)))
	}
	if c.UsesIPTables() && len(c.Direct.Children) > 0 {
		direct := accepting(rules.Unknown("what it holds"))
		direct.Label = &rules.Label{Origin: "direct.xml"}
		start = append(start, direct)
	}
	// The stock policy allow-host-ipv6 admits neighbour discovery.
	input, forward, output := append(slices.Clone(start), accepting(rules.Is(rules.Protocol, unix.IPPROTO_ICMPV6))), slices.Clone(start), slices.Clone(start)
	policies, ways := c.policies(), c.bindings("egress")
	for _, in := range c.bindings("ingress") {
		input = append(input, in.entering(c.between(in, "HOST", policies, c.entries(c.Zones[in.zone], "zone "+in.zone))...))
		forward = append(forward, in.entering(lists.Map(ways, func(out binding) *rules.Rule {
			applying := policies
			if c.Major >= 2 && in.isDefault() && out.isDefault() {
				// firewalld passes over this pair. Our slot stays, since our openings give the pods a zone.
				applying = lists.Where(policies, func(p policy) bool { return p.rules == nil })
			}
			return out.leaving(c.between(in, out.zone, applying, c.forwarding(in, out))...)
		})...))
	}
	for _, out := range ways {
		sending := lists.Where(policies, func(p policy) bool { return slices.Contains(p.ingress, "HOST") && p.leadsTo(out.zone) })
		output = append(output, out.leaving(append(lists.Map(sending, func(p policy) *rules.Rule { return p.rules }), accepting())...))
	}
	last := &rules.Rule{Action: rules.Reject, Label: &rules.Label{Origin: "zone " + c.DefaultZone(), Default: true}}
	return []rules.Base{
		base(rules.Prerouting, c.reversePathFilter()...), base(rules.Input, append(input, last)...), base(rules.Forward, append(forward, last)...), base(rules.Output, output...),
	}
}

func base(hook rules.Hook, all ...*rules.Rule) rules.Base {
	name := table.Beside("filter_" + strings.ToUpper(string(hook)))
	name.Hook, name.Priority = hook, 10
	return rules.Base{ChainName: name, Rules: &rules.Chain{Name: name.Name, Rules: all}}
}

// reversePathFilter drops an IPv6 packet whose answer would leave by another interface.
func (c Config) reversePathFilter() []*rules.Rule {
	const setting = "IPv6_rpfilter"
	when := []rules.Condition{rules.Is(rules.Family, unix.NFPROTO_IPV6), rules.Is(rules.ReversePath, 0), rules.Is(rules.Protocol, unix.IPPROTO_ICMPV6).Not()}
	switch strings.ToLower(c.Settings[setting]) {
	case "no", "false", "loose", "loose-forward":
		return nil
	case "strict-forward":
		when = append(when, rules.Is(rules.DestinationType, unix.RTN_UNICAST))
	}
	undo := words.Script("sed -i -e '/^ *"+setting+" *=/d' -e '$a "+setting+"=no' /etc/firewalld/firewalld.conf", "{ ! firewall-cmd -q --state || firewall-cmd --reload; }")
	return []*rules.Rule{{When: when, Action: rules.Drop, Label: &rules.Label{Origin: setting + " in firewalld.conf", Undo: undo}}}
}

func (b binding) entering(then ...*rules.Rule) *rules.Rule {
	return b.rule(rules.Source, rules.In, then)
}

func (b binding) leaving(then ...*rules.Rule) *rules.Rule {
	return b.rule(rules.Destination, rules.Out, then)
}

func (b binding) rule(address, link rules.Field, then []*rules.Rule) *rules.Rule {
	rule := rules.If([]rules.Condition{rules.Networks(address, b.addresses...), rules.Links(link, b.interfaces...)}, then...)
	if rule.Label = (&rules.Label{Origin: "zone " + b.zone}); b.unsure {
		rule.When = append(rule.When, rules.Unknown("what is bound"))
	}
	if b.zone == Ours.zone().Name {
		rule.When = append(rule.When, rules.While(rules.AsFound))
	}
	return rule
}

// forwarding is what zones forward by themselves.
func (c Config) forwarding(in, out binding) []*rules.Rule {
	if in.zone == out.zone && !out.isDefault() && c.Zones[in.zone].has("forward") ||
		c.Major == 0 && targetOf(c.Zones[in.zone]) == 0 && targetOf(c.Zones[out.zone]) == rules.Accept {
		return []*rules.Rule{accepting()}
	}
	return nil
}

// between lists what traffic from one zone to another meets: the early policies, the zone's own rules, the late
// policies, and the zone's target.
func (c Config) between(in binding, out string, policies []policy, own []*rules.Rule) []*rules.Rule {
	var early, late []*rules.Rule
	for _, p := range policies {
		switch met := c.meeting(p, in); {
		case !p.leadsTo(out):
		case p.priority < 0:
			early = append(early, met...)
		default:
			late = append(late, met...)
		}
	}
	target := &rules.Rule{Action: targetOf(c.Zones[in.zone]), Label: &rules.Label{Origin: "zone " + in.zone, Default: true}}
	drifts := c.Major == 0 && c.isOn("AllowZoneDrifting") && !in.isDefault()
	switch {
	case target.Action != 0 && c.Major == 0:
		late = nil
	case target.Action == 0 && !drifts:
		target.Action = rules.Reject
	}
	return slices.Concat(early, own, late, []*rules.Rule{target})
}

type policy struct {
	priority        int
	ingress, egress []string
	// rules is nil for our slot.
	rules *rules.Rule
	// ways are the bindings of its ingress zones.
	ways []binding
}

// leadsTo knows that ANY stands for every zone, but not for the host.
func (p policy) leadsTo(out string) bool {
	return slices.Contains(p.egress, out) || slices.Contains(p.egress, "ANY") && out != "HOST"
}

// meeting returns the policy as traffic meets it that has entered a zone. Before release 2.0 a policy goes by the
// sources and interfaces of its zones, even where another zone has won the packet.
func (c Config) meeting(p policy, in binding) (met []*rules.Rule) {
	switch ban := slices.Index(node.BanZones, in.zone); {
	case p.rules == nil && ban >= 0:
		return []*rules.Rule{slot(rules.UnlessShut(ban))}
	case p.rules == nil:
		return []*rules.Rule{slot()}
	case slices.Contains(p.ingress, "ANY"), c.Major >= 2 && slices.Contains(p.ingress, in.zone):
		return []*rules.Rule{p.rules}
	case c.Major >= 2:
		return nil
	}
	for _, b := range lists.Where(p.ways, func(b binding) bool { return !b.isDefault() || in.isDefault() }) {
		// Some of those releases miss an interface that ends in +, and one that is in the default zone without being named.
		b.unsure = b.unsure || b.isDefault() || slices.ContainsFunc(b.interfaces, func(name string) bool { return strings.HasSuffix(name, "+") })
		met = append(met, b.entering(p.rules))
	}
	return met
}

// policies are in the order of their priorities, with a slot where ours are or would be.
func (c Config) policies() []policy {
	all := []policy{{priority: priorityOf(c.ClosedZones()), ingress: []string{"ANY"}, egress: []string{"ANY", "HOST"}}}
	bindings := c.bindings("ingress")
	for _, name := range slices.Sorted(maps.Keys(c.Policies)) {
		p := c.Policies[name]
		if p.has("disable") {
			continue
		}
		target := &rules.Rule{Action: targetOf(p), Label: &rules.Label{Origin: "the target of policy " + name}}
		content, ingress := rules.If(nil, append(c.entries(p, "policy "+name), target)...), p.values("ingress-zone", "name")
		if slices.Contains(Ours.Objects(), Object{Policies, name}) {
			content.When = []rules.Condition{rules.While(rules.AsFound)}
		}
		all = append(all, policy{
			priority: number(cmp.Or(p.get("priority"), "-1")), ingress: ingress, egress: p.values("egress-zone", "name"), rules: content,
			ways: lists.Where(bindings, func(b binding) bool { return slices.Contains(ingress, b.zone) }),
		})
	}
	slices.SortStableFunc(all, func(a, b policy) int { return cmp.Compare(a.priority, b.priority) })
	return all
}

// targetOf is zero for the targets default and CONTINUE.
func targetOf(zoneOrPolicy Element) rules.Action {
	return map[string]rules.Action{"ACCEPT": rules.Accept, "DROP": rules.Drop, "REJECT": rules.Reject, "%%REJECT%%": rules.Reject}[zoneOrPolicy.get("target")]
}
