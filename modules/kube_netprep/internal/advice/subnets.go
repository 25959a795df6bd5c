package advice

import (
	"fmt"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

func madeByCluster(link string, network netip.Prefix) bool {
	// A container's own uplink is a veth too, so only the routes to single pods count.
	return catalog.MadeByCluster(link) || network.IsSingleIP() && lists.HasAnyPrefix(link, "veth", "lxc")
}

func subnetOverlaps(h host) []node.Finding {
	services := h.overlaps("kube_service_addresses", h.Options.ServiceSubnets)
	if h.Plugin.Pods.OnHostNetwork {
		return services
	}
	return append(h.overlaps("kube_pods_subnet", h.Options.PodSubnets), services...)
}

func (h host) overlaps(option string, subnets []netip.Prefix) (findings []node.Finding) {
	for _, subnet := range subnets {
		if route, found := h.hostNetworkIn(subnet); found {
			findings = append(findings, finding.New(finding.SubnetOverlap, subnet.String(),
				fmt.Sprintf("%s %s overlaps %s on %s, so pods could not reach all of that network.", option, subnet, route.Destination, route.Link),
				fmt.Sprintf("set %s to a range outside %s.", option, route.Destination)))
		}
	}
	return findings
}

func (h host) hostNetworkIn(subnet netip.Prefix) (node.Route, bool) {
	for _, link := range h.facts.Network.Links {
		for _, address := range link.Addresses {
			if address.Overlaps(subnet) && !madeByCluster(link.Name, address) {
				return node.Route{Destination: address.Masked(), Link: link.Name}, true
			}
		}
	}
	for _, route := range h.facts.Network.Routes {
		// A wider route through a gateway is only a summary, and on a node in use a narrower one leads to another node's pods.
		harmless := route.Gateway && (route.Destination.Bits() < subnet.Bits() || h.InUse)
		// A host without a default route needs just such a route for the Service network.
		harmless = harmless || !route.Gateway && route.Destination == subnet && slices.Contains(h.Options.ServiceSubnets, subnet)
		if route.Destination.Overlaps(subnet) && !harmless && !madeByCluster(route.Link, route.Destination) {
			return route, true
		}
	}
	return node.Route{}, false
}
