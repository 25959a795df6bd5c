package catalog

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// PodLinks names the host's ends of the pods' interfaces. Each goes with its pod, unlike a plugin's bridge or tunnel.
func PodLinks(network node.Network) (names []string) {
	for _, link := range network.Links {
		isPod := func(row Component) bool {
			if row.Pods.Bridged {
				return link.Master == row.Pods.Interface
			}
			// The plugins end these names with a hash.
			hash, hasPrefix := strings.CutPrefix(link.Name, row.Pods.Interface)
			return row.Pods.Interface != "" && link.Master == "" && hasPrefix && strings.Trim(hash, "0123456789abcdef") == ""
		}
		if (link.Type == "veth" || link.Type == "netkit") && slices.ContainsFunc(plugins, isPod) {
			names = append(names, link.Name)
		}
	}
	return names
}

// PodNetworks lists the networks behind the interfaces that a plugin has made.
func PodNetworks(network node.Network) (routes []node.Route) {
	ofPods := map[string]bool{}
	for _, link := range network.Links {
		// A dummy interface holds the addresses of Services.
		ofPods[link.Name] = MadeByCluster(link.Name) && link.Type != "dummy"
	}
	for _, route := range network.Routes {
		if ofPods[route.Link] && route.Destination.Addr().IsGlobalUnicast() {
			routes = append(routes, route)
		}
	}
	return routes
}

// LinkPatterns holds the names that any plugin gives to the interfaces by which pods' traffic arrives, with * for any ending.
func LinkPatterns() (patterns []string) {
	for _, row := range plugins {
		patterns = lists.Union(lists.Union(patterns, row.Pods.Links()...), row.TunnelInterfaces...)
	}
	return patterns
}

// Links is the pattern of the interfaces by which local pods' traffic arrives. It is empty when that is not known.
func (p Pods) Links() []string {
	switch {
	case p.Bridged:
		return []string{p.Interface}
	case p.Interface != "":
		return []string{p.Interface + "*"}
	}
	return nil
}

// AnyPluginMakes is Makes for all the plugins of the catalog.
func AnyPluginMakes(link string) bool {
	return slices.ContainsFunc(plugins, func(row Component) bool { return row.Makes(link) })
}

// TunnelUse is the kind of tunnel that an interface is for.
type TunnelUse struct {
	Kind string
	// IPv6 says that only a cluster with that stack has the interface.
	IPv6 bool
}

// TunnelInterfacesOf leaves out the plugin's interfaces that the cluster has no use for, unless the host has them.
func (c Component) TunnelInterfacesOf(tunnels []node.Tunnel, ipv6 bool, network node.Network) []string {
	return lists.Where(c.TunnelInterfaces, func(pattern string) bool {
		use, isForOneKind := c.TunnelUses[pattern]
		return !isForOneKind ||
			(ipv6 || !use.IPv6) && slices.ContainsFunc(tunnels, func(t node.Tunnel) bool { return t.Kind == use.Kind }) ||
			slices.ContainsFunc(network.Links, func(link node.Link) bool { return Matches([]string{pattern}, link.Name) })
	})
}
