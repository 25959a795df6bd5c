package hostpath

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/podpath"
)

// The gateways of pods that are not on a bridge.
var (
	linkLocalGateway   = netip.MustParseAddr("fe80::6b6e:7001")
	placeholderGateway = netip.MustParseAddr("169.254.1.1")
)

// stack holds the addresses of one IP stack.
type stack struct {
	pods    [2]netip.Addr
	gateway netip.Addr
	// node is not valid when the host lacks that address, so that no packet is sent to whoever has it.
	node netip.Addr
	// source is the address from which the host calls a pod.
	source netip.Addr
}

// firstCandidate passes over the first addresses, which are the likeliest to have routes left from an earlier cluster.
// Each test takes others, so that connection tracking does not take its packets for those of the test before.
func firstCandidate(pods netip.Prefix) netip.Addr {
	address := pods.Masked().Addr()
	if address.BitLen()-pods.Bits() >= 8 {
		for range 64 + rand.IntN(180) {
			address = address.Next()
		}
	}
	return address
}

func chooseAddresses(wanted podpath.Stack, bridged bool) (s stack, err error) {
	address := firstCandidate(wanted.Pods)
	const mostTried = 50
	var free []netip.Addr
	for tried := 0; len(free) < 3; tried++ {
		if address = address.Next(); tried == mostTried || !wanted.Pods.Contains(address) {
			return s, fmt.Errorf("%s has no three addresses that are free for the test", wanted.Pods)
		}
		if !isLocal(address) {
			free = append(free, address)
		}
	}

	s.pods = [2]netip.Addr{free[1], free[2]}
	if wanted.Node.IsValid() && isLocal(wanted.Node) {
		s.node = wanted.Node
	}
	switch {
	case bridged:
		s.gateway, s.source = free[0], free[0]
	case address.Is4():
		s.gateway, s.source = placeholderGateway, s.node
	default:
		s.gateway, s.source = linkLocalGateway, s.node
	}
	return s, nil
}

func isLocal(address netip.Addr) bool {
	routes, err := netlink.RouteGet(address.AsSlice())
	return err == nil && len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL
}

// configure gives each pod a single address and a default route, so that all its packets go to the host.
func (n *podNetwork) configure(bridged bool) error {
	for _, s := range n.stacks {
		for _, link := range n.hostLinks {
			if err := s.configureHostLink(link, bridged); err != nil {
				return err
			}
		}
		for i, p := range n.pods {
			address, host := s.pods[i], p.hostLink.Attrs()
			route := &netlink.Route{LinkIndex: host.Index, Dst: single(address), Scope: netlink.SCOPE_LINK}
			if err := errors.Join(
				netlink.RouteAdd(route),
				introduce(host.Index, address, p.mac),
				p.Do(func() error { return s.configurePod(address, host.HardwareAddr) }),
			); err != nil {
				return err
			}
		}
	}
	return nil
}

// lostARoute reports whether one of the routes that configure added is gone.
func (n *podNetwork) lostARoute() bool {
	for _, s := range n.stacks {
		for i, p := range n.pods {
			routes, err := netlink.RouteList(p.hostLink, netlink.FAMILY_ALL)
			if err == nil && !slices.ContainsFunc(routes, func(r netlink.Route) bool { return r.Dst.String() == single(s.pods[i]).String() }) {
				return true
			}
		}
	}
	return false
}

func (s stack) configureHostLink(link netlink.Link, bridged bool) (err error) {
	if s.gateway.Is6() {
		// The interface's own link-local address is of no use for its first second.
		err = addAddress(link, &net.IPNet{IP: linkLocalGateway.AsSlice(), Mask: net.CIDRMask(64, 128)})
	}
	if bridged {
		return errors.Join(err, addAddress(link, single(s.gateway)))
	}
	if s.gateway.Is4() {
		// Plugins that route turn this on for their interfaces. Where it cannot be written, the packets will tell.
		_ = setSysctl("ipv4/conf/"+link.Attrs().Name+"/forwarding", "1")
	}
	return err
}

func (s stack) configurePod(address netip.Addr, hostMAC net.HardwareAddr) error {
	link, err := awaitUp(podInterface)
	if err != nil {
		return err
	}
	// The host tells two pods behind one interface to talk directly, which would take the rest of a connection past it.
	settings := []string{"ipv4/conf/all/accept_redirects", "ipv4/conf/eth0/accept_redirects"}
	if address.Is6() {
		settings = []string{"ipv6/conf/eth0/accept_redirects", "ipv6/conf/eth0/disable_ipv6"}
	}
	for _, name := range settings {
		_ = setSysctl(name, "0")
	}
	index := link.Attrs().Index
	return errors.Join(
		addAddress(link, single(address)),
		introduce(index, s.gateway, hostMAC),
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Dst: single(s.gateway), Scope: netlink.SCOPE_LINK}),
		netlink.RouteAdd(&netlink.Route{LinkIndex: index, Gw: s.gateway.AsSlice()}),
	)
}

func addAddress(link netlink.Link, address *net.IPNet) error {
	return netlink.AddrAdd(link, &netlink.Addr{IPNet: address, Flags: unix.IFA_F_NODAD})
}

// introduce stands in for ARP, which each plugin arranges in its own way and no IP firewall sees. IPv6's neighbour
// discovery does pass the firewall, and so is left to happen.
func introduce(link int, address netip.Addr, mac net.HardwareAddr) error {
	if address.Is6() {
		return nil
	}
	return netlink.NeighSet(&netlink.Neigh{LinkIndex: link, IP: address.AsSlice(), HardwareAddr: mac, State: netlink.NUD_PERMANENT})
}

// setSysctl writes a key of the calling thread's namespace.
func setSysctl(name, value string) error {
	file, err := os.OpenFile("/proc/sys/net/"+name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}
