package process

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"iter"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Listener is a socket that holds a port.
type Listener struct {
	Address netip.AddrPort
	Inode   string
}

// Listeners yields the TCP sockets that accept connections in this network namespace. A socket query over netlink would load modules.
func Listeners(r hostfs.Root) iter.Seq[Listener] {
	return func(yield func(Listener) bool) {
		// Go programs listen on both families with one IPv6 socket, so a search mostly ends in that table.
		_ = readListeners(r, "tcp6", yield) && readListeners(r, "tcp", yield)
	}
}

// readListeners stops at the first TCP connection, since the kernel prints the listeners before them.
// It reports whether yield wants more.
func readListeners(r hostfs.Root, table string, yield func(Listener) bool) bool {
	const (
		listening = "0A"
		// Reading further ahead would make the kernel search its whole table of connections.
		aboutOneLine = 256
	)
	file, err := os.Open(r.Path(ownNetwork + "/" + table))
	if err != nil {
		return true
	}
	defer func() { _ = file.Close() }()

	lines := bufio.NewScanner(file)
	lines.Buffer(make([]byte, aboutOneLine), bufio.MaxScanTokenSize)
	lines.Scan() // The heading.
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 10 || fields[3] != listening && strings.HasPrefix(table, "tcp") {
			break
		}
		if address, ok := parseSocketAddress(fields[1]); ok && !yield(Listener{address, fields[9]}) {
			return false
		}
	}
	return true
}

// parseSocketAddress reads the kernel's hexadecimal form, which has each 32 bits in the machine's byte order.
func parseSocketAddress(text string) (netip.AddrPort, bool) {
	host, service, _ := strings.Cut(text, ":")
	raw, errHost := hex.DecodeString(host)
	port, errPort := strconv.ParseUint(service, 16, 16)
	for word := raw; len(word) >= 4; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, ok := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address.Unmap(), uint16(port)), ok && errHost == nil && errPort == nil
}

// SurelyFree spares the read of the socket tables, which takes milliseconds even when they are empty.
// A socket that is bound with SO_REUSEADDR and never listens collides with every listener, and is in no server's way.
func SurelyFree(port int) bool {
	family, everywhere := unix.AF_INET, unix.Sockaddr(&unix.SockaddrInet4{Port: port})
	// Opening an IPv6 socket where there are none would load that module.
	if hostfs.Host.Exists(ownNetwork + "/tcp6") {
		family, everywhere = unix.AF_INET6, &unix.SockaddrInet6{Port: port}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	if family == unix.AF_INET6 {
		err = unix.SetsockoptInt(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	}
	return errors.Join(err, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)) == nil && unix.Bind(fd, everywhere) == nil
}

// PortOwner returns nil when nothing listens on the TCP port. It looks at the likely owners first.
func PortOwner(r hostfs.Root, port uint16, likely []node.Process) *node.Process {
	for socket := range Listeners(r) {
		if socket.Address.Port() == port {
			return new(owner(r, socket, likely))
		}
	}
	return nil
}

// Holders lists the sockets that hold any of the TCP or UDP ports, with their owners.
func Holders(r hostfs.Root, tcp, udp []uint16, likely []node.Process) (holders []node.Listener) {
	note := func(protocol node.Protocol, ports []uint16) func(Listener) bool {
		return func(socket Listener) bool {
			if slices.Contains(ports, socket.Address.Port()) {
				holders = append(holders, node.Listener{Protocol: protocol, Address: socket.Address, Owner: owner(r, socket, likely)})
			}
			return true
		}
	}
	if slices.ContainsFunc(tcp, func(port uint16) bool { return !SurelyFree(int(port)) }) {
		Listeners(r)(note(node.TCP, tcp))
	}
	if len(udp) > 0 {
		readListeners(r, "udp6", note(node.UDP, udp))
		readListeners(r, "udp", note(node.UDP, udp))
	}
	return holders
}

func owner(r hostfs.Root, socket Listener, likely []node.Process) node.Process {
	for _, process := range likely {
		if holds(r, process.PID, socket) {
			return process
		}
	}
	// The last first: systemd keeps a copy of each socket that it opened for a service.
	for _, pid := range slices.Backward(userPIDs(r)) {
		if holds(r, pid, socket) {
			// A process without a name has just ended.
			if server := firstAncestorWith(r, pid, socket); server.Name != "" {
				return server
			}
		}
	}
	return node.Process{}
}

// firstAncestorWith finds the server behind a worker or a helper that inherited its socket. Stopping those frees no port.
func firstAncestorWith(r hostfs.Root, pid int, socket Listener) node.Process {
	if parent := parentOf(r, pid); holds(r, parent, socket) && comm(r, parent) != "systemd" {
		return firstAncestorWith(r, parent, socket)
	}
	return node.Process{PID: pid, Name: processName(r, pid)}
}
