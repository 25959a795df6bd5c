// Package network describes the interfaces and routes of this network namespace. It loads no module.
package network

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Observe reads every interface, address and route, however many there are.
func Observe() node.Network {
	network := node.Network{IPv6Off: ipv6Off(hostfs.Host)}
	if err := read(&network); err != nil {
		network.Unreadable = err.Error()
	}
	return network
}

func read(network *node.Network) error {
	// Without a list of families the library opens all that it knows, and the kernel loads their modules.
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("opening a netlink socket: %w", err)
	}
	defer handle.Close()

	network.DefaultSources = defaultSources(handle)
	links, errLinks := whole("interfaces", handle.LinkList)
	addresses, errAddresses := whole("addresses", func() ([]netlink.Addr, error) { return handle.AddrList(nil, netlink.FAMILY_ALL) })
	hops4, err4 := whole("IPv4 routes", func() ([]hop, error) { return listHops(handle, netlink.FAMILY_V4) })
	hops6, err6 := whole("IPv6 routes", func() ([]hop, error) { return listHops(handle, netlink.FAMILY_V6) })
	var errRules error
	network.Routing.Rules, errRules = whole("routing rules", listRules)

	byLink := map[int][]netip.Prefix{}
	for _, address := range addresses {
		if prefix := prefixOf(address.IPNet); prefix.IsValid() {
			byLink[address.LinkIndex] = append(byLink[address.LinkIndex], prefix)
			if address.Flags&unix.IFA_F_PERMANENT == 0 {
				network.Expiring = append(network.Expiring, prefix.Addr())
			}
		}
	}
	names := map[int]string{}
	for _, link := range links {
		names[link.Attrs().Index] = link.Attrs().Name
	}
	for _, link := range links {
		attributes := link.Attrs()
		network.Links = append(network.Links, node.Link{Name: attributes.Name, Index: attributes.Index, Type: link.Type(), Master: names[attributes.MasterIndex], Addresses: byLink[attributes.Index], Tunnel: tunnelEnd(link)})
	}
	for _, h := range slices.Concat(hops4, hops6) {
		name := names[h.link]
		route := node.TableRoute{Table: h.table, Destination: h.destination, Metric: h.metric, Kind: routeKinds[h.kind], Protocol: h.protocol, Link: name}
		network.Routing.Routes = append(network.Routing.Routes, route)
		switch {
		case h.link == 0 || h.kind != unix.RTN_UNICAST || h.table != node.MainTable && !h.advertised:
		case h.destination.Bits() > 0:
			network.Routes = append(network.Routes, node.Route{Destination: h.destination, Link: name, Gateway: h.gateway})
		case h.advertised:
			network.AdvertisedLinks = addName(network.AdvertisedLinks, name)
		case h.destination.Addr().Is4():
			network.Uplinks = addName(network.Uplinks, name)
		}
	}
	return cmp.Or(errLinks, errAddresses, err4, err6, errRules)
}

func tunnelEnd(link netlink.Link) node.TunnelEnd {
	switch tunnel := link.(type) {
	case *netlink.Vxlan:
		local, _ := netip.AddrFromSlice(tunnel.SrcAddr)
		return node.TunnelEnd{Port: uint16(tunnel.Port), ID: uint32(tunnel.VxlanId), Local: local.Unmap(), External: tunnel.FlowBased}
	case *netlink.Geneve:
		return node.TunnelEnd{Port: tunnel.Dport, ID: tunnel.ID, External: tunnel.FlowBased}
	}
	return node.TunnelEnd{}
}

// whole repeats a listing that a change in the kernel interrupted, since such a one may lack entries.
// After the last attempt it returns what it has, with the error.
func whole[T any](what string, list func() ([]T, error)) (items []T, err error) {
	const attempts = 10
	for range attempts {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	if err != nil {
		err = fmt.Errorf("listing the %s: %w", what, err)
	}
	return items, err
}

// hop is one way to a destination. It is far smaller than the library's route, which matters on a router.
type hop struct {
	destination    netip.Prefix
	link           int
	table, metric  uint32
	kind, protocol uint8
	gateway        bool
	// advertised marks a default route that was learned from a router advertisement.
	advertised bool
}

// routeKinds leaves out the routes for broadcast and multicast.
var routeKinds = map[uint8]node.RouteKind{
	unix.RTN_UNICAST: node.Unicast, unix.RTN_LOCAL: node.Local, unix.RTN_THROW: node.Throw,
	unix.RTN_BLACKHOLE: "blackhole", unix.RTN_UNREACHABLE: "unreachable", unix.RTN_PROHIBIT: "prohibit",
}

// listHops returns the routes of every table.
func listHops(handle *netlink.Handle, family int) ([]hop, error) {
	var hops []hop
	everyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
	err := handle.RouteListFilteredIter(family, everyTable, netlink.RT_FILTER_TABLE, func(route netlink.Route) bool {
		h := hop{destination: prefixOf(route.Dst), table: uint32(route.Table), metric: uint32(route.Priority), kind: uint8(route.Type), protocol: uint8(route.Protocol)}
		h.advertised = family == netlink.FAMILY_V6 && route.Protocol == unix.RTPROT_RA && h.destination.Bits() == 0
		if !h.destination.IsValid() || routeKinds[h.kind] == "" {
			return true
		}
		if len(route.MultiPath) == 0 {
			h.link, h.gateway = route.LinkIndex, route.Gw != nil || route.Via != nil
			hops = append(hops, h)
		}
		for _, next := range route.MultiPath {
			h.link, h.gateway = next.LinkIndex, next.Gw != nil || next.Via != nil
			hops = append(hops, h)
		}
		return true
	})
	return hops, err
}

// prefixOf is invalid for nil. The mask tells the IP stack, as the library may hold an IPv4 address in 16 bytes.
func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	address, _ := netip.AddrFromSlice(network.IP)
	ones, bits := network.Mask.Size()
	if bits == 8*net.IPv4len {
		address = address.Unmap()
	}
	return netip.PrefixFrom(address, ones)
}

func addName(names []string, name string) []string {
	if name == "" || slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}
