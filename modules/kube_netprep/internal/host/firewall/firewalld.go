package firewall

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/conffile"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	firewalldChanges  = "/etc/firewalld/"
	firewalldDefaults = "/usr/lib/firewalld/"
)

// firewalldReader follows the saved configuration of firewalld.
type firewalldReader struct {
	*openings
	host hostfs.Root
	// services have been read; they can include each other.
	services map[string]bool
}

// Firewalld returns nil when this user may not read its configuration.
func Firewalld(r hostfs.Root) *node.Firewall {
	const settings = firewalldChanges + "firewalld.conf"
	if r.Denied(settings) {
		return nil
	}
	reader := firewalldReader{newOpenings(), r, map[string]bool{}}
	defaultName := cmp.Or(conffile.Variables(r.Text(settings))["DefaultZone"], "public")
	defaultZone := reader.load("zones", defaultName)
	reader.addEntries(defaultZone)
	reader.AllowsAll = defaultZone.accepts()
	reader.Forwards = defaultZone.accepts()

	// No zone that firewalld ships has a source or an interface until it is changed.
	for _, file := range r.Glob(firewalldChanges + "zones/*.xml") {
		reader.addZone(reader.load("zones", strings.TrimSuffix(path.Base(file), ".xml")))
	}
	for _, file := range r.Glob(firewalldChanges + "policies/*.xml") {
		policy := parseXML(r.Text(file))
		if policy.accepts() && policy.joins("ingress-zone", defaultName) && policy.joins("egress-zone", defaultName) {
			reader.Forwards = true
		}
	}
	return reader.firewall()
}

func (f firewalldReader) load(kind, name string) element {
	file := kind + "/" + name + ".xml"
	return parseXML(f.host.Text(f.host.First(firewalldChanges+file, firewalldDefaults+file)))
}

// addZone adds a zone that some traffic is bound to.
func (f firewalldReader) addZone(zone element) {
	sources := zone.all("source")
	if len(sources) > 0 || zone.has("interface") {
		f.addEntries(zone)
	}
	for _, source := range sources {
		if prefix := parseSource(source.attributes["address"]); prefix.IsValid() && zone.accepts() {
			f.Trusted = append(f.Trusted, prefix)
		}
	}
}

// addEntries adds what a zone, a service or a rich rule opens.
func (f firewalldReader) addEntries(parent element) {
	for _, entry := range parent.children {
		switch entry.name {
		case "port":
			f.addPort(entry.attributes["protocol"], entry.attributes["port"])
		case "protocol":
			f.addProtocol(f.host, entry.attributes["value"])
		case "service", "include":
			if name := cmp.Or(entry.attributes["name"], entry.attributes["service"]); !f.services[name] {
				f.services[name] = true
				f.addEntries(f.load("services", name))
			}
		case "rule":
			if entry.has("accept") {
				f.addEntries(entry)
			}
		}
	}
}

// addPort takes a number, a range or a name from /etc/services. Old service files open a whole protocol with none.
func (f firewalldReader) addPort(protocol, port string) {
	if port == "" {
		f.addProtocol(f.host, protocol)
		return
	}
	ports, err := node.ParsePorts(port)
	if err != nil {
		number, _, _ := strings.Cut(lookUp(f.host, "/etc/services", port), "/")
		ports, _ = node.ParsePorts(number)
	}
	f.addPorts(protocol, ports)
}

// accepts reports whether a zone or a policy lets through all that its entries do not name.
func (e element) accepts() bool { return e.attributes["target"] == "ACCEPT" }

// joins reports whether one side of a policy includes the zone.
func (e element) joins(side, zone string) bool {
	return slices.ContainsFunc(e.all(side), func(z element) bool { return z.attributes["name"] == zone || z.attributes["name"] == "ANY" })
}
