package firewalld

import (
	"cmp"
	"slices"
	"strings"

	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// entries returns the rules of a zone or a policy. Within one priority, those that deny come first.
func (c Config) entries(parent Element, name string) []*rules.Rule {
	type ranked struct {
		priority int
		rule     *rules.Rule
	}
	var denying []ranked
	admitting := []ranked{{0, rules.If(nil, c.traffic(parent, rules.Accept, &rules.Label{Origin: name}, map[string]bool{})...)}}
	label := &rules.Label{Origin: "a rich rule of " + name}
	for _, rich := range parent.Children {
		switch {
		case rich.XMLName.Local != "rule":
		case rich.has("accept"):
			admitting = append(admitting, ranked{number(rich.get("priority")), c.richRule(rich, rules.Accept, label)})
		case rich.has("drop") || rich.has("reject"):
			denying = append(denying, ranked{number(rich.get("priority")), c.richRule(rich, rules.Drop, label)})
		}
	}
	all := slices.Concat(denying, admitting)
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Compare(a.priority, b.priority) })
	return lists.Map(all, func(entry ranked) *rules.Rule { return entry.rule })
}

func (c Config) richRule(rich Element, action rules.Action, label *rules.Label) *rules.Rule {
	rule := &rules.Rule{Action: action, Label: label}
	if slices.ContainsFunc([]string{"port", "protocol", "service", "source-port", "icmp-type"}, rich.has) {
		rule.Action, rule.Next = rules.Try, &rules.Chain{Rules: c.traffic(rich, action, label, map[string]bool{})}
	}
	for i, name := range []string{"source", "destination"} {
		if !rich.has(name) {
			continue
		}
		networks, sure := c.addresses(rich.first(name))
		within := rules.OneOf([]rules.Field{rules.Source, rules.Destination}[i], lists.Map(networks, rules.NetworkSpan)...)
		if !sure {
			within = rules.Unknown("its " + name)
		} else if slices.Contains([]string{"true", "yes"}, strings.ToLower(rich.first(name).get("invert"))) {
			within = within.Not()
		}
		rule.When = append(rule.When, within)
	}
	if family, limited := map[string]int{"ipv4": unix.NFPROTO_IPV4, "ipv6": unix.NFPROTO_IPV6}[rich.get("family")]; limited {
		rule.When = append(rule.When, rules.Is(rules.Family, family))
	}
	return rule
}

// traffic returns the action for each port, protocol and service that a zone, a service or a rich rule names.
// Services can include each other, so seen holds those that have been read.
func (c Config) traffic(parent Element, action rules.Action, label *rules.Label, seen map[string]bool) (all []*rules.Rule) {
	add := func(when ...rules.Condition) {
		all = append(all, &rules.Rule{When: when, Action: action, Label: label})
	}
	for _, entry := range parent.Children {
		switch kind := entry.XMLName.Local; kind {
		case "protocol":
			add(node.ProtocolNamed(cmp.Or(entry.get("value"), "none"), c.Number).Condition())
		case "port", "source-port":
			field := map[string]rules.Field{"port": rules.DestinationPort, "source-port": rules.SourcePort}[kind]
			add(node.ProtocolNamed(cmp.Or(entry.get("protocol"), "none"), c.Number).Condition(), node.PortCondition(field, entry.get("port"), c.Number))
		case "icmp-type":
			// Neighbour discovery is all the ICMP that is asked about.
			if number, asked := map[string]int{"neighbour-solicitation": rules.Solicitation, "neighbour-advertisement": rules.Advertisement}[entry.get("name")]; asked {
				add(rules.Is(rules.Protocol, unix.IPPROTO_ICMPV6), rules.Is(rules.SourcePort, number<<8))
			}
		case "service", "include":
			name := cmp.Or(entry.get("name"), entry.get("service"))
			if seen[name] {
				continue
			}
			seen[name] = true
			service := c.Service(name)
			only := service.first("destination")
			destinations := rules.Networks(rules.Destination, node.Merge(node.ParseNetwork(only.get("ipv4")), node.ParseNetwork(only.get("ipv6")))...)
			all = append(all, rules.If([]rules.Condition{destinations}, c.traffic(service, action, label, seen)...))
		}
	}
	return all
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
