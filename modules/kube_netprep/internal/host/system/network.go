package system

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// routeLimit is for each IP family: room for a route to every node of the largest cluster, but not for those of the whole internet.
const routeLimit = 10_000

// Network describes the links and routes of this network namespace.
func Network() node.Network {
	network := node.Network{IPv6Off: thisHost.ipv6Off()}
	addresses := readAddresses()
	names := map[uint32]string{}
	for _, link := range readLinks() {
		names[link.index] = link.item.Name
		link.item.Addresses = addresses[link.index]
		network.Links = append(network.Links, link.item)
	}
	for _, route := range slices.Concat(readRoutes(unix.AF_INET), readRoutes(unix.AF_INET6)) {
		route.item.Link = names[route.index]
		if route.item.Destination.Bits() > 0 {
			network.Routes = append(network.Routes, route.item)
		} else if !slices.Contains(network.Uplinks, route.item.Link) {
			network.Uplinks = append(network.Uplinks, route.item.Link)
		}
	}
	for _, route := range readAdvertisedDefaults() {
		if name := names[route.index]; name != "" && !slices.Contains(network.AdvertisedLinks, name) {
			network.AdvertisedLinks = append(network.AdvertisedLinks, name)
		}
	}
	return network
}

// onLink is an item with the index of its link.
type onLink[T any] struct {
	index uint32
	item  T
}

// linkIndex reads a link's header, an address's or a next hop's, which all have it in the same place.
func linkIndex(header []byte) uint32 { return binary.NativeEndian.Uint32(header[4:]) }

func readLinks() []onLink[node.Link] {
	return dump(unix.RTM_GETLINK, make([]byte, unix.SizeofIfInfomsg), math.MaxInt, func(header []byte, a attributes) []onLink[node.Link] {
		kind := cmp.Or(a.get(unix.IFLA_LINKINFO).text(unix.IFLA_INFO_KIND), "device")
		return []onLink[node.Link]{{linkIndex(header), node.Link{Name: a.text(unix.IFLA_IFNAME), Type: kind}}}
	})
}

func readAddresses() map[uint32][]netip.Prefix {
	byLink := map[uint32][]netip.Prefix{}
	for _, address := range dump(unix.RTM_GETADDR, make([]byte, unix.SizeofIfAddrmsg), math.MaxInt, parseAddress) {
		byLink[address.index] = append(byLink[address.index], address.item)
	}
	return byLink
}

func parseAddress(header []byte, a attributes) []onLink[netip.Prefix] {
	address, ok := netip.AddrFromSlice(a.get(unix.IFA_ADDRESS))
	if !ok {
		return nil
	}
	prefix := netip.PrefixFrom(address, int(header[1]))
	// On a point-to-point link that was the other end.
	if local, ok := netip.AddrFromSlice(a.get(unix.IFA_LOCAL)); ok && local != address {
		prefix = netip.PrefixFrom(local, local.BitLen())
	}
	return []onLink[netip.Prefix]{{linkIndex(header), prefix}}
}

// The bytes of a route's header.
const (
	routeFamily   = 0
	routeBits     = 1
	routeTable    = 4
	routeProtocol = 5
	routeType     = 7
)

func readRoutes(family byte) []onLink[node.Route] {
	wanted := [unix.SizeofRtMsg]byte{routeFamily: family, routeTable: unix.RT_TABLE_MAIN}
	return dump(unix.RTM_GETROUTE, wanted[:], routeLimit, func(header []byte, a attributes) []onLink[node.Route] {
		destination, ok := netip.AddrFromSlice(a.get(unix.RTA_DST))
		if family == unix.AF_INET && header[routeBits] == 0 {
			destination, ok = netip.IPv4Unspecified(), true
		}
		if !ok || header[routeFamily] != family || header[routeTable] != unix.RT_TABLE_MAIN || header[routeType] != unix.RTN_UNICAST {
			return nil
		}
		return nextHops(netip.PrefixFrom(destination, int(header[routeBits])), a)
	})
}

// readAdvertisedDefaults has a dump of its own, since a default route comes last, beyond any limit.
func readAdvertisedDefaults() []onLink[node.Route] {
	wanted := [unix.SizeofRtMsg]byte{routeFamily: unix.AF_INET6, routeProtocol: unix.RTPROT_RA}
	return dump(unix.RTM_GETROUTE, wanted[:], routeLimit, func(header []byte, a attributes) []onLink[node.Route] {
		if header[routeFamily] != unix.AF_INET6 || header[routeProtocol] != unix.RTPROT_RA || header[routeBits] != 0 {
			return nil
		}
		return nextHops(netip.Prefix{}, a)
	})
}

// nextHops returns a route for each way to the destination.
func nextHops(destination netip.Prefix, a attributes) []onLink[node.Route] {
	route := func(hop attributes) node.Route {
		return node.Route{Destination: destination, Gateway: hop.get(unix.RTA_GATEWAY) != nil || hop.get(unix.RTA_VIA) != nil}
	}
	if index := a.get(unix.RTA_OIF); len(index) == 4 {
		return []onLink[node.Route]{{binary.NativeEndian.Uint32(index), route(a)}}
	}
	var routes []onLink[node.Route]
	for hop := range records(a.get(unix.RTA_MULTIPATH), unix.SizeofRtNexthop) {
		routes = append(routes, onLink[node.Route]{linkIndex(hop), route(hop[unix.SizeofRtNexthop:])})
	}
	return routes
}
