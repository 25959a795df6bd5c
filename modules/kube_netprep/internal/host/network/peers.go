package network

import (
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Peers lists the gateways of the routes, and the far ends of the VXLAN interfaces.
func Peers() (peers []node.Peer, err error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	routes, errRoutes := whole("routes", func() ([]netlink.Route, error) { return handle.RouteList(nil, netlink.FAMILY_ALL) })
	for _, route := range routes {
		if gateway, has := netip.AddrFromSlice(route.Gw); has && prefixOf(route.Dst).Bits() > 0 {
			peers = append(peers, node.Peer{Address: gateway.Unmap(), Route: prefixOf(route.Dst)})
		}
	}
	links, errLinks := whole("interfaces", handle.LinkList)
	for _, link := range links {
		if link.Type() != "vxlan" {
			continue
		}
		entries, errEntries := whole("forwarding entries", func() ([]netlink.Neigh, error) { return handle.NeighList(link.Attrs().Index, unix.AF_BRIDGE) })
		err = errors.Join(err, errEntries)
		for _, entry := range entries {
			if remote, has := netip.AddrFromSlice(entry.IP); has {
				peers = append(peers, node.Peer{Address: remote.Unmap(), Tunnel: link.Attrs().Name})
			}
		}
	}
	return peers, errors.Join(errRoutes, errLinks, err)
}
