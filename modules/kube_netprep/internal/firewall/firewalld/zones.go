package firewalld

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Config is firewalld's saved configuration.
type Config struct {
	// Major is the first number of the release. The order of zones and policies changed with 1 and with 2.
	Major int
	// Settings are those of firewalld.conf.
	Settings                map[string]string
	Zones, Policies, IPSets map[string]Element
	// Service finds a service by its name. There are hundreds, of which few are used.
	Service func(name string) Element
	// Number finds a port or a protocol by its name in /etc/services or /etc/protocols.
	Number func(database, name string) string
	// Assigned are the zones that NetworkManager gives to interfaces.
	Assigned []Assignment
	// Direct is direct.xml.
	Direct Element
}

// Assignment puts an interface into a zone. Interface is empty when the profile does not go by name.
type Assignment struct{ Interface, Zone string }

// DefaultZone is the zone of all traffic that no other zone claims.
func (c Config) DefaultZone() string { return cmp.Or(c.Settings["DefaultZone"], "public") }

func (c Config) isOn(setting string) bool {
	return slices.Contains([]string{"yes", "true"}, strings.ToLower(c.Settings[setting]))
}

// StrictForward reports whether connections that kube-proxy has translated are filtered like any other.
func (c Config) StrictForward() bool { return c.isOn("StrictForwardPorts") }

// UsesIPTables reports whether firewalld keeps its own rules in the tables of iptables.
func (c Config) UsesIPTables() bool { return c.Settings["FirewallBackend"] == "iptables" }

// binding is one way into a zone: by address, by interface, or, with neither, as the default.
type binding struct {
	zone       string
	addresses  node.Networks
	interfaces []string
	unsure     bool
}

func (b binding) isDefault() bool { return b.addresses == nil && b.interfaces == nil && !b.unsure }

// bindings are in firewalld's order: by priority, sources before interfaces, then by name, and the default last.
func (c Config) bindings(direction string) []binding {
	var bySource, byInterface []binding
	for _, name := range slices.Sorted(maps.Keys(c.Zones)) {
		var addresses node.Networks
		for _, source := range c.Zones[name].all("source") {
			networks, sure := c.addresses(source)
			addresses = append(addresses, networks...)
			if !sure {
				bySource = append(bySource, binding{zone: name, unsure: true})
			}
		}
		if len(addresses) > 0 {
			bySource = append(bySource, binding{zone: name, addresses: node.Merge(addresses...)})
		}
		if interfaces := c.interfacesOf(name); len(interfaces) > 0 {
			byInterface = append(byInterface, binding{zone: name, interfaces: interfaces})
		}
		if slices.Contains(c.Assigned, Assignment{Zone: name}) {
			byInterface = append(byInterface, binding{zone: name, unsure: true})
		}
	}
	all := slices.Concat(bySource, byInterface)
	slices.SortStableFunc(all, func(a, b binding) int {
		return cmp.Compare(number(c.Zones[a.zone].get(direction+"-priority")), number(c.Zones[b.zone].get(direction+"-priority")))
	})
	return append(all, binding{zone: c.DefaultZone()})
}

// interfacesOf lets NetworkManager's choice for an interface overrule the zone's file.
func (c Config) interfacesOf(zone string) []string {
	interfaces := slices.DeleteFunc(c.Zones[zone].values("interface", "name"), func(name string) bool {
		return slices.ContainsFunc(c.Assigned, func(a Assignment) bool { return a.Interface == name })
	})
	for _, a := range c.Assigned {
		if a.Zone == zone && a.Interface != "" {
			interfaces = append(interfaces, a.Interface)
		}
	}
	return interfaces
}

// ClosedZones reports whether a zone that is in use drops or rejects ahead of late policies, as it does in release 0.9.
// The zones drop and block do not count while they only hold sources, since that is how addresses are banned.
func (c Config) ClosedZones() bool {
	return c.Major == 0 && slices.ContainsFunc(c.bindings("ingress"), func(b binding) bool {
		bans := slices.Contains(node.BanZones, b.zone) && b.addresses != nil
		return verdictOf(c.Zones[b.zone]) == node.FirewallDenies && !bans
	})
}

