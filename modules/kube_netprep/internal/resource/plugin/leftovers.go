package plugin

import (
	"net/netip"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

// leftovers is what is on a host of all the plugins in the catalog, since it may have had another than today's.
type leftovers struct {
	links  []string
	routes []node.TableRoute
	paths  []string
	// harmful are those of the paths that would mislead the next cluster.
	harmful []string
	stays   []string
}

func find(needs *profile.Profile, facts *node.Facts) (left leftovers) {
	network, pods := facts.Network, slices.Concat(needs.Options.PodSubnets, facts.PluginFiles.Networks)
	var routesToPods bool
	var protocols []uint8
	for _, traces := range catalog.PluginTraces {
		links := lists.Where(network.Links, func(link node.Link) bool { return isLinkOf(traces, link) && !hasHostPort(network, link) })
		paths := lists.Where(facts.PluginFiles.Paths, func(path string) bool { return catalog.Matches(traces.Files(), path) })
		protocols = append(protocols, traces.RouteProtocol)
		if len(links)+len(paths) == 0 {
			continue
		}
		left.links = append(left.links, lists.Map(links, func(link node.Link) string { return link.Name })...)
		left.paths = append(left.paths, paths...)
		ofAnother := needs.KnowsPlugin() && !slices.Contains(traces.Of, needs.Plugin.Name)
		left.harmful = append(left.harmful, lists.Where(paths, func(path string) bool {
			return path == traces.Subnets || ofAnother && catalog.Matches(traces.Config, path)
		})...)
		routesToPods = routesToPods || traces.Routes
		if traces.Stays != "" {
			left.stays = append(left.stays, traces.Stays)
		}
	}
	if slices.ContainsFunc(network.Links, func(link node.Link) bool { return isPodBridge(network, link, pods) }) {
		left.links = append(left.links, catalog.SharedBridge)
	}

	for _, route := range network.Routing.Routes {
		if route.Table != node.MainTable || route.Kind != node.Unicast && route.Kind != "blackhole" || slices.Contains(left.links, route.Link) {
			continue
		}
		marked := route.Protocol != 0 && slices.Contains(protocols, route.Protocol)
		toPods := routesToPods && !slices.Contains(sitesProtocols, route.Protocol) && slices.ContainsFunc(pods, func(all netip.Prefix) bool {
			return all.Overlaps(route.Destination) && all.Bits() < route.Destination.Bits()
		})
		// A route with several next hops is listed once for each.
		again := len(left.routes) > 0 && left.routes[len(left.routes)-1].Destination == route.Destination
		if (marked || toPods) && !again {
			left.routes = append(left.routes, route)
		}
	}
	return left
}

// sitesProtocols mark the routes that come from an interface's address or the host's network configuration.
var sitesProtocols = []uint8{unix.RTPROT_KERNEL, unix.RTPROT_STATIC, unix.RTPROT_RA, unix.RTPROT_DHCP}

func isLinkOf(traces catalog.Traces, link node.Link) bool {
	for pattern, kind := range traces.Links {
		if matches, _ := path.Match(pattern, link.Name); matches && kind == link.Type {
			return true
		}
	}
	return false
}

// hasHostPort reports whether a bridge has a port that is no pod's, such as a NIC, a VLAN or a virtual machine's.
func hasHostPort(network node.Network, bridge node.Link) bool {
	return bridge.Type == "bridge" && slices.ContainsFunc(network.Links, func(port node.Link) bool { return port.Master == bridge.Name && port.Type != "veth" })
}

// isPodBridge goes by the address, since the name proves nothing.
func isPodBridge(network node.Network, link node.Link, pods []netip.Prefix) bool {
	return link.Name == catalog.SharedBridge && link.Type == "bridge" && !hasHostPort(network, link) &&
		slices.ContainsFunc(link.Addresses, func(address netip.Prefix) bool { return node.Covers(pods, address.Addr()) })
}
