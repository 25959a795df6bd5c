package firewalld

import (
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Owner begins the names of a set of policies and services.
//
// Openings are rich rules in two policies, which apply in every zone. An address can be in one zone only, so in a zone
// of ours the nodes would lose SSH. The ports of each kind of sender are a service, and each address has one rule that
// admits it to that service. An ipset would be shorter, but it becomes a named nft set, and one that a new nft has
// written crashes the old nft in kube-proxy's image.
//
// The pods do get a zone, because only a zone can go by the interface.
type Owner string

// What manage_firewall writes is ours. What a printed fix makes is the operator's, so it has other names.
const (
	Ours      Owner = "kube_netprep"
	Operators Owner = "kubernetes"
)

// The folders of firewalld's configuration.
const (
	IPSets   = "ipsets"
	Services = "services"
	Zones    = "zones"
	Policies = "policies"
)

// Object is a file in one of those folders.
type Object struct{ Directory, Name string }

// Path is the object's file.
func (o Object) Path() string { return "/etc/firewalld/" + o.Directory + "/" + o.Name + ".xml" }

// In old releases the name of a policy may have 18 characters, and that of a zone 17.
func (w Owner) input() Object   { return Object{Policies, string(w) + "-in"} }
func (w Owner) forward() Object { return Object{Policies, string(w) + "-fwd"} }
func (w Owner) bans() Object    { return Object{Policies, string(w) + "-ban"} }

func (w Owner) zone() Object {
	if w == Operators {
		return Object{Zones, "trusted"}
	}
	return Object{Zones, string(w) + "-pods"}
}

func (w Owner) service(o node.Opening) Object {
	return Object{Services, string(w) + "-" + string(o.From) + o.Stack()}
}

// senders has an opening for each service that there can be.
var senders = func() (all []node.Opening) {
	for _, from := range []node.Source{node.FromNodes, node.FromClients, node.FromEtcdClients, node.FromPods} {
		all = append(all, node.Opening{From: from}, node.Opening{From: from, IPv6: true})
	}
	return all
}()

// Objects lists all that the owner can have. Each comes before those that use it.
func (w Owner) Objects() []Object {
	objects := earlierSets()
	for _, sender := range senders {
		objects = append(objects, w.service(sender))
	}
	return append(objects, w.zone(), w.bans(), w.input(), w.forward())
}

// Home is the object that holds an opening.
func (w Owner) Home(o node.Opening) Object {
	switch {
	case o.Kind == node.PodZone:
		return w.zone()
	case o.Kind == node.ShutZone:
		return w.bans()
	case o.BySet:
		return w.service(o)
	case o.Kind == node.SetMember || o.Kind == node.ToHost:
		return w.input()
	}
	return w.forward()
}

// NeedsReload is false for the openings that come and go with a node or a client. The running daemon takes those one by one.
func NeedsReload(o node.Opening) bool { return o.Kind != node.SetMember && o.Kind != node.ToPods }

// priorityOf puts a policy just before the zones' rules, or just after them. The bans come one place earlier.
func priorityOf(first bool) int {
	if first {
		return -1
	}
	return 2
}

// entry is an opening as a part of its home.
func (w Owner) entry(o node.Opening) Element {
	switch {
	case o.Kind == node.PodZone && o.Link != "":
		return element("interface", "name", o.Link)
	case o.Kind == node.PodZone:
		return element("source", "address", o.SourceText())
	case o.Kind == node.ShutZone:
		return element("ingress-zone", "name", o.Zone)
	case o.BySet && o.Ports == node.PortRange{}:
		return element("protocol", "value", string(o.Protocol))
	case o.BySet:
		return element("port", "port", node.Ports{o.Ports}.String(), "protocol", string(o.Protocol))
	}
	rule := element("rule", "family", "ipv"+o.Stack())
	if !o.FromAnywhere() {
		rule = rule.with(element("source", "address", o.SourceText()))
	}
	switch o.Kind {
	case node.SetMember:
		rule = rule.with(element("service", "name", w.service(o).Name))
	case node.ToPods:
		rule = rule.with(element("destination", "address", o.PodsText()))
	}
	return rule.with(element("accept"))
}

// objects returns the content of each object that the openings need.
func (w Owner) objects(openings []node.Opening) map[Object]Element {
	notice := textElement("description", "Written by kube_netprep for Kubernetes. Its next run undoes any change that is made here.")
	priority := priorityOf(slices.ContainsFunc(openings, func(o node.Opening) bool { return o.First }))
	policy := func(priority int, egress string) Element {
		return element("policy", "priority", strconv.Itoa(priority), "target", "CONTINUE").with(notice, element("egress-zone", "name", egress))
	}
	everyZone := element("ingress-zone", "name", "ANY")
	empty := map[Object]Element{
		w.zone(): element("zone", "target", "ACCEPT").with(notice), w.bans(): policy(priority-1, "HOST"),
		w.input(): policy(priority, "HOST").with(everyZone), w.forward(): policy(priority, "ANY").with(everyZone),
	}
	objects := map[Object]Element{}
	add := func(object Object, entries ...Element) {
		content, exists := objects[object]
		if !exists {
			if content = empty[object]; object.Directory == Services {
				content = element("service").with(notice)
			}
		}
		content.Children = append(content.Children, entries...)
		objects[object] = content
	}
	for _, o := range slices.SortedFunc(slices.Values(openings), node.Opening.Compare) {
		if add(w.Home(o), w.entry(o)); o.Kind == node.SetMember {
			add(w.service(o))
		}
	}
	for _, sender := range senders {
		_, anyIsShut := objects[w.bans()]
		if _, exists := objects[w.service(sender)]; exists && anyIsShut {
			add(w.bans(), element("rule", "family", "ipv"+sender.Stack()).with(element("service", "name", w.service(sender).Name), element("drop")))
		}
	}
	return objects
}

// Files returns the file of each of our objects that the openings need.
func Files(openings []node.Opening) map[Object]string {
	files := map[Object]string{}
	for object, content := range Ours.objects(openings) {
		files[object] = content.file()
	}
	return files
}

// Loaded returns what the running daemon lists for each of our objects once it has loaded the openings.
func Loaded(openings []node.Opening) map[Object]map[string][]string {
	loaded := map[Object]map[string][]string{}
	for object, content := range Ours.objects(openings) {
		loaded[object] = content.Settings()
	}
	return loaded
}

// Settings returns the lists of a zone, a policy or a service, under the keys and in the words of the running daemon.
func (e Element) Settings() map[string][]string {
	settings := map[string][]string{}
	add := func(key, value string) { settings[key] = append(settings[key], value) }
	for _, entry := range e.Children {
		switch name := strings.ReplaceAll(entry.XMLName.Local, "-", "_"); name {
		case "rule":
			add("rich_rules", richText(entry))
		case "port", "source_port":
			add(name+"s", entry.get("port")+" "+entry.get("protocol"))
		case "protocol", "source", "interface", "ingress_zone", "egress_zone", "include":
			for _, attribute := range entry.Attributes {
				add(name+"s", attribute.Value)
			}
		}
	}
	return settings
}

func richText(rule Element) string {
	var parts []string
	for _, e := range append([]Element{rule}, rule.Children...) {
		parts = append(parts, e.XMLName.Local)
		for _, a := range e.Attributes {
			parts = append(parts, a.Name.Local+`="`+a.Value+`"`)
		}
	}
	return strings.Join(parts, " ")
}
