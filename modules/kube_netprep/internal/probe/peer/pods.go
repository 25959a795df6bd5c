package peer

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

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
		if err := end.Meet(p.target.Number, p.target.Address); err != nil {
			p.outcome.Gaps = append(p.outcome.Gaps, p.gap("the inside of the "+kind+" tunnel", reason(err), "Mend that, and test again."))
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
	var conn net.Conn
	err := end.Do(func() (err error) {
		conn, err = p.dial(netip.AddrPortFrom(end.Address(p.number), 0), to, p.timeout, size-end.Overhead()-ipHeaderSize(to.Addr())-tcpHeaderSize)
		return err
	})
	if err != nil {
		return []string{"tcp"}
	}
	defer hangUp(conn)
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
// It needs no route and gets no answer: the target's witness sees it arrive.
func (p *probe) sendPodAddresses() {
	subnet, _ := p.podSubnet()
	cannot := func(why, fix string) { p.outcome.Gaps = append(p.outcome.Gaps, p.gap(podsTest, why, fix)) }
	if hop, err := nextHop(p.target.Address); err != nil || hop != p.target.Address {
		if !p.CrossSubnet {
			cannot("a router lies between the hosts, and it has no routes to pods yet", "See that the routers learn the pod routes, or use a tunnel.")
		}
		return
	}
	// This protocol number stands for packets that bring their own IP header.
	conn, err := net.ListenIP(p.network("ip")+":255", nil)
	if err != nil {
		cannot("no raw socket can be opened: "+reason(err), "Mend that, and test again.")
		return
	}
	defer func() { _ = conn.Close() }()
	from, to := subnet.Addr().Next(), subnet.Addr().Next().Next()
	message := p.secret.Seal(wire.Message{Kind: wire.Ask, From: p.number, To: p.target.Number})
	packet := lastHop(from, to, datagram(netip.AddrPortFrom(from, p.witnessPort), netip.AddrPortFrom(to, p.plainPort), message))
	for range confirmations {
		if _, err := conn.WriteToIP(packet, &net.IPAddr{IP: p.target.Address.AsSlice()}); err != nil {
			cannot("the host does not let such a packet out: "+reason(err), "Allow the pod subnets in the firewall's output rules.")
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	p.outcome.SentPods = true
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
