package firewalld

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Openings reads our files back. firewalld rewrites them in its own way when someone saves the running configuration,
// so they are compared by meaning. exact is false when they hold anything that Files would not write.
func Openings(files map[Object]string) (openings []node.Opening, exact bool) {
	parsed := map[Object]Element{}
	for object, text := range files {
		parsed[object], _ = Parse(text)
	}
	found := slices.Concat(podZone(parsed[Ours.zone()]), fromEarlierFiles(parsed))
	for _, zone := range parsed[Ours.bans()].values("ingress-zone", "name") {
		found = append(found, node.Opening{Kind: node.ShutZone, Zone: zone})
	}
	for _, sender := range senders {
		for _, entry := range parsed[Ours.service(sender)].Children {
			if o, isTraffic := admitting(sender, entry); isTraffic {
				found = append(found, o)
			}
		}
	}
	for _, policy := range []Object{Ours.input(), Ours.forward()} {
		found = append(found, openingsIn(parsed[policy], policy == Ours.forward())...)
	}

	first := parsed[Ours.input()].has("rule") && number(parsed[Ours.input()].get("priority")) <= 0
	seen := map[node.Opening]bool{}
	for _, o := range found {
		if o.First = first && o.IsRule(); o.Kind == node.PodZone {
			o.From = node.FromPods
		}
		if !seen[o] {
			seen[o], openings = true, append(openings, o)
		}
	}
	return openings, maps.EqualFunc(parsed, Ours.objects(openings), func(found, wanted Element) bool { return meaning(found) == meaning(wanted) })
}

// admitting reads a port or a protocol as the opening that admits it from a set of senders.
func admitting(sender node.Opening, entry Element) (o node.Opening, isTraffic bool) {
	o = node.Opening{Kind: node.ToHost, IPv6: sender.IPv6, From: sender.From, BySet: true}
	o.Protocol = node.Protocol(cmp.Or(entry.get("protocol"), entry.get("value")))
	if ports := node.PortsIn(entry.get("port")); len(ports) > 0 {
		o.Ports = ports[0]
	}
	return o, o.Protocol != "" && meaning(Ours.entry(o)) == meaning(entry)
}

// openingsIn passes over the rules that we would not have written.
func openingsIn(policy Element, forward bool) (openings []node.Opening) {
	pods := map[string]bool{}
	for _, rule := range policy.all("rule") {
		pods[rule.first("destination").get("address")] = true
	}
	for _, rule := range policy.all("rule") {
		o := node.Opening{Kind: node.ToHost, IPv6: rule.get("family") == "ipv6", Protocol: node.AnyProtocol, From: node.FromPods}
		source := rule.first("source").get("address")
		o.Source = node.ParseNetwork(cmp.Or(source, node.Anywhere(o.IPv6).String()))
		switch {
		case rule.has("service"):
			sender, _ := lists.Find(senders, func(s node.Opening) bool { return Ours.service(s).Name == rule.first("service").get("name") })
			o.Kind, o.From, o.Protocol = node.SetMember, sender.From, ""
		case forward && rule.has("destination"):
			o.Kind, o.Pods = node.ToPods, node.ParseNetwork(rule.first("destination").get("address"))
			if source == "" {
				o.From = node.FromClients
			} else if !pods[source] {
				o.From = node.FromNodes
			}
		case forward:
			o.Kind = node.ThroughHost
		}
		if o.Source.IsValid() && meaning(Ours.entry(o)) == meaning(rule) {
			openings = append(openings, o)
		}
	}
	return openings
}

// podZone returns a zone's sources and interfaces as openings without a From.
func podZone(zone Element) (openings []node.Opening) {
	for _, address := range zone.values("source", "address") {
		if source := node.ParseNetwork(address); source.IsValid() {
			openings = append(openings, node.Opening{Kind: node.PodZone, IPv6: source.Addr().Is6(), Source: source})
		}
	}
	for _, name := range zone.values("interface", "name") {
		openings = append(openings, node.Opening{Kind: node.PodZone, Link: name})
	}
	return openings
}

// Theirs returns the sources and interfaces of the operator's zones, which no other zone can have.
func (c Config) Theirs() (openings []node.Opening) {
	for _, name := range slices.Sorted(maps.Keys(c.Zones)) {
		if name != Ours.zone().Name {
			openings = append(openings, podZone(c.Zones[name])...)
		}
	}
	return openings
}

// meaning is equal for elements that differ only in order, white space and descriptions.
func meaning(e Element) string {
	parts := []string{strings.TrimSpace(e.Text)}
	for _, a := range e.Attributes {
		// firewalld leaves out the priority that is its default.
		if a.Name.Local != "priority" || a.Value != "-1" {
			parts = append(parts, a.Name.Local+"="+a.Value)
		}
	}
	for _, child := range e.Children {
		if name := child.XMLName.Local; name != "description" && name != "short" {
			parts = append(parts, meaning(child))
		}
	}
	slices.Sort(parts)
	return e.XMLName.Local + "(" + strings.Join(parts, " ") + ")"
}
