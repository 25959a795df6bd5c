package peer

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

func ipHeaderSize(address netip.Addr) int {
	if address.Is4() {
		return 20
	}
	return 40
}

// datagram puts a UDP header before the payload.
func datagram(from, to netip.AddrPort, payload []byte) []byte {
	length := uint16(headerSize + len(payload))
	packet := append(words16(from.Port(), to.Port(), length, 0), payload...)
	pseudoHeader := slices.Concat(from.Addr().AsSlice(), to.Addr().AsSlice(), words16(unix.IPPROTO_UDP, length))
	binary.BigEndian.PutUint16(packet[6:], checksum(pseudoHeader, packet))
	return packet
}

func echoRequestType(address netip.Addr) byte {
	if address.Is4() {
		return 8
	}
	return 128
}

// echoRequest is a ping. For IPv6 the kernel replaces the checksum.
func echoRequest(to netip.Addr, id uint16, payload []byte) []byte {
	packet := append(words16(uint16(echoRequestType(to))<<8, 0, id, 0), payload...)
	binary.BigEndian.PutUint16(packet[2:], checksum(packet))
	return packet
}

// lastHop puts an IP header before a UDP datagram, with a time to live that keeps the receiver from forwarding it.
func lastHop(from, to netip.Addr, udp []byte) []byte {
	if to.Is6() {
		return slices.Concat(words16(0x6000, 0, uint16(len(udp)), unix.IPPROTO_UDP<<8|1), from.AsSlice(), to.AsSlice(), udp)
	}
	header := slices.Concat(words16(0x4500, uint16(ipHeaderSize(to)+len(udp)), 0, 0, 1<<8|unix.IPPROTO_UDP, 0), from.AsSlice(), to.AsSlice())
	binary.BigEndian.PutUint16(header[10:], checksum(header))
	return append(header, udp...)
}

func words16(words ...uint16) (b []byte) {
	for _, word := range words {
		b = binary.BigEndian.AppendUint16(b, word)
	}
	return b
}

// checksum is that of RFC 1071. It is never 0, which in UDP would mean that there is none.
func checksum(parts ...[]byte) uint16 {
	var sum uint64
	for _, part := range parts {
		for i, b := range part {
			sum += uint64(b) << (8 * (1 - i%2))
		}
	}
	return 0xffff - uint16(sum%0xffff)
}
