// Package routing works out where the kernel would route a packet. It touches no machine, so it also answers in check
// mode, and for routes that a plugin has yet to add.
package routing

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Packet has no mark, and nothing that a rule could choose it by but these.
type Packet struct {
	// From is not valid while the host has not chosen a source address.
	From, To netip.Addr
	// Forwarded is false for what the host itself sends.
	Forwarded bool
}

// Decision is what ends the search. It is zero when nothing matches.
type Decision struct {
	Rule node.RoutingRule
	// Route is zero when the rule itself refuses the packet.
	Route node.TableRoute
}

// Delivers reports whether the packet goes anywhere.
func (d Decision) Delivers() bool { return d.Route.Kind == node.Unicast || d.Route.Kind == node.Local }

// Decide follows the rules. The planned routes count as if they were in their tables.
func Decide(routing node.Routing, packet Packet, planned ...node.TableRoute) Decision {
	rules := slices.DeleteFunc(slices.Clone(routing.Rules), func(r node.RoutingRule) bool { return r.IPv6 != packet.To.Is6() })
	if len(rules) == 0 {
		rules = []node.RoutingRule{{Kind: node.Lookup, Table: node.MainTable}}
	}
	var skipBelow uint32
	for _, rule := range rules {
		if rule.Priority < skipBelow || !matches(rule, packet) {
			continue
		}
		switch rule.Kind {
		case node.Nop:
		case node.Goto:
			if slices.ContainsFunc(rules, func(r node.RoutingRule) bool { return r.Priority == rule.Target }) {
				skipBelow = rule.Target
			}
		case node.Lookup:
			route, found := longest(rule.Table, packet.To, planned, routing.Routes)
			decision := Decision{rule, route}
			suppressed := route.Destination.Bits() < rule.ShortestPrefix && decision.Delivers()
			if found && route.Kind != node.Throw && !suppressed {
				return decision
			}
		default:
			return Decision{Rule: rule}
		}
	}
	return Decision{}
}

// DefaultLink names the interface of the main table's best default route, which is where programs look for one. It is
// empty without such a route.
func DefaultLink(routing node.Routing, ipv6 bool) string {
	var best node.TableRoute
	for _, route := range routing.Routes {
		isDefault := route.Table == node.MainTable && route.Destination == node.Anywhere(ipv6) && route.Kind == node.Unicast
		if isDefault && (best.Link == "" || route.Metric < best.Metric) {
			best = route
		}
	}
	return best.Link
}

func matches(rule node.RoutingRule, packet Packet) bool {
	if rule.Selective {
		return false
	}
	within := func(network netip.Prefix, address netip.Addr) bool {
		return !network.IsValid() || network.Contains(address)
	}
	incoming := rule.Incoming == "" || rule.Incoming == "lo" && !packet.Forwarded
	return rule.Inverted != (incoming && rule.Mark&rule.MarkMask == 0 && within(rule.From, packet.From) && within(rule.To, packet.To))
}

func longest(table uint32, address netip.Addr, lists ...[]node.TableRoute) (best node.TableRoute, found bool) {
	for _, routes := range lists {
		for _, route := range routes {
			if route.Table != table || !route.Destination.Contains(address) {
				continue
			}
			if longer := route.Destination.Bits() - best.Destination.Bits(); longer > 0 || longer == 0 && route.Metric < best.Metric {
				best, found = route, true
			}
		}
	}
	return best, found
}
