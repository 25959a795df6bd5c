package firewall

import (
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// packet begins a connection. What is not known of it is left zero.
type packet struct {
	source, destination netip.Addr
	// in and out are the names that the interface may have, with * at the end for any ending.
	in, out    []string
	protocol   node.Protocol
	port       uint16
	translated bool
}

// outcome is all that can become of some packets. It is certain when only one of the two is set.
type outcome struct {
	accepted bool
	// denial is the first rule that may deny one.
	denial *node.FirewallRule
}

func (o outcome) blocked() bool { return !o.accepted && o.denial != nil }
func (o outcome) passes() bool  { return o.denial == nil }

func (o outcome) or(other outcome) outcome {
	if o.denial == nil {
		o.denial = other.denial
	}
	o.accepted = o.accepted || other.accepted
	return o
}

// chain follows packets through the rules of one hook.
type chain struct {
	rules []node.FirewallRule
	// managed says that our openings will be there, and appended that a later iptables rule accepts what the chain's policy would drop.
	managed, appended bool
	// shut are the zones that our openings keep out of.
	shut []string
	// sourceEdges and portEdges are where a rule's condition begins or ends. Between two edges, one packet stands for all.
	sourceEdges []netip.Addr
	portEdges   []int
}

func newChain(rules []node.FirewallRule, managed, appended bool) chain {
	c := chain{rules: rules, managed: managed, appended: appended}
	c.collectEdges(rules)
	slices.SortFunc(c.sourceEdges, netip.Addr.Compare)
	slices.Sort(c.portEdges)
	c.sourceEdges, c.portEdges = slices.Compact(c.sourceEdges), slices.Compact(c.portEdges)
	return c
}

func (c *chain) collectEdges(rules []node.FirewallRule) {
	for _, rule := range rules {
		for _, prefix := range rule.Sources {
			c.sourceEdges = append(c.sourceEdges, prefix.Addr(), netipx.PrefixLastIP(prefix).Next())
		}
		for _, span := range rule.Ports {
			c.portEdges = append(c.portEdges, span.First, span.Last+1)
		}
		c.collectEdges(rule.Rules)
	}
}

// ports returns one port for each part of a set that the rules treat alike.
func (c chain) ports(ports node.Ports) []uint16 {
	if len(ports) == 0 {
		return []uint16{0}
	}
	var samples []uint16
	for _, span := range ports {
		samples = append(samples, uint16(span.First))
		for _, edge := range c.portEdges {
			if span.First < edge && edge <= span.Last {
				samples = append(samples, uint16(edge))
			}
		}
	}
	return samples
}

// from is the outcome for a packet that may come from any address of the sources.
func (c chain) from(sources node.Networks, p packet) (all outcome) {
	for _, prefix := range sources {
		p.source = prefix.Addr()
		c.follow(c.rules, p, &all)
		i, _ := slices.BinarySearchFunc(c.sourceEdges, p.source.Next(), netip.Addr.Compare)
		for ; i < len(c.sourceEdges) && prefix.Contains(c.sourceEdges[i]); i++ {
			if all.accepted && all.denial != nil {
				return all
			}
			p.source = c.sourceEdges[i]
			c.follow(c.rules, p, &all)
		}
	}
	return all
}

// follow adds each verdict that the packet can get, and reports whether it has surely got one.
// After a rule that may or may not match, both ways are followed.
func (c chain) follow(rules []node.FirewallRule, p packet, all *outcome) (decided bool) {
	for i := range rules {
		rule := &rules[i]
		may, must := matches(rule, &p)
		if !may || rule.SlotZone != "" && slices.Contains(c.shut, rule.SlotZone) {
			continue
		}
		ends := true
		switch {
		case rule.Verdict == node.FirewallAccepts, rule.Verdict == node.FirewallSlot && c.managed, rule.ChainPolicy && c.appended:
			all.accepted = true
		case rule.Verdict == node.FirewallDenies:
			*all = all.or(outcome{denial: rule})
		default:
			ends = c.follow(rule.Rules, p, all)
		}
		if ends && must {
			return true
		}
	}
	return false
}

func matches(rule *node.FirewallRule, p *packet) (may, must bool) {
	may = (rule.Protocol == "" || rule.Protocol == p.protocol) &&
		(len(rule.Sources) == 0 || rule.Sources.Contains(p.source)) &&
		(len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(r node.PortRange) bool { return r.First <= int(p.port) && int(p.port) <= r.Last })) &&
		(!rule.Translated || p.translated) &&
		(len(rule.Destinations) == 0 || !p.destination.IsValid() || rule.Destinations.Contains(p.destination)) &&
		mayBeOneOf(p.in, rule.In) && mayBeOneOf(p.out, rule.Out)
	unknown := len(rule.Destinations) > 0 && !p.destination.IsValid() || len(rule.In) > 0 && len(p.in) == 0 || len(rule.Out) > 0 && len(p.out) == 0
	return may, may && !unknown && !rule.Unsure
}

// mayBeOneOf takes a rule that names one of the plugin's interfaces to mean the one that is in use.
func mayBeOneOf(names, patterns []string) bool {
	for _, name := range names {
		name, nameIsOpen := strings.CutSuffix(name, "*")
		for _, pattern := range patterns {
			stem := strings.TrimRight(pattern, "+*")
			if stem == name || stem != pattern && strings.HasPrefix(name, stem) || nameIsOpen && strings.HasPrefix(stem, name) {
				return true
			}
		}
	}
	return len(names) == 0 || len(patterns) == 0
}
