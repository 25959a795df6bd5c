package peer

import (
	"cmp"
	"context"
	"encoding/binary"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/probe/dial"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

const podsTest = "whether the network carries pod addresses"

// meet sets up this end of each tunnel that both hosts have.
func (p *probe) meet() (ends []*tunnelEnd) {
	for _, kind := range p.target.Tunnels {
		end := p.ends[kind]
		if end == nil {
			continue
		}
		if err := end.Meet(p.target.Number, p.target.TunnelAddress); err != nil {
			p.outcome.Gaps = append(p.outcome.Gaps, p.gap(tunnelCheck(kind), "the inside of the "+kind+" tunnel", reason(err), "Mend that, and test again."))
			continue
		}
		ends = append(ends, end)
	}
	return ends
}

// probeTunnel sends UDP, TCP and a transfer through the tunnel.
func (p *probe) probeTunnel(end *tunnelEnd) {
	to := netip.AddrPortFrom(end.Address(p.target.Number), innerPort)
	udp := &question{lane: end.lane, to: to, kind: wire.Ask}
	var asking sync.WaitGroup
	asking.Go(func() { p.ask(p.target.Number, udp) })
	failed := p.transfer(end, to)
	asking.Wait()
	if !udp.answered {
		failed = slices.Insert(failed, 0, "udp")
	}
	if failed != nil {
		if p.outcome.Broken == nil {
			p.outcome.Broken = map[string][]string{}
		}
		p.outcome.Broken[end.Kind] = failed
	}
}

// transfer uses packets as large as the path was seen to carry. So it proves the MTU that the report recommends,
// and an MTU black hole is not reported a second time as a broken tunnel.
func (p *probe) transfer(end *tunnelEnd, to netip.AddrPort) (failed []string) {
	const tcpHeaderSize = 20
	size := cmp.Or(p.outcome.PathMTU, min(p.NIC.MTU, p.target.MTU))
	test := dial.Test{Protocol: dial.TCP, To: dial.End{At: to}, SegmentSize: size - end.Overhead() - ipHeaderSize(to.Addr()) - tcpHeaderSize}
	test.From = dial.End{Space: end.Space(), At: netip.AddrPortFrom(end.Address(p.number), 0)}
	ctx, cancel := context.WithTimeout(context.Background(), p.timeout)
	defer cancel()
	conn, err := test.Connect(ctx)
	if err != nil {
		return []string{"tcp"}
	}
	defer func() { _ = conn.Close() }()
	switch {
	case p.exchange(conn, p.target.Number, 0) != nil:
		return []string{"tcp"}
	case p.exchange(conn, p.target.Number, wire.MaxLength) != nil:
		return []string{"transfer"}
	}
	return nil
}

func (s *stack) podSubnet() (netip.Prefix, bool) {
	for _, subnet := range s.RoutedPods {
		if subnet.Addr().Is4() == s.Address.Is4() {
			return subnet.Masked(), true
		}
	}
	return netip.Prefix{}, false
}

// sendPodAddresses hands the target a packet from one pod address to another, as the plugin's routes would.
// It needs no route and gets no answer: the target's witness sees it arrive. It goes straight to the interface, since a
// running plugin would masquerade a pod address that is not this node's.
func (p *probe) sendPodAddresses() {
	subnet, _ := p.podSubnet()
	cannot := func(why, fix string) { p.outcome.Gaps = append(p.outcome.Gaps, p.gap(podsCheck, podsTest, why, fix)) }
	if hop, err := nextHop(p.target.TunnelAddress); err != nil || hop != p.target.TunnelAddress {
		if !p.CrossSubnet {
			cannot("a router lies between the hosts, and it has no routes to pods yet", "See that the routers learn the pod routes, or use a tunnel.")
		}
		return
	}
	neighbour, err := linkAddress(p.target.TunnelAddress)
	if err != nil {
		cannot("the peer's MAC address is not known: "+reason(err), "Test again.")
		return
	}
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		cannot("no packet socket can be opened: "+reason(err), "Mend that, and test again.")
		return
	}
	defer func() { _ = unix.Close(socket) }()
	from, to := subnet.Addr().Next(), subnet.Addr().Next().Next()
	message := p.secret.Seal(wire.Message{Kind: wire.Ask, From: p.number, To: p.target.Number})
	packet := lastHop(from, to, datagram(netip.AddrPortFrom(from, p.witnessPort), netip.AddrPortFrom(to, p.plainPort), message))
	for range confirmations {
		if err := unix.Sendto(socket, packet, 0, neighbour); err != nil {
			cannot("the host does not let such a packet out: "+reason(err), "Look for a tc or XDP program on the interface.")
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	p.outcome.SentPods = true
}

// linkAddress is the interface and the MAC address of a neighbour that has just answered. A tunnel's has no MAC address.
func linkAddress(address netip.Addr) (*unix.SockaddrLinklayer, error) {
	routes, err := netlink.RouteGet(address.AsSlice())
	if err != nil || len(routes) == 0 {
		return nil, cmp.Or(err, error(unix.ENETUNREACH))
	}
	etherType := uint16(unix.ETH_P_IPV6)
	if address.Is4() {
		etherType = unix.ETH_P_IP
	}
	to := &unix.SockaddrLinklayer{Ifindex: routes[0].LinkIndex, Protocol: binary.NativeEndian.Uint16(words16(etherType))}
	neighbours, err := netlink.NeighList(to.Ifindex, unix.AF_UNSPEC)
	for _, n := range neighbours {
		if n.IP.Equal(address.AsSlice()) {
			to.Halen = uint8(copy(to.Addr[:], n.HardwareAddr))
			return to, nil
		}
	}
	return to, err
}

// hearPods notes a packet of sendPodAddresses, unless its source was translated on the way.
func (r *responder) hearPods(source netip.Addr, payload []byte) {
	m, ok := r.secret.Open(payload)
	if s := r.stackFor(source); ok && m.To == r.number && s != nil {
		if subnet, routed := s.podSubnet(); routed && subnet.Contains(source) {
			r.callers.hear(s.Address, "pods", m.From)
		}
	}
}
