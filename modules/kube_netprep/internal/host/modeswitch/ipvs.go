package modeswitch

import (
	"net/netip"
	"slices"

	"github.com/cloudflare/ipvs"
	"github.com/vishvananda/netlink"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
)

// balancedFlows counts every connection since each IPVS service was made.
func balancedFlows() (map[netip.AddrPort]uint64, error) {
	counts := map[netip.AddrPort]uint64{}
	return counts, eachService(func(_ ipvs.Client, s ipvs.ServiceExtended) {
		counts[netip.AddrPortFrom(s.Address, s.Port)] += max(s.Stats.Connections, s.Stats64.Connections)
	})
}

// openConnections counts those to a Service's address or to a NodePort. kube-proxy's services on the host's own
// addresses have the endpoints of one on its interface, which tells them from those of kube-vip or keepalived.
func openConnections() (open int) {
	_, ofServices := addresses()
	endpoints, others := map[netip.AddrPort]bool{}, map[netip.AddrPort]int{}
	_ = eachService(func(client ipvs.Client, s ipvs.ServiceExtended) {
		destinations, _ := client.Destinations(s.Service) // A service without any gives an error.
		for _, d := range destinations {
			if endpoint := netip.AddrPortFrom(d.Address, d.Port); ofServices[s.Address] {
				endpoints[endpoint] = true
				open += int(d.ActiveConnections)
			} else if s.Port != d.Port {
				others[endpoint] += int(d.ActiveConnections)
			}
		}
	})
	for endpoint, connections := range others {
		if endpoints[endpoint] {
			open += connections
		}
	}
	return open
}

func eachService(use func(ipvs.Client, ipvs.ServiceExtended)) error {
	return netfilter.WithIPVS(func(client ipvs.Client) error {
		services, err := client.Services()
		for _, service := range services {
			use(client, service)
		}
		return err
	})
}

// removeProxyServices removes the interface and the services that ipvs mode makes anew at its start. Whatever stays is
// reported when the switch cleans up.
func removeProxyServices(nodePorts map[string][]uint16) {
	own, ofServices := addresses()
	// While the interface is there, the host's own calls need the services.
	_ = netlink.LinkDel(&netlink.Dummy{LinkAttrs: netlink.LinkAttrs{Name: catalog.IPVSLink}})
	_ = eachService(func(client ipvs.Client, s ipvs.ServiceExtended) {
		isNodePort := false
		for name, ports := range nodePorts {
			isNodePort = isNodePort || protocols[name] == byte(s.Protocol) && slices.Contains(ports, s.Port)
		}
		if ofServices[s.Address] || isNodePort && slices.Contains(own, s.Address) {
			_ = client.RemoveService(s.Service)
		}
	})
}
