package peer

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

// These bound the memory. Connections past maxServed wait in the kernel's backlog.
const maxServed, maxDialed = 256, 768

var (
	errStranger = errors.New("something else answers")
	errSilent   = errors.New("the connection opens, but carries nothing")
)

func (s *stack) listenTCP(at netip.AddrPort) error {
	// Multipath TCP is Go's default for a listener, and not what Kubernetes' programs are judged by.
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), s.network("tcp"), at.String())
	if err != nil {
		return err
	}
	s.closers = append(s.closers, listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				time.Sleep(s.timeout / rounds)
				continue
			}
			s.serving <- struct{}{}
			go func() {
				s.serve(conn)
				<-s.serving
			}()
		}
	}()
	return nil
}

// serve answers a small question and a transfer. Whoever does not show the secret gets not one byte.
func (r *responder) serve(conn net.Conn) {
	defer hangUp(conn)
	_ = conn.SetDeadline(time.Now().Add(r.longestSilence()))
	for range 2 {
		m, err := r.read(conn)
		if err != nil || !r.receive(m) {
			return
		}
		if _, err := io.CopyN(io.Discard, conn, int64(m.Length)); err != nil {
			return
		}
		if _, err := conn.Write(r.secret.Seal(m.Reply())); err != nil {
			return
		}
	}
	// The caller hangs up first, since a reset from here could overtake the answer.
	_, _ = conn.Read(make([]byte, 1))
}

func (r *responder) read(conn net.Conn) (wire.Message, error) {
	sealed := make([]byte, wire.Size)
	if _, err := io.ReadFull(conn, sealed); err != nil {
		return wire.Message{}, errSilent
	}
	m, ok := r.secret.Open(sealed)
	if !ok || m.To != r.number {
		return m, errStranger
	}
	return m, nil
}

// hangUp resets the connection, so that no socket lingers on a port that Kubernetes is about to open.
func hangUp(conn net.Conn) {
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}

// dial connects. A segmentSize other than 0 limits the size of the packets.
func (s *stack) dial(from, to netip.AddrPort, limit time.Duration, segmentSize int) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(from), Timeout: limit, KeepAlive: -1}
	dialer.Control = func(_, _ string, raw syscall.RawConn) error {
		// An option that the kernel refuses shows as a failed probe.
		return raw.Control(func(fd uintptr) {
			if from.Port() != 0 {
				_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
			}
			if segmentSize != 0 {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, min(segmentSize, 32767))
			}
		})
	}
	return dialer.Dial(s.network("tcp"), to.String())
}

// filler is the data of every transfer.
var filler [wire.MaxLength]byte

// exchange sends a question with some data, and waits for the answer.
func (r *responder) exchange(conn net.Conn, peer, length uint16) error {
	_ = conn.SetDeadline(time.Now().Add(r.timeout))
	message := net.Buffers{r.secret.Seal(wire.Message{Kind: wire.Ask, From: r.number, To: peer, Length: length}), filler[:length]}
	if _, err := message.WriteTo(conn); err != nil {
		return errSilent
	}
	m, err := r.read(conn)
	if err == nil && (m.Kind != wire.Answer || m.From != peer) {
		return errStranger
	}
	return err
}

// probeTCP tries a port from an ordinary source port, and then for the rest of the timeout from the witness port.
func (s *stack) probeTCP(target Target, service Service) error {
	to, first := netip.AddrPortFrom(target.Address, service.Port), s.timeout*plainRounds/rounds
	attempt := func(fromPort uint16, limit time.Duration) error {
		conn, err := s.dial(netip.AddrPortFrom(s.Address, fromPort), to, limit, 0)
		if err != nil {
			return err
		}
		defer hangUp(conn)
		if service.Foreign {
			return nil
		}
		return s.exchange(conn, target.Number, 0)
	}
	if attempt(0, first) == nil {
		return nil
	}
	err := attempt(s.witnessPort, s.timeout-first)
	if errors.Is(err, unix.EADDRINUSE) {
		return attempt(0, s.timeout-first)
	}
	return err
}
