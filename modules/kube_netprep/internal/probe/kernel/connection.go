package kernel

import (
	"cmp"
	"errors"
	"io"
	"net/netip"
	"reflect"
	"time"

	"golang.org/x/sys/unix"
)

// patience only matters when packets are lost, and has to hold on a machine that is starved of time.
const patience = 5 * time.Second

// connect sends a byte each way between the client and the endpoint, and reports whether its source was translated.
// It does without package net, whose listeners ask the kernel for multipath TCP, and so for a module.
func (s stack) connect(target netip.AddrPort) (translated bool, err error) {
	listener, err := s.boundSocket(netip.AddrPortFrom(s.endpoint(), endpointPort))
	if err != nil {
		return false, err
	}
	defer release(listener)
	if err := unix.Listen(listener, 1); err != nil {
		return false, err
	}
	client, err := s.boundSocket(netip.AddrPortFrom(s.client(), 0))
	if err != nil {
		return false, err
	}
	defer release(client)
	if err := dial(client, target); err != nil {
		return false, err
	}
	if err := await(listener, unix.POLLIN); err != nil {
		return false, err
	}
	server, peer, err := unix.Accept4(listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if err != nil {
		return false, err
	}
	defer release(server)
	source, err := unix.Getsockname(client)
	return !reflect.DeepEqual(source, peer), cmp.Or(err, passByte(client, server), passByte(server, client))
}

func (s stack) boundSocket(address netip.AddrPort) (int, error) {
	fd, err := unix.Socket(int(s.family), unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fd, err
	}
	if err = unix.Bind(fd, socketAddress(address)); err != nil {
		release(fd)
	}
	return fd, err
}

func socketAddress(address netip.AddrPort) unix.Sockaddr {
	if address.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	return &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
}

func dial(fd int, target netip.AddrPort) error {
	if err := unix.Connect(fd, socketAddress(target)); !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	if err := await(fd, unix.POLLOUT); err != nil {
		return err
	}
	errno, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if errno != 0 {
		return unix.Errno(errno)
	}
	return err
}

func passByte(from, to int) error {
	if _, err := unix.Write(from, []byte{1}); err != nil {
		return err
	}
	if err := await(to, unix.POLLIN); err != nil {
		return err
	}
	size, err := unix.Read(to, make([]byte, 1))
	if size == 0 {
		return io.ErrUnexpectedEOF
	}
	return err
}

func await(fd int, event int16) error {
	for deadline := time.Now().Add(patience); ; {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, int(max(time.Until(deadline).Milliseconds(), 0)))
		switch {
		case errors.Is(err, unix.EINTR):
		case ready == 0:
			return unix.ETIMEDOUT
		default:
			return err
		}
	}
}

func release(fd int) { _ = unix.Close(fd) }
