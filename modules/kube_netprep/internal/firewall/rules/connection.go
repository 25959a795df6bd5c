package rules

import (
	"math"
	"net/netip"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/lists"
)

// Connection is traffic that meets the host's rules. It stands for every port of a span, and for some peers.
type Connection struct {
	IPv6     bool
	Protocol uint8
	// Ports are the server's. They are zero for a protocol without ports. ICMPv6 stands for neighbour discovery.
	Ports Span
	// Peers are the clients, or with Outward the servers. Each is one machine, somewhere in its networks.
	Peers   [][]netip.Prefix
	Outward bool
	// Other holds the address of the other end. It is invalid when that is not known.
	Other netip.Prefix
	// In is the interface on the client's side, and Out that on the server's. The host's own end has none.
	In, Out *Link
	// Translated says that the destination was changed, as a NodePort's is. OneWay says that no answer comes.
	Translated, OneWay bool
}

// Link is an interface. Nothing is known of the zero Link, except that it is not loopback.
type Link struct {
	// Names may end in *. A rule that names one of several is taken to mean the one that is in use.
	Names []string
	// Index is 0 for an interface that is yet to be made.
	Index int
	// OneWayRoutes says that the routes to what is behind it lead to another interface.
	OneWayRoutes bool
}

// Packet is what is known of one packet of a connection.
type Packet struct {
	fields [fieldCount]known
	ipv6   bool
	hooks  []Hook
	// peer and port are the fields that hold the peer's address and the server's port.
	peer, port Field
}

// The types of ICMPv6 by which neighbours find each other.
const (
	Solicitation  = 135
	Advertisement = 136
)

const (
	// clientPort stands for the ports that Linux gives to clients.
	clientPort       = 49321
	flagSYN, flagACK = 0x02, 0x10
	statusTranslated = 0x20
	doNotFragment    = 0x4000
)

var solicitedNodes = netip.MustParsePrefix("ff02::1:ff00:0/104")

func exactly(n int) known { return known{spans: []Span{Numbers(n, n)}} }

// packets returns the first packet, and then those that follow it in both directions.
func (c Connection) packets() []Packet {
	first, answer := c.packet(New, flagSYN, false), c.packet(Established, flagSYN|flagACK, true)
	switch {
	case c.Protocol == unix.IPPROTO_ICMPV6:
		first, answer = c.packet(Untracked, 0, false), c.packet(Untracked, 0, true)
		first.fields[SourcePort], answer.fields[SourcePort] = exactly(Solicitation<<8), exactly(Advertisement<<8)
		first.fields[HopLimit], answer.fields[HopLimit] = exactly(math.MaxUint8), exactly(math.MaxUint8)
		first.fields[Destination] = known{spans: []Span{NetworkSpan(solicitedNodes)}}
		first.fields[DestinationType], first.fields[packetType] = exactly(unix.RTN_MULTICAST), exactly(unix.PACKET_MULTICAST)
		if c.Outward {
			first.peer = noField
		}
		return []Packet{first, answer}
	case c.OneWay:
		return []Packet{first}
	}
	return []Packet{first, answer, c.packet(Established, flagACK, false)}
}

func (c Connection) packet(state, flags int, back bool) Packet {
	p := Packet{ipv6: c.IPv6, peer: Source, port: DestinationPort}
	in, out, other, otherPort := c.In, c.Out, Destination, SourcePort
	if back {
		in, out, p.port, otherPort = out, in, otherPort, p.port
	}
	if back != c.Outward {
		p.peer, other = other, p.peer
	}
	f := &p.fields
	f[Family], f[Protocol], f[TCPFlags] = exactly(unix.NFPROTO_IPV4), exactly(int(c.Protocol)), exactly(flags)
	stack := netip.IPv4Unspecified()
	if c.IPv6 {
		f[Family], stack = exactly(unix.NFPROTO_IPV6), netip.IPv6Unspecified()
	}
	if !c.Other.IsValid() {
		c.Other = netip.PrefixFrom(stack, 0)
	}
	f[other].spans = []Span{NetworkSpan(c.Other)}
	if c.Ports != (Span{}) {
		f[p.port].spans, f[otherPort] = []Span{c.Ports}, exactly(clientPort)
	}
	f[HopLimit].spans, f[packetType] = []Span{Numbers(32, 64)}, exactly(unix.PACKET_HOST)
	f[fragment] = known{spans: []Span{{}}, unsure: number(doNotFragment)}
	f[In], f[inIndex], f[SourceType] = in.fields()
	f[Out], f[outIndex], f[DestinationType] = out.fields()
	if f[ReversePath], f[routable] = exactly(1), exactly(1); in != nil && in.OneWayRoutes {
		f[ReversePath] = exactly(0)
	}
	if state != Established {
		f[connectionMark] = exactly(0)
	}
	if f[status] = exactly(0); c.Translated {
		f[status], state = exactly(statusTranslated), state|Translated
	}
	f[State], f[status].unsure = exactly(state), number(statusTranslated).not()
	switch {
	case in == nil:
		p.hooks = []Hook{Output, Postrouting}
	case out == nil:
		p.hooks = []Hook{Prerouting, Input}
	case c.Translated && !back:
		// In prerouting, some chains see the address from before the translation and some that from after it.
		p.hooks = []Hook{Forward, Postrouting}
	default:
		p.hooks = []Hook{Prerouting, Forward, Postrouting}
	}
	return p
}

func (l *Link) fields() (name, index, addressType known) {
	// unnamedIndex is one that no rule can name.
	const loopbackIndex, unnamedIndex = 1, 1 << 30
	switch loopback := nameSpan("lo").First; {
	case l == nil:
		return exactly(0), exactly(0), exactly(unix.RTN_LOCAL)
	case len(l.Names) == 0:
		name.spans, index.spans = []Span{{number(1), loopback.previous()}, {loopback.next(), allBits}}, []Span{Numbers(loopbackIndex+1, unnamedIndex)}
	case l.Index == 0:
		name, index = known{spans: lists.Map(l.Names, nameSpan), lenient: true}, exactly(unnamedIndex)
	default:
		name, index = known{spans: lists.Map(l.Names, nameSpan)}, exactly(l.Index)
	}
	return name, index, exactly(unix.RTN_UNICAST)
}
