package firewalld

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Owner begins the names of a set of policies and ipsets.
//
// Openings are rich rules in two policies, which apply in every zone. An address can be in one zone only, so in a zone
// of ours the nodes would lose SSH. The pods do get a zone, because from release 2.0 no policy applies between two
// interfaces that are both in the default zone for want of another. The policies admit them too, as a site's zone for
// 10.0.0.0/8 can take them from ours.
type Owner string

// What manage_firewall writes is ours. What a printed fix makes is the operator's, so it has other names.
const (
	Ours      Owner = "kube_netprep"
	Operators Owner = "kubernetes"
)

// Object is an ipset, a zone or a policy. Directory is "ipsets", "zones" or "policies".
type Object struct{ Directory, Name string }

// IsSet tells an ipset from the others.
func (o Object) IsSet() bool { return o.Directory == "ipsets" }

// Path is the object's file.
func (o Object) Path() string { return "/etc/firewalld/" + o.Directory + "/" + o.Name + ".xml" }

// In old releases the name of a policy may have 18 characters, and that of a zone 17.
func (w Owner) policy(forward bool) Object {
	if forward {
		return Object{"policies", string(w) + "-fwd"}
	}
	return Object{"policies", string(w) + "-in"}
}

func (w Owner) zone() Object {
	if w == Operators {
		return Object{"zones", "trusted"}
	}
	return Object{"zones", string(w) + "-pods"}
}

func (w Owner) set(o node.Opening) Object {
	return Object{"ipsets", string(w) + "-" + string(o.From) + o.Stack()}
}

// Objects lists all that the owner can have. The ipsets come before the policies that use them.
func (w Owner) Objects() []Object {
	var objects []Object
	for _, set := range everySet {
		objects = append(objects, w.set(set))
	}
	return append(objects, w.zone(), w.policy(false), w.policy(true))
}

var everySet = []node.Opening{{From: node.FromNodes}, {From: node.FromNodes, IPv6: true}, {From: node.FromClients}, {From: node.FromClients, IPv6: true}}

// Home is the object that holds an opening.
func (w Owner) Home(o node.Opening) Object {
	switch o.Kind {
	case node.SetMember:
		return w.set(o)
	case node.PodZone:
		return w.zone()
	}
	return w.policy(o.Kind != node.ToHost)
}

// priorityOf puts a policy just before the zones' rules, or just after them.
func priorityOf(first bool) int {
	if first {
		return -1
	}
	return 1
}

func (w Owner) rule(o node.Opening) Element {
	rule := element("rule", "family", "ipv"+o.Stack())
	switch {
	case o.BySet:
		rule = rule.with(element("source", "ipset", w.set(o).Name))
	case !o.FromAnywhere():
		rule = rule.with(element("source", "address", o.SourceText()))
	}
	switch {
	case o.Kind == node.ToPods:
		rule = rule.with(element("destination", "address", o.PodsText()))
	case o.Ports != node.PortRange{}:
		rule = rule.with(element("port", "port", node.Ports{o.Ports}.String(), "protocol", string(o.Protocol)))
	case o.Protocol != node.AnyProtocol:
		rule = rule.with(element("protocol", "value", string(o.Protocol)))
	}
	return rule.with(element("accept"))
}

// Text is an opening as firewalld lists it: an address, or a rich rule.
func (w Owner) Text(o node.Opening) string {
	if !o.IsRule() {
		return o.SourceText()
	}
	var parts []string
	rule := w.rule(o)
	for _, e := range append([]Element{rule}, rule.Children...) {
		parts = append(parts, e.XMLName.Local)
		for _, a := range e.Attributes {
			parts = append(parts, a.Name.Local+`="`+a.Value+`"`)
		}
	}
	return strings.Join(parts, " ")
}

func family(o node.Opening) string {
	if o.IPv6 {
		return "inet6"
	}
	return "inet"
}

func egress(o node.Opening) string {
	if o.Kind == node.ToHost {
		return "HOST"
	}
	return "ANY"
}

