package proxy

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

// ByOwner is the host's IPVS services.
type ByOwner struct{ OfProxy, OfKubeVIP, Foreign []*node.Object }

// Services tells whose each IPVS service is, by its address and port, or by its mark.
func Services(needs *profile.Profile, facts *node.Facts) ByOwner {
	// The value says that the address is a Service's, and not one of the host's own.
	addresses := map[netip.Addr]bool{}
	for _, link := range facts.Network.Links {
		for _, address := range link.Addresses {
			addresses[address.Addr()] = addresses[address.Addr()] || link.Name == catalog.IPVSLink
		}
	}
	nodePorts := node.PortsIn(facts.Record.NodePorts)
	if len(nodePorts) == 0 {
		nodePorts = needs.Options.NodePorts
	}
	vips := slices.Concat(facts.Record.KubeVIPs, needs.KubeVIPs())

	var all ByOwner
	for i := range facts.Netfilter.Objects {
		object := &facts.Netfilter.Objects[i]
		if object.Kind != node.KindService {
			continue
		}
		at := object.Service.Address
		ofService, local := addresses[at.Addr()]
		switch {
		case object.Service.Mark == catalog.KubeVIPMark && len(vips) > 0:
			all.OfKubeVIP = append(all.OfKubeVIP, object)
		case object.Service.Mark != 0:
			all.Foreign = append(all.Foreign, object)
		case ofService, local && nodePorts.Has(at.Port()):
			all.OfProxy = append(all.OfProxy, object)
		case slices.ContainsFunc(vips, func(vip node.KubeVIP) bool { return serves(vip, at) }):
			all.OfKubeVIP = append(all.OfKubeVIP, object)
		default:
			all.Foreign = append(all.Foreign, object)
		}
	}
	return all
}

func serves(vip node.KubeVIP, at netip.AddrPort) bool {
	if vip.Address == "" {
		return at.Port() == vip.Port
	}
	return at.Addr().String() == vip.Address
}
