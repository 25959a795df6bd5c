package firewalld

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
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
		return denies(c.Zones[b.zone]) && !bans
	})
}

// ZonesInUse lists the site's zones that some traffic enters.
func (c Config) ZonesInUse() (zones []node.Zone) {
	for _, b := range c.bindings("ingress") {
		if b.zone != Ours.zone().Name && !b.unsure {
			accepts := targetOf(c.Zones[b.zone]) == rules.Accept
			zones = append(zones, node.Zone{Name: b.zone, Default: b.isDefault(), Accepts: accepts, Sources: b.addresses, Interfaces: b.interfaces})
		}
	}
	return zones
}

// DeniesInEveryZone reports whether a policy denies by default what comes from any zone.
func (c Config) DeniesInEveryZone() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.Policies)), func(p Element) bool {
		return slices.Contains(p.values("ingress-zone", "name"), "ANY") && denies(p) && !p.has("disable")
	})
}

func denies(zoneOrPolicy Element) bool {
	return targetOf(zoneOrPolicy) == rules.Drop || targetOf(zoneOrPolicy) == rules.Reject
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
