// Package dial makes every test connection, and explains those that fail. A test is a row: a protocol, a source and a target.
//
// Its sockets are reset when they close, also after SIGKILL. A closing socket would hold a port of the host, or keep a
// pod's namespace alive.
package dial

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// The protocols of a test.
const (
	TCP uint8 = unix.IPPROTO_TCP
	UDP uint8 = unix.IPPROTO_UDP
)

// The errors of a Talk.
var (
	ErrMute     = errors.New(node.Mute.Words())
	ErrStranger = errors.New(node.Stranger.Words())
)

// End is a pod, the host or a mere address.
type End struct {
	// Space is a pod's namespace. It is nil for the host, and for an end on another machine.
	Space *netns.Namespace
	// At may lack its address or its port in a source. The kernel then chooses.
	At netip.AddrPort
	// Link is the index of the host's interface that leads to the pod, where that is known.
	Link int
}

// Test is one connection.
type Test struct {
	Protocol uint8
	From, To End
	// Talk follows the handshake. Without one no payload is sent, so UDP needs one.
	Talk Talk
	// SegmentSize limits the packets of a TCP connection, unless it is 0.
	SegmentSize int
	// Gateways are the addresses whose IPv6 neighbour discovery the test needs, beside its own ends.
	Gateways []netip.Addr
}

// Talk uses a connection, which is closed under it when time is up.
type Talk func(net.Conn) error

// Try makes the connection, talks and hangs up.
func (t Test) Try(ctx context.Context) error {
	conn, err := t.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if t.Talk == nil {
		return nil
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	return t.Talk(conn)
}

// TryFor is Try with a time limit.
func (t Test) TryFor(patience time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return t.Try(ctx)
}

// Connect returns the open connection.
func (t Test) Connect(ctx context.Context) (conn net.Conn, err error) {
	var leave func()
	dialer := net.Dialer{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error {
		if leave == nil {
			// Go tries another socket after this error, and that one would be the host's.
			return unix.EADDRNOTAVAIL
		}
		leave()
		leave = nil
		return control(raw, func(fd int) error {
			var err error
			if t.From.At.Port() != 0 {
				// Several connections may come from one marked port.
				err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
			}
			if t.SegmentSize != 0 {
				err = errors.Join(err, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_MAXSEG, min(t.SegmentSize, 32767)))
			}
			return errors.Join(err, resetOnClose(fd))
		})
	}}
	if t.From.At != (netip.AddrPort{}) {
		dialer.LocalAddr = net.UDPAddrFromAddrPort(t.From.At)
		if t.Protocol == TCP {
			dialer.LocalAddr = net.TCPAddrFromAddrPort(t.From.At)
		}
	}
	err = t.From.begin(func(leaveSpace func()) (err error) {
		leave = leaveSpace
		conn, err = dialer.DialContext(ctx, network(t.Protocol, t.To.At.Addr()), t.To.At.String())
		return err
	})
	return conn, err
}

func (e End) begin(work func(leave func()) error) error {
	if e.Space == nil {
		return work(func() {})
	}
	return e.Space.Begin(work)
}

// network is such as "tcp4".
func network(protocol uint8, address netip.Addr) string {
	name := map[uint8]string{TCP: "tcp", UDP: "udp"}[protocol]
	if address.Is4() {
		return name + "4"
	}
	return name + "6"
}

func control(raw syscall.RawConn, use func(fd int) error) (err error) {
	unreachable := raw.Control(func(fd uintptr) { err = use(int(fd)) })
	return cmp.Or(unreachable, err)
}

func resetOnClose(fd int) error {
	return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

// SymptomOf is the code for an error of a test. It is empty for nil.
func SymptomOf(err error) node.Symptom {
	errno, _ := errors.AsType[unix.Errno](err)
	switch {
	case err == nil:
		return ""
	case errors.Is(err, ErrStranger):
		return node.Stranger
	case errors.Is(err, ErrMute):
		return node.Mute
	}
	switch errno {
	case 0, unix.ETIMEDOUT:
		return node.NoAnswer
	case unix.ECONNREFUSED, unix.ECONNRESET, unix.ENOPROTOOPT, unix.EPROTO:
		return node.Refused
	// A blackhole route gives EINVAL, and a prohibit route EACCES.
	case unix.ENETUNREACH, unix.EINVAL, unix.EACCES:
		return node.NoRoute
	case unix.EHOSTUNREACH, unix.EHOSTDOWN:
		return node.HostUnreachable
	case unix.EPERM:
		return node.NotPermitted
	case unix.EMSGSIZE:
		return node.TooLarge
	}
	return node.NotSent
}
