package firewall

import (
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// trustedLinks returns the interfaces by which the pods are known, as firewalls write them. Other machines may have an
// address in the pod subnet too. It is nil where only the address can tell.
func (c Cluster) trustedLinks(firewall node.HostFirewall) []string {
	links := c.Plugin.Pods.Links()
	if len(c.TunnelFlows) > 0 {
		links = append(links, c.Plugin.TunnelInterfaces...)
	}
	if len(c.Plugin.Pods.Links()) == 0 {
		// A slip in the plugin's name must not widen what a running cluster's pods are known by.
		return c.linksInUse(firewall.Ours)
	}
	matchesStranger := slices.ContainsFunc(c.Network.Links, func(link node.Link) bool {
		return !catalog.MadeByCluster(link.Name) && mayBeOneOf([]string{link.Name}, links)
	})
	// The pods then never enter a zone of ours, and a policy cannot go by the interface.
	takenByZone := slices.ContainsFunc(firewall.Zones, func(zone node.Zone) bool {
		return !zone.Accepts && (overlaps(zone.Sources, c.Pods) || len(zone.Interfaces) > 0 && mayBeOneOf(links, zone.Interfaces))
	})
	if matchesStranger || takenByZone || firewall.DeniesInEveryZone {
		return nil
	}
	return lists.Map(links, func(link string) string { return strings.Replace(link, "*", "+", 1) })
}

// linksInUse returns the interfaces that the openings name, if all the host's pods are behind them.
func (c Cluster) linksInUse(openings []node.Opening) (links []string) {
	for _, o := range openings {
		if o.Link != "" {
			links = lists.Union(links, o.Link)
		}
	}
	pods := catalog.PodNetworks(c.Network)
	if len(pods) == 0 || slices.ContainsFunc(pods, func(r node.Route) bool { return !mayBeOneOf([]string{r.Link}, links) }) {
		return nil
	}
	return links
}

func overlaps(some, others []netip.Prefix) bool {
	return slices.ContainsFunc(some, func(network netip.Prefix) bool { return slices.ContainsFunc(others, network.Overlaps) })
}

// ownZones names the zones that the node's own network and its interface are bound to.
func (c Cluster) ownZones(firewall node.HostFirewall) (names []string) {
	var links []string
	for _, link := range c.Network.Links {
		if slices.ContainsFunc(link.Addresses, func(a netip.Prefix) bool { return slices.Contains(c.Addresses, a.Addr()) }) {
			links = append(links, link.Name)
		}
	}
	isBound := false
	for _, zone := range firewall.Zones {
		holdsLink := len(links) > 0 && len(zone.Interfaces) > 0 && mayBeOneOf(links, zone.Interfaces)
		holdsAddress := slices.ContainsFunc(c.Addresses, func(a netip.Addr) bool { return node.Covers(zone.Sources, a) })
		if isBound = isBound || holdsLink; holdsLink || holdsAddress || zone.Default && !isBound {
			names = append(names, zone.Name)
		}
	}
	return names
}

// shutZones are the ones that ban. A site that has put the node's own network into such a zone uses it to deny by
// default, and the cluster must get in there.
func (c Cluster) shutZones(firewall node.HostFirewall) []string {
	own := c.ownZones(firewall)
	return lists.Where(node.BanZones, func(name string) bool { return firewall.Name == node.Firewalld && !slices.Contains(own, name) })
}

// deniesByDefault reports whether strangers arrive in a zone that bans and that our openings must reach into.
func (c Cluster) deniesByDefault(firewall node.HostFirewall) bool {
	own := c.ownZones(firewall)
	return slices.ContainsFunc(firewall.Zones, func(zone node.Zone) bool {
		return slices.Contains(node.BanZones, zone.Name) && (zone.Default || slices.Contains(own, zone.Name))
	})
}

// strangersAmongPods returns a pod subnet that other machines have addresses in, and says whose network that is.
func (in Input) strangersAmongPods() (pods netip.Prefix, network string) {
	c := in.Cluster
	if c.Plugin.Pods.OnHostNetwork {
		return pods, ""
	}
	for _, pods := range c.Pods {
		if nodes, found := lists.Find(c.Nodes, pods.Overlaps); found {
			return pods, "the nodes' own " + nodes.String()
		}
		for _, link := range c.Network.Links {
			for _, address := range link.Addresses {
				// An interface of a plugin that is not known may have any name.
				mayBePlugins := catalog.MadeByCluster(link.Name) || in.InUse && len(c.Plugin.Pods.Links()) == 0
				if isOwn := slices.Contains(c.Addresses, address.Addr()); isOwn && pods.Overlaps(address) {
					return pods, "the nodes' own " + address.Masked().String()
				} else if !mayBePlugins && pods.Overlaps(address) {
					return pods, address.Masked().String() + " on " + link.Name
				}
			}
		}
		// A wider network, such as 10.0.0.0/8, does not say that any client has an address here.
		if clients, found := lists.Find(c.Clients, func(n netip.Prefix) bool { return pods.Overlaps(n) && n.Bits() >= pods.Bits() }); found {
			return pods, "the clients' " + clients.String()
		}
	}
	return pods, ""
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
