package dial

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

const (
	// resend is how long a datagram waits for its answer before it is sent again.
	resend = 250 * time.Millisecond
	// longestEcho is how long the echo waits for a caller who says nothing.
	longestEcho = 10 * time.Second
)

// ListenTCP listens at the end. An accepted socket is reset on close, like its listener.
func (e End) ListenTCP() (listener net.Listener, err error) {
	config := net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, raw syscall.RawConn) error { return control(raw, resetOnClose) }}
	// Asking for multipath TCP, as Go does by default, can make the kernel load a module.
	config.SetMultipathTCP(false)
	err = e.begin(func(func()) (err error) {
		listener, err = config.Listen(context.Background(), network(TCP, e.At.Addr()), e.At.String())
		return err
	})
	return listener, err
}

// ListenUDP binds a socket at the end.
func (e End) ListenUDP() (conn *net.UDPConn, err error) {
	err = e.begin(func(func()) (err error) {
		conn, err = net.ListenUDP(network(UDP, e.At.Addr()), net.UDPAddrFromAddrPort(e.At))
		return err
	})
	return conn, err
}

// ServeEcho answers Echo at the end, until it is closed.
func (e End) ServeEcho(protocol uint8) (io.Closer, error) {
	if protocol == UDP {
		conn, err := e.ListenUDP()
		if err != nil {
			return nil, err
		}
		go echoDatagrams(conn)
		return conn, nil
	}
	listener, err := e.ListenTCP()
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go echoStream(conn)
		}
	}()
	return listener, nil
}

var echoed = []byte{1}

func echoDatagrams(conn *net.UDPConn) {
	data := make([]byte, len(echoed))
	for {
		_, from, err := conn.ReadFromUDPAddrPort(data)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		_, _ = conn.WriteToUDPAddrPort(data, from) // The caller reports the loss.
	}
}

// echoStream lets the caller hang up first, since a reset from here could overtake the answer.
func echoStream(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(longestEcho))
	data := make([]byte, len(echoed))
	if _, err := conn.Read(data); err == nil {
		_, _ = conn.Write(data)
		_, _ = conn.Read(data)
	}
}

// Echo is the Talk that sends a byte to ServeEcho, and waits for its return.
func Echo(conn net.Conn) error {
	return Ask(echoed, func(answer []byte) bool { return bytes.Equal(answer, echoed) })(conn)
}

// Ask is the Talk that sends a question, and waits for an answer that fits. Over UDP it asks again until time is up.
func Ask(question []byte, fits func(answer []byte) bool) Talk {
	return func(conn net.Conn) error {
		_, isDatagram := conn.(*net.UDPConn)
		answer := make([]byte, max(len(question), 1500))
		for {
			if _, err := conn.Write(question); err != nil {
				return err
			}
			if isDatagram {
				_ = conn.SetReadDeadline(time.Now().Add(resend))
			}
			size, err := conn.Read(answer)
			switch {
			case err == nil && fits(answer[:size]):
				return nil
			case err == nil:
				return ErrStranger
			case !isDatagram:
				return ErrMute
			case !errors.Is(err, os.ErrDeadlineExceeded):
				return err
			}
		}
	}
}
