package policy

import (
	"fmt"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// clusterLinks holds the beginnings of the names of links that kube-proxy and the plugins make.
var clusterLinks = []string{
	"kube-", "cni", "cbr", "cali", "tunl", "tun-", "vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali", "bpfin.cali", "bpfout.cali",
	"flannel", "cilium_", "lxc_health", "ovn", "mirror0", "nodelocaldns", "antrea-", "weave", "mac0",
}

func madeByCluster(link string, network netip.Prefix) bool {
	// A container's own uplink is a veth too, so only the routes to single pods count.
	return hasAnyPrefix(link, clusterLinks...) || network.IsSingleIP() && hasAnyPrefix(link, "veth", "lxc")
}

// ofEnabledStacks drops the subnets of a stack that is off: kubespray defines both whatever the stacks.
func (d *Decision) ofEnabledStacks(subnets []netip.Prefix) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(subnets), func(subnet netip.Prefix) bool {
		return subnet.Addr().Is4() && !d.Options.IPv4 || subnet.Addr().Is6() && !d.Options.IPv6
	})
}

func (d *Decision) checkSubnets() {
	if !pluginNamed(d.Options.Plugin).SharesHostNetwork {
		d.checkOverlap("kube_pods_subnet", d.Options.PodSubnets)
	}
	d.checkOverlap("kube_service_addresses", d.Options.ServiceSubnets)
}

func (d *Decision) checkOverlap(option string, subnets []netip.Prefix) {
	for _, subnet := range d.ofEnabledStacks(subnets) {
		if route, found := d.hostNetworkIn(subnet); found {
			d.report(node.SubnetOverlap, subnet.String(),
				fmt.Sprintf("%s %s overlaps %s on %s, so pods could not reach all of that network.", option, subnet, route.Destination, route.Link),
				fmt.Sprintf("set %s to a range outside %s.", option, route.Destination))
		}
	}
}

func (d *Decision) hostNetworkIn(subnet netip.Prefix) (node.Route, bool) {
	for _, link := range d.facts.Network.Links {
		for _, address := range link.Addresses {
			if address.Overlaps(subnet) && !madeByCluster(link.Name, address) {
				return node.Route{Destination: address.Masked(), Link: link.Name}, true
			}
		}
	}
	for _, route := range d.facts.Network.Routes {
		// A wider route through a gateway is only a summary, and on a node in use a narrower one leads to another node's pods.
		harmless := route.Gateway && (route.Destination.Bits() < subnet.Bits() || InUse(d.facts))
		if route.Destination.Overlaps(subnet) && !harmless && !madeByCluster(route.Link, route.Destination) {
			return route, true
		}
	}
	return node.Route{}, false
}
