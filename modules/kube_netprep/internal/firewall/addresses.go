package firewall

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// ownAddress returns the node's address in one IP stack, with the length of its network, and the interface that has it.
// The address is invalid where it is not known.
func (c Cluster) ownAddress(ipv6 bool) (netip.Prefix, *rules.Link) {
	for _, link := range c.Network.Links {
		for _, address := range link.Addresses {
			if address.Addr().Is6() == ipv6 && slices.Contains(c.Addresses, address.Addr()) {
				return address, &rules.Link{Names: []string{link.Name}, Index: link.Index}
			}
		}
	}
	return netip.Prefix{}, &rules.Link{}
}

// linkTo returns the interface of the narrowest route that holds a network.
func (c Cluster) linkTo(network netip.Prefix, otherwise *rules.Link) *rules.Link {
	name, bits := "", 0
	if len(c.Network.Uplinks) > 0 && network.Addr().Is4() {
		name = c.Network.Uplinks[0]
	}
	for _, route := range c.Network.Routes {
		if n := route.Destination.Bits(); n > bits && n <= network.Bits() && route.Destination.Contains(network.Addr()) {
			name, bits = route.Link, n
		}
	}
	if link, found := lists.Find(c.Network.Links, func(l node.Link) bool { return l.Name == name }); found {
		return &rules.Link{Names: []string{name}, Index: link.Index}
	}
	return otherwise
}

// stacksOf follows the nodes' addresses where they are known, as the nodes may talk over another stack than their pods.
func (c Cluster) stacksOf(flow node.Flow) []bool {
	return slices.DeleteFunc([]bool{false, true}, func(ipv6 bool) bool {
		isOn, hasNodes := slices.Contains(c.stacks(), ipv6), len(ofStack(c.Nodes, ipv6)) > 0
		switch {
		case flow.From == node.FromPods:
			return !isOn
		case flow.Protocol == node.IPInIP && ipv6:
			return true
		case flow.From == node.FromEtcdClients:
			return len(ofStack(c.EtcdClients, ipv6)) == 0
		case flow.From == node.FromNodes && len(c.Nodes) > 0:
			return !hasNodes
		}
		return !isOn && !hasNodes
	})
}
