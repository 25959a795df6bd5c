package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/probe/dial"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

// headerSize is that of UDP and of an ICMP echo. The other protocols are given a UDP header, so that they can be marked too.
const headerSize = 8

// lane sends and receives the datagrams of one protocol.
type lane struct {
	send func(to netip.AddrPort, fromPort uint16, payload []byte) error
}

// openRawLane uses a raw socket, which gets a copy of each packet that the firewall has let in. So it binds no port,
// and hears the ports that a running plugin holds.
func (s *stack) openRawLane(address netip.Addr, protocol uint8) (*lane, error) {
	conn, err := net.ListenIP(s.network("ip")+":"+strconv.Itoa(int(protocol)), &net.IPAddr{IP: address.AsSlice()})
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, conn)
	if err := control(conn, s.tuneRaw); err != nil {
		return nil, err
	}
	l := &lane{send: func(to netip.AddrPort, fromPort uint16, payload []byte) error {
		packet := datagram(netip.AddrPortFrom(address, fromPort), to, payload)
		if protocol == s.icmp() {
			packet = echoRequest(to.Addr(), fromPort, payload)
		}
		_, err := conn.WriteToIP(packet, &net.IPAddr{IP: to.Addr().AsSlice()})
		return err
	}}
	go func() {
		buffer := make([]byte, 60+headerSize+wire.Size)
		for {
			n, from, err := conn.ReadFromIP(buffer)
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil && n >= headerSize {
				source, _ := netip.AddrFromSlice(from.IP)
				s.receiveRaw(l, protocol, source.Unmap(), buffer[:n])
			}
		}
	}()
	return l, nil
}

func (s *stack) tuneRaw(fd int) error {
	// Packets for peers that are cut off wait for ARP, and count against the buffer meanwhile.
	for _, buffer := range []int{unix.SO_SNDBUFFORCE, unix.SO_RCVBUFFORCE} {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, buffer, 4<<20) // The default serves a small cluster.
	}
	// Only IPv4 shows the filter its IP header. Probing sends a packet whole, whatever the kernel believes of the path.
	var skipHeader bpf.Instruction = bpf.LoadMemShift{}
	level, option := unix.IPPROTO_IP, unix.IP_MTU_DISCOVER
	if s.Address.Is6() {
		skipHeader, level, option = bpf.LoadConstant{Dst: bpf.RegX}, unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER
	}
	return errors.Join(unix.SetsockoptInt(fd, level, option, unix.IP_PMTUDISC_PROBE), wire.Filter(fd, []bpf.Instruction{
		skipHeader,
		bpf.LoadIndirect{Off: headerSize, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: wire.Magic, SkipFalse: 1},
		bpf.RetConstant{Val: 1 << 17},
		bpf.RetConstant{Val: 0},
	}))
}

func (s *stack) receiveRaw(l *lane, protocol uint8, source netip.Addr, packet []byte) {
	m, ok := s.secret.Open(packet[headerSize:])
	if !ok {
		return
	}
	if protocol == s.icmp() {
		// The peer's kernel answers a ping, with the very message that it was sent.
		if m.From == s.number && packet[0] != echoRequestType(source) {
			m = m.Reply()
		}
		s.receive(m)
		return
	}
	if !s.receive(m) {
		return
	}
	port := binary.BigEndian.Uint16(packet[2:])
	at := slices.IndexFunc(s.Services, func(service Service) bool { return service.Protocol == protocol && service.Port == port })
	if at < 0 {
		return
	}
	if service := s.Services[at]; service.Tunnel != "" {
		s.callers.hear(s.Address, fmt.Sprintf("%d %d", protocol, port), m.From)
		// The caller may probe before this host has been told of it, so its question is what introduces it.
		if end := s.ends[service.Tunnel]; end != nil && m.Kind == wire.Meet && end.Meet(m.From, source) != nil {
			s.callers.hear(s.Address, "unmet "+service.Tunnel, m.From)
		}
	}
	_ = l.send(netip.AddrPortFrom(source, binary.BigEndian.Uint16(packet)), port, s.secret.Seal(m.Reply())) // The caller reports the loss.
}

// receive takes a message that has shown the secret, and reports whether it is a question to this host.
func (r *responder) receive(m wire.Message) bool {
	switch {
	case m.To != r.number:
		return false
	case m.Kind == wire.Answer:
		r.waiting.answer(m.ID)
		return false
	}
	// The doctor also connects between two pods of this host, which needs no goodbye.
	if m.From != r.number {
		r.callers.see(m)
	}
	return m.Kind != wire.Bye
}

// openUDPLane uses an ordinary socket, as a pod would.
func (s *stack) openUDPLane(at netip.AddrPort) (*lane, error) {
	conn, err := s.answerUDP(dial.End{At: at})
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, conn)
	return &lane{send: func(to netip.AddrPort, _ uint16, payload []byte) error {
		_, err := conn.WriteToUDPAddrPort(payload, to)
		return err
	}}, nil
}

// answerUDP serves the run's messages until it is closed.
func (r *responder) answerUDP(at dial.End) (*net.UDPConn, error) {
	conn, err := at.ListenUDP()
	if err != nil {
		return nil, err
	}
	go func() {
		buffer := make([]byte, wire.Size)
		for {
			n, from, err := conn.ReadFromUDPAddrPort(buffer)
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if m, ok := r.secret.Open(buffer[:n]); ok && r.receive(m) {
				_, _ = conn.WriteToUDPAddrPort(r.secret.Seal(m.Reply()), from) // The caller reports the loss.
			}
		}
	}()
	return conn, nil
}