// ZonesInUse lists the site's zones that some traffic enters.
func (c Config) ZonesInUse() (zones []node.Zone) {
	for _, b := range c.bindings("ingress") {
		if b.zone != Ours.zone().Name && !b.unsure {
			accepts := verdictOf(c.Zones[b.zone]) == node.FirewallAccepts
			zones = append(zones, node.Zone{Name: b.zone, Default: b.isDefault(), Accepts: accepts, Sources: b.addresses, Interfaces: b.interfaces})
		}
	}
	return zones
}

// Rules returns the configuration in the order in which a new connection meets it.
func (c Config) Rules() (input, forward []node.FirewallRule) {
	var start []node.FirewallRule
	if !c.StrictForward() {
		start = append(start, node.FirewallRule{Translated: true, Verdict: node.FirewallAccepts})
	}
	if c.UsesIPTables() && len(c.Direct.Children) > 0 {
		start = append(start, node.FirewallRule{Unsure: true, Verdict: node.FirewallAccepts})
	}
	input, forward = slices.Clone(start), slices.Clone(start)

	policies, ways := c.policies(), c.bindings("egress")
	for _, in := range c.bindings("ingress") {
		entry := node.FirewallRule{Sources: in.addresses, In: in.interfaces, Unsure: in.unsure, Ours: in.zone == Ours.zone().Name}
		entry.Rules = c.between(in, "HOST", policies, c.entries(c.Zones[in.zone], "zone "+in.zone))
		input = append(input, entry)

		entry.Rules = nil
		for _, out := range ways {
			applying := policies
			if c.Major >= 2 && in.isDefault() && out.isDefault() {
				// firewalld passes over this pair. Our slot stays, since our openings give the pods a zone.
				applying = slices.DeleteFunc(slices.Clone(policies), func(p policy) bool { return p.rules[0].Verdict != node.FirewallSlot })
			}
			entry.Rules = append(entry.Rules, node.FirewallRule{
				Destinations: out.addresses, Out: out.interfaces, Unsure: out.unsure, Ours: out.zone == Ours.zone().Name,
				Rules: c.between(in, out.zone, applying, c.forwarding(in, out)),
			})
		}
		forward = append(forward, entry)
	}
	last := node.FirewallRule{Verdict: node.FirewallDenies, Default: true, Origin: "zone " + c.DefaultZone()}
	return append(input, last), append(forward, last)
}

// forwarding is what zones forward by themselves.
func (c Config) forwarding(in, out binding) []node.FirewallRule {
	if in.zone == out.zone && !out.isDefault() && c.Zones[in.zone].has("forward") {
		return []node.FirewallRule{{Verdict: node.FirewallAccepts}}
	}
	if c.Major == 0 && verdictOf(c.Zones[in.zone]) == 0 && verdictOf(c.Zones[out.zone]) == node.FirewallAccepts {
		return []node.FirewallRule{{Verdict: node.FirewallAccepts}}
	}
	return nil
}

// between lists what traffic from one zone to another meets: the early policies, the zone's own rules, the late
// policies, and the zone's target.
func (c Config) between(in binding, out string, policies []policy, own []node.FirewallRule) []node.FirewallRule {
	var early, late []node.FirewallRule
	for _, p := range policies {
		rule, applies := c.meeting(p, in)
		if p.rules[0].Verdict == node.FirewallSlot && slices.Contains(node.BanZones, in.zone) {
			rule.SlotZone = in.zone
		}
		switch {
		case !applies || !p.leadsTo(out):
		case p.priority < 0:
			early = append(early, rule)
		default:
			late = append(late, rule)
		}
	}
	target := node.FirewallRule{Verdict: verdictOf(c.Zones[in.zone]), Default: true, Origin: "zone " + in.zone}
	drifts := c.Major == 0 && c.isOn("AllowZoneDrifting") && !in.isDefault()
	switch {
	case target.Verdict != 0 && c.Major == 0:
		late = nil
	case target.Verdict == 0 && !drifts:
		target.Verdict = node.FirewallDenies
	}
	return slices.Concat(early, own, late, []node.FirewallRule{target})
}