// Files returns the content of each of our objects that the openings need.
func Files(openings []node.Opening) map[Object]string {
	notice := textElement("description", "Written by kube_netprep for Kubernetes. Its next run undoes any change that is made here.")
	objects := map[Object]Element{}
	for _, o := range slices.SortedFunc(slices.Values(openings), node.Opening.Compare) {
		if _, exists := objects[Ours.set(o)]; !exists && (o.BySet || o.Kind == node.SetMember) {
			objects[Ours.set(o)] = element("ipset", "type", "hash:net").with(notice, element("option", "name", "family", "value", family(o)))
		}
		home, exists := objects[Ours.Home(o)]
		switch {
		case exists:
		case o.Kind == node.PodZone:
			home = element("zone", "target", "ACCEPT").with(notice)
		default:
			home = element("policy", "priority", strconv.Itoa(priorityOf(o.First)), "target", "CONTINUE").
				with(notice, element("ingress-zone", "name", "ANY"), element("egress-zone", "name", egress(o)))
		}
		switch o.Kind {
		case node.SetMember:
			home.Children = append(home.Children, textElement("entry", o.SourceText()))
		case node.PodZone:
			home.Children = append(home.Children, element("source", "address", o.SourceText()))
		default:
			home.Children = append(home.Children, Ours.rule(o))
		}
		objects[Ours.Home(o)] = home
	}
	files := map[Object]string{}
	for object, content := range objects {
		files[object] = content.file()
	}
	return files
}

// Openings reads our files back. firewalld rewrites them in its own way when someone saves the running configuration,
// so they are compared by meaning. exact is false when they hold anything that Files would not write.
func Openings(files map[Object]string) (openings []node.Opening, exact bool) {
	parsed := map[Object]Element{}
	for object, text := range files {
		parsed[object], _ = Parse(text)
	}
	for _, member := range everySet {
		for _, entry := range parsed[Ours.set(member)].all("entry") {
			if member.Source = node.ParseNetwork(strings.TrimSpace(entry.Text)); member.Source.IsValid() {
				openings = append(openings, member)
			}
		}
	}
	for _, o := range podZone(parsed[Ours.zone()]) {
		o.From = node.FromPods
		openings = append(openings, o)
	}
	for _, forward := range []bool{false, true} {
		p := parsed[Ours.policy(forward)]
		for _, rule := range p.all("rule") {
			o := openingOf(rule, forward)
			o.First = number(p.get("priority")) <= 0
			if meaning(Ours.rule(o)) == meaning(rule) && (o.BySet || o.Source.IsValid()) {
				openings = append(openings, o)
			}
		}
	}
	return openings, maps.EqualFunc(parsed, Files(openings), func(found Element, text string) bool {
		wanted, _ := Parse(text)
		return meaning(found) == meaning(wanted)
	})
}

// podZone returns a zone's sources as openings without a From.
func podZone(zone Element) (openings []node.Opening) {
	for _, address := range zone.values("source", "address") {
		if source := node.ParseNetwork(address); source.IsValid() {
			openings = append(openings, node.Opening{Kind: node.PodZone, IPv6: source.Addr().Is6(), Source: source})
		}
	}
	return openings
}

// Theirs returns the sources of the operator's zones, which no other zone can have.
func (c Config) Theirs() (openings []node.Opening) {
	for _, name := range slices.Sorted(maps.Keys(c.Zones)) {
		if name != Ours.zone().Name {
			openings = append(openings, podZone(c.Zones[name])...)
		}
	}
	return openings
}

func openingOf(rule Element, forward bool) node.Opening {
	o := node.Opening{Kind: node.ToHost, IPv6: rule.get("family") == "ipv6", Protocol: node.AnyProtocol}
	switch source := rule.first("source"); {
	case strings.Contains(source.get("ipset"), string(node.FromNodes)):
		o.From, o.BySet = node.FromNodes, true
	case source.get("ipset") != "":
		o.From, o.BySet = node.FromClients, true
	case rule.has("source"):
		o.From, o.Source = node.FromPods, node.ParseNetwork(source.get("address"))
	default:
		o.From, o.Source = node.FromClients, node.Anywhere(o.IPv6)
	}
	ports, _ := node.ParsePorts(rule.first("port").get("port"))
	switch {
	case forward && rule.has("destination"):
		o.Kind, o.Pods = node.ToPods, node.ParseNetwork(rule.first("destination").get("address"))
	case forward:
		o.Kind = node.ThroughHost
	case len(ports) > 0:
		o.Protocol, o.Ports = node.Protocol(rule.first("port").get("protocol")), ports[0]
	case rule.has("protocol"):
		o.Protocol = node.Protocol(rule.first("protocol").get("value"))
	}
	return o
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
