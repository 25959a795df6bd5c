package system

import (
	"encoding/binary"
	"errors"
	"iter"
	"syscall"

	"golang.org/x/sys/unix"
)

// dump lists one kind of object of the routing family. The header selects them; each turns a message into
// none or more items. It gives up after limit items: the netlink libraries always read a dump to its end,
// which takes seconds on a router.
func dump[T any](request uint16, header []byte, limit int, each func(header []byte, attributes attributes) []T) []T {
	const attempts = 5
	var items []T
	for range attempts {
		items = nil
		interrupted := receiveDump(request, header, func(message []byte) bool {
			if len(message) >= len(header) {
				items = append(items, each(message[:len(header)], message[len(header):])...)
			}
			return len(items) < limit
		})
		if !interrupted {
			break
		}
	}
	return items
}

// receiveDump reports whether a change in the kernel may have made the dump miss something.
func receiveDump(request uint16, header []byte, more func(message []byte) bool) (interrupted bool) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	// This makes the kernel filter by the header. Before 4.20 it cannot, so the callers filter too.
	_ = unix.SetsockoptInt(fd, unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, 1)

	packet := make([]byte, unix.SizeofNlMsghdr, unix.SizeofNlMsghdr+len(header))
	binary.NativeEndian.PutUint32(packet, uint32(cap(packet)))
	binary.NativeEndian.PutUint16(packet[4:], request)
	binary.NativeEndian.PutUint16(packet[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	if unix.Sendto(fd, append(packet, header...), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}) != nil {
		return false
	}

	buffer := make([]byte, 32<<10)
	for {
		n, err := unix.Read(fd, buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		messages, _ := syscall.ParseNetlinkMessage(buffer[:max(n, 0)])
		if len(messages) == 0 {
			return interrupted
		}
		for _, message := range messages {
			interrupted = interrupted || message.Header.Flags&unix.NLM_F_DUMP_INTR != 0
			if message.Header.Type == unix.NLMSG_DONE || message.Header.Type == unix.NLMSG_ERROR || !more(message.Data) {
				return interrupted
			}
		}
	}
}

// attributes is what follows a message's header.
type attributes []byte

// records yields the parts of a list in which each starts with its own length, as attributes and next hops do.
func records(list []byte, shortest int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := list; len(rest) >= shortest; {
			length := int(binary.NativeEndian.Uint16(rest))
			if length < shortest || length > len(rest) || !yield(rest[:length]) {
				return
			}
			rest = rest[min((length+unix.NLA_ALIGNTO-1)&^(unix.NLA_ALIGNTO-1), len(rest)):]
		}
	}
}

// get returns nil for an attribute that is not there.
func (a attributes) get(kind uint16) attributes {
	for record := range records(a, unix.SizeofRtAttr) {
		if binary.NativeEndian.Uint16(record[2:])&^unix.NLA_F_NESTED == kind {
			return record[unix.SizeofRtAttr:]
		}
	}
	return nil
}

func (a attributes) text(kind uint16) string { return unix.ByteSliceToString(a.get(kind)) }