type policy struct {
	priority        int
	ingress, egress []string
	rules           []node.FirewallRule
	ours            bool
	// ways are the bindings of its ingress zones.
	ways []binding
}

// leadsTo knows that ANY stands for every zone, but not for the host.
func (p policy) leadsTo(out string) bool {
	return slices.Contains(p.egress, out) || slices.Contains(p.egress, "ANY") && out != "HOST"
}

// meeting returns the policy as traffic meets it that has entered a zone. Before release 2.0 a policy goes by the
// sources and interfaces of its zones, even where another zone has won the packet.
func (c Config) meeting(p policy, in binding) (rule node.FirewallRule, applies bool) {
	rule = node.FirewallRule{Rules: p.rules, Ours: p.ours}
	switch {
	case slices.Contains(p.ingress, "ANY"):
		return rule, true
	case c.Major >= 2:
		return rule, slices.Contains(p.ingress, in.zone)
	}
	rule.Rules = nil
	for _, b := range p.ways {
		// Some of those releases miss an interface that ends in +, and one that is in the default zone without being named.
		unsure := b.unsure || b.isDefault() || slices.ContainsFunc(b.interfaces, func(name string) bool { return strings.HasSuffix(name, "+") })
		if !b.isDefault() || in.isDefault() {
			rule.Rules = append(rule.Rules, node.FirewallRule{Sources: b.addresses, In: b.interfaces, Unsure: unsure, Rules: p.rules})
		}
	}
	return rule, true
}

// policies are in the order of their priorities, with a slot where ours are or would be.
func (c Config) policies() []policy {
	all := []policy{{
		priority: priorityOf(c.ClosedZones()), ingress: []string{"ANY"}, egress: []string{"ANY", "HOST"},
		rules: []node.FirewallRule{{Verdict: node.FirewallSlot}},
	}}
	bindings := c.bindings("ingress")
	for _, name := range slices.Sorted(maps.Keys(c.Policies)) {
		p := c.Policies[name]
		if p.has("disable") {
			continue
		}
		rules := append(c.entries(p, "policy "+name), node.FirewallRule{Verdict: verdictOf(p), Origin: "the target of policy " + name})
		ingress := p.values("ingress-zone", "name")
		all = append(all, policy{
			ways:     slices.DeleteFunc(slices.Clone(bindings), func(b binding) bool { return !slices.Contains(ingress, b.zone) }),
			priority: number(cmp.Or(p.get("priority"), "-1")), ingress: ingress, egress: p.values("egress-zone", "name"),
			rules: rules, ours: slices.Contains(Ours.Objects(), Object{Policies, name}),
		})
	}
	slices.SortStableFunc(all, func(a, b policy) int { return cmp.Compare(a.priority, b.priority) })
	return all
}

// DeniesInEveryZone reports whether a policy denies by default what comes from any zone.
func (c Config) DeniesInEveryZone() bool { return c.hasDenyingPolicyFrom("ANY") }

// FiltersOutput reports whether a policy denies by default what the host sends.
func (c Config) FiltersOutput() bool { return c.hasDenyingPolicyFrom("HOST") }

func (c Config) hasDenyingPolicyFrom(zone string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.Policies)), func(p Element) bool {
		return slices.Contains(p.values("ingress-zone", "name"), zone) && verdictOf(p) == node.FirewallDenies && !p.has("disable")
	})
}

// verdictOf is zero for the targets default and CONTINUE.
func verdictOf(zoneOrPolicy Element) node.FirewallVerdict {
	switch zoneOrPolicy.get("target") {
	case "ACCEPT":
		return node.FirewallAccepts
	case "DROP", "REJECT", "%%REJECT%%":
		return node.FirewallDenies
	}
	return 0
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
