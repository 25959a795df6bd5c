package witness

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
	"kube_netprep/modules/kube_netprep/internal/probe/trace"
)

const (
	ipv6HeaderSize, udpHeaderSize = 40, 8
	// snapLength holds the longest IP header, the UDP header and a message.
	snapLength = 60 + udpHeaderSize + wire.Size
)

// openTap returns a socket that gets the marked packets as tcpdump would: before the firewall on their way in, and
// after it on their way out. It is nil where there can be none.
func openTap(first, last uint16) *os.File {
	// Without this file the kernel would load the module af_packet.
	if _, err := os.Stat("/proc/net/packet"); err != nil {
		return nil
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	tap := os.NewFile(uintptr(fd), "tap")
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 4<<20) // The default serves a small cluster.
	everyProtocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	if wire.Filter(fd, markedPackets(first, last)) != nil || unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everyProtocol}) != nil {
		_ = tap.Close()
		return nil
	}
	return tap
}

// markedPackets are those with a source or destination port in the range.
func markedPackets(first, last uint16) []bpf.Instruction {
	return []bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtProto},
		bpf.LoadConstant{Dst: bpf.RegX, Val: ipv6HeaderSize},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.ETH_P_IPV6, SkipTrue: 2},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.ETH_P_IP, SkipFalse: 8},
		bpf.LoadMemShift{},
		bpf.LoadIndirect{Off: 0, Size: 2},
		bpf.ALUOpConstant{Op: bpf.ALUOpSub, Val: uint32(first)},
		bpf.JumpIf{Cond: bpf.JumpLessOrEqual, Val: uint32(last - first), SkipTrue: 3},
		bpf.LoadIndirect{Off: 2, Size: 2},
		bpf.ALUOpConstant{Op: bpf.ALUOpSub, Val: uint32(first)},
		bpf.JumpIf{Cond: bpf.JumpLessOrEqual, Val: uint32(last - first), SkipFalse: 1},
		bpf.RetConstant{Val: snapLength},
		bpf.RetConstant{Val: 0},
	}
}

func (w *Witness) readTap() {
	buffer := make([]byte, snapLength)
	socket, err := w.tap.SyscallConn()
	for err == nil {
		var size int
		var from unix.Sockaddr
		err = socket.Read(func(fd uintptr) bool {
			var failed error
			size, from, failed = unix.Recvfrom(int(fd), buffer, 0)
			return !errors.Is(failed, unix.EAGAIN)
		})
		link, isPacket := from.(*unix.SockaddrLinklayer)
		packet, payload, ok := parse(buffer[:max(size, 0)])
		if !ok || !isPacket {
			continue
		}
		if w.isOfPods(packet) {
			w.mutex.Lock()
			if len(w.passages) < maxPassages {
				w.passages[passage{packet, link.Ifindex, link.Pkttype == unix.PACKET_OUTGOING}] = struct{}{}
			}
			w.mutex.Unlock()
			continue
		}
		if packet.Protocol == unix.IPPROTO_UDP && !slices.Contains(w.Addresses, packet.Destination) {
			w.InTransit(packet.Source, payload)
		}
		w.mutex.Lock()
		w.note(packet, Event{})
		w.mutex.Unlock()
	}
}

// parse reads an IP packet that has ports, and returns what would follow a UDP header.
func parse(b []byte) (p trace.Packet, payload []byte, ok bool) {
	var headerSize int
	switch {
	case len(b) >= 20 && b[0]>>4 == 4:
		headerSize, p.Protocol = int(b[0]&0xf)*4, b[9]
		p.Source, p.Destination = netip.AddrFrom4([4]byte(b[12:])), netip.AddrFrom4([4]byte(b[16:]))
	case len(b) >= ipv6HeaderSize && b[0]>>4 == 6:
		headerSize, p.Protocol = ipv6HeaderSize, b[6]
		p.Source, p.Destination = netip.AddrFrom16([16]byte(b[8:])), netip.AddrFrom16([16]byte(b[24:]))
	default:
		return p, nil, false
	}
	if len(b) < headerSize+udpHeaderSize {
		return p, nil, false
	}
	p.SourcePort, p.DestinationPort = binary.BigEndian.Uint16(b[headerSize:]), binary.BigEndian.Uint16(b[headerSize+2:])
	return p, b[headerSize+udpHeaderSize:], true
}
