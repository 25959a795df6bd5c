package network

import (
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// farAway holds an address of each IP stack that is reserved for documentation, so that only a default route leads to it.
var farAway = []net.IP{net.ParseIP("203.0.113.255"), net.ParseIP("2001:db8:ffff:ffff::1")}

// defaultSources asks the kernel which source address it would use on each default route. That sends no packet.
func defaultSources(handle *netlink.Handle) []netip.Addr {
	var sources []netip.Addr
	for _, destination := range farAway {
		// Without such a route the kernel answers with an error.
		routes, _ := handle.RouteGet(destination)
		for _, route := range routes {
			if source, ok := netip.AddrFromSlice(route.Src); ok && source.IsGlobalUnicast() {
				sources = append(sources, source.Unmap())
			}
		}
	}
	return sources
}
