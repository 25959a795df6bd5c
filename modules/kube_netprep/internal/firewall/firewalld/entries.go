package firewalld

import (
	"cmp"
	"slices"
	"strings"

	"go4.org/netipx"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// entries returns the rules of a zone or a policy. Within one priority, those that deny come first.
func (c Config) entries(parent Element, name string) []node.FirewallRule {
	type ranked struct {
		priority int
		rule     node.FirewallRule
	}
	all := []ranked{{0, node.FirewallRule{Rules: c.traffic(parent, node.FirewallRule{Verdict: node.FirewallAccepts}, map[string]bool{})}}}
	for _, rich := range parent.all("rule") {
		rule, matters := c.richRule(rich, "a rich rule of "+name)
		switch entry := (ranked{number(rich.get("priority")), rule}); {
		case !matters:
		case rich.has("accept"):
			all = append(all, entry)
		default:
			all = slices.Insert(all, 0, entry)
		}
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(a.priority, b.priority) })
	rules := make([]node.FirewallRule, len(all))
	for i, entry := range all {
		rules[i] = entry.rule
	}
	return rules
}

// richRule is false for one that gives no verdict on a connection, or that matches no address.
func (c Config) richRule(rich Element, origin string) (node.FirewallRule, bool) {
	action := node.FirewallRule{Verdict: node.FirewallAccepts, Origin: origin}
	switch {
	case rich.has("icmp-type"):
		return action, false
	case rich.has("drop") || rich.has("reject"):
		action.Verdict = node.FirewallDenies
		action.Unsure = rich.first("drop").has("limit") || rich.first("reject").has("limit")
	case !rich.has("accept"):
		return action, false
	}

	family := node.Networks{node.AnyIPv4, node.AnyIPv6}
	if name := rich.get("family"); name != "" {
		family = node.Networks{node.Anywhere(name == "ipv6")}
	}
	rule := node.FirewallRule{Rules: []node.FirewallRule{action}}
	side := func(name string) node.Networks {
		if !rich.has(name) {
			return family
		}
		networks, sure := c.addresses(rich.first(name))
		rule.Unsure = rule.Unsure || !sure
		switch {
		case !sure:
			return family
		case slices.Contains([]string{"true", "yes"}, strings.ToLower(rich.first(name).get("invert"))):
			return family.Without(networks...)
		}
		return networks
	}
	rule.Sources, rule.Destinations = side("source"), side("destination")
	if slices.ContainsFunc([]string{"port", "protocol", "service", "source-port"}, rich.has) {
		rule.Rules = c.traffic(rich, action, map[string]bool{})
	}
	matters := len(rule.Sources) > 0 && len(rule.Destinations) > 0
	if !rich.has("destination") {
		rule.Destinations = nil
	}
	return rule, matters
}

// traffic returns the action for each port, protocol and service that a zone, a service or a rich rule names.
// Services can include each other, so seen holds those that have been read.
func (c Config) traffic(parent Element, action node.FirewallRule, seen map[string]bool) []node.FirewallRule {
	var rules []node.FirewallRule
	for _, entry := range parent.Children {
		rule := action
		switch entry.XMLName.Local {
		case "protocol":
			rule.Protocol = c.protocol(entry.get("value"))
		case "port":
			// Old service files open a whole protocol with an empty port.
			rule.Protocol = c.protocol(entry.get("protocol"))
			ports, err := node.ParsePorts(entry.get("port"))
			if err != nil {
				ports, _ = node.ParsePorts(c.Number("/etc/services", entry.get("port")))
				rule.Unsure = rule.Unsure || len(ports) == 0
			}
			rule.Ports = ports
		case "source-port":
			rule.Protocol, rule.Unsure = c.protocol(entry.get("protocol")), true
		case "service", "include":
			name := cmp.Or(entry.get("name"), entry.get("service"))
			if seen[name] {
				continue
			}
			seen[name] = true
			service := c.Service(name)
			only := service.first("destination")
			rule = node.FirewallRule{Rules: c.traffic(service, action, seen)}
			if service.has("destination") {
				rule.Destinations = node.Merge(node.ParseNetwork(only.get("ipv4")), node.ParseNetwork(only.get("ipv6")))
			}
		default:
			continue
		}
		rules = append(rules, rule)
	}
	return rules
}

func (c Config) protocol(name string) node.Protocol {
	if name == "tcp" || name == "udp" {
		return node.Protocol(name)
	}
	return node.ProtocolNumbered(cmp.Or(c.Number("/etc/protocols", name), name, "0"))
}

// addresses reads a source or a destination. It is not sure of a MAC address, or of an ipset that holds more than addresses.
func (c Config) addresses(side Element) (networks node.Networks, sure bool) {
	texts := []string{side.get("address")}
	if name := side.get("ipset"); name != "" {
		set := c.IPSets[name]
		if kind := set.get("type"); kind != "hash:ip" && kind != "hash:net" {
			return nil, false
		}
		texts = nil
		for _, entry := range set.all("entry") {
			texts = append(texts, strings.TrimSpace(entry.Text))
		}
	}
	for _, text := range texts {
		if prefix := node.ParseNetwork(text); prefix.IsValid() {
			networks = append(networks, prefix)
		} else if span, err := netipx.ParseIPRange(text); err == nil {
			networks = span.AppendPrefixes(networks)
		} else {
			return nil, false
		}
	}
	return node.Merge(networks...), true
}
