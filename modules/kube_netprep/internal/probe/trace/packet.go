package trace

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Match chooses packets. A field that is left zero matches every packet.
type Match struct {
	// Protocol is an IP protocol number, such as unix.IPPROTO_TCP.
	Protocol            uint8
	Source, Destination netip.Addr
	// The ports need a Protocol that has ports.
	SourcePort, DestinationPort uint16
}

// Packet is what a trace shows of one.
type Packet struct {
	Protocol                    uint8
	Source, Destination         netip.Addr
	SourcePort, DestinationPort uint16
	// ICMPType is set for ICMP and ICMPv6.
	ICMPType uint8
}

// Describes reports whether the match chooses the packet.
func (m Match) Describes(p Packet) bool {
	return fits(m.Protocol, p.Protocol) && fits(m.Source, p.Source) && fits(m.Destination, p.Destination) &&
		fits(m.SourcePort, p.SourcePort) && fits(m.DestinationPort, p.DestinationPort)
}

func fits[T comparable](wanted, seen T) bool {
	var everything T
	return wanted == everything || wanted == seen
}

// layout says where the header of an IP version has its fields.
type layout struct {
	family                           uint8
	protocolAt, sourceAt, addressLen uint32
}

var (
	ipv4Header = layout{unix.NFPROTO_IPV4, 9, 12, 4}
	ipv6Header = layout{unix.NFPROTO_IPV6, 6, 8, 16}
)

func (l layout) destinationAt() uint32 { return l.sourceAt + l.addressLen }

func parsePacket(network, transport []byte) (p Packet) {
	header := ipv4Header
	if len(network) > 0 && network[0]>>4 == 6 {
		header = ipv6Header
	}
	if len(network) < int(header.destinationAt()+header.addressLen) {
		return p
	}
	p.Protocol = network[header.protocolAt]
	p.Source, _ = netip.AddrFromSlice(network[header.sourceAt:][:header.addressLen])
	p.Destination, _ = netip.AddrFromSlice(network[header.destinationAt():][:header.addressLen])
	if len(transport) < 4 {
		return p
	}
	switch p.Protocol {
	case unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_SCTP:
		p.SourcePort, p.DestinationPort = binary.BigEndian.Uint16(transport), binary.BigEndian.Uint16(transport[2:])
	case unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6:
		p.ICMPType = transport[0]
	}
	return p
}
