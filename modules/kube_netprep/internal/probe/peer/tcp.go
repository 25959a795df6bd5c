package peer

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/probe/dial"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/wire"
)

// These bound the memory. Connections past maxServed wait in the kernel's backlog.
const maxServed, maxDialed = 256, 768

func (s *stack) listenTCP(at dial.End) error {
	listener, err := s.answerTCP(at)
	if err == nil {
		s.closers = append(s.closers, listener)
	}
	return err
}

// answerTCP serves the run's messages until it is closed.
func (r *responder) answerTCP(at dial.End) (io.Closer, error) {
	listener, err := at.ListenTCP()
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				time.Sleep(r.timeout / rounds)
				continue
			}
			r.serving <- struct{}{}
			go func() {
				r.serve(conn)
				<-r.serving
			}()
		}
	}()
	return listener, nil
}

// serve answers a small question and a transfer. Whoever does not show the secret gets not one byte.
func (r *responder) serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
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
		return wire.Message{}, dial.ErrMute
	}
	m, ok := r.secret.Open(sealed)
	if !ok || m.To != r.number {
		return m, dial.ErrStranger
	}
	return m, nil
}

// filler is the data of every transfer.
var filler [wire.MaxLength]byte

// exchange sends a question with some data, and waits for the answer.
func (r *responder) exchange(conn net.Conn, peer, length uint16) error {
	_ = conn.SetDeadline(time.Now().Add(r.timeout))
	message := net.Buffers{r.secret.Seal(wire.Message{Kind: wire.Ask, From: r.number, To: peer, Length: length}), filler[:length]}
	if _, err := message.WriteTo(conn); err != nil {
		return dial.ErrMute
	}
	m, err := r.read(conn)
	if err == nil && (m.Kind != wire.Answer || m.From != peer) {
		return dial.ErrStranger
	}
	return err
}

// probeTCP tries a port from an ordinary source port, and then for the rest of the timeout from the witness port.
func (s *stack) probeTCP(target Target, service Service) error {
	attempt := func(fromPort uint16, limit time.Duration) error {
		test := s.tcpTest(fromPort, netip.AddrPortFrom(target.Address, service.Port))
		if !service.Foreign {
			test.Talk = func(conn net.Conn) error { return s.exchange(conn, target.Number, 0) }
		}
		return test.TryFor(limit)
	}
	first := s.timeout * plainRounds / rounds
	if attempt(0, first) == nil {
		return nil
	}
	err := attempt(s.witnessPort, s.timeout-first)
	if errors.Is(err, unix.EADDRINUSE) {
		return attempt(0, s.timeout-first)
	}
	return err
}

func (s *stack) tcpTest(fromPort uint16, to netip.AddrPort) dial.Test {
	return dial.Test{Protocol: dial.TCP, From: dial.End{At: netip.AddrPortFrom(s.Address, fromPort)}, To: dial.End{At: to}}
}
