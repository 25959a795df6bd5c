// Package nfnl speaks netfilter's netlink protocol where google/nftables cannot.
//
// A large node has tens of thousands of chains, and other programs change its ruleset all the time. The library holds a
// whole dump in memory, and does not say when a change interrupted it. It asks for an acknowledgement of every message
// of a batch, which overflows the socket after a few hundred, and it cannot tie a batch to the generation of the ruleset
// that was read. This package streams dumps, and commits one transaction of any size in which only failures are answered.
package nfnl

import (
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/format/nlattr"
)

const (
	headerSize = unix.NLMSG_HDRLEN + 4
	// readSize holds the largest part of a dump. The kernel finds its place anew for each part, so large ones are faster.
	readSize     = 64 << 10
	dumpAttempts = 20
)

var errInterrupted = errors.New("the list kept changing while it was read")

// Attributes are the body of a Message.
type Attributes = nlattr.Attributes

// Message is a request to a netfilter subsystem, or an answer.
type Message struct {
	Subsystem, Command uint8
	Flags              uint16
	Family             uint8
	Resource           uint16
	Attributes         Attributes
}

func (m Message) appendTo(buffer []byte, sequence uint32) []byte {
	buffer = binary.NativeEndian.AppendUint32(buffer, uint32(headerSize+len(m.Attributes)))
	buffer = binary.NativeEndian.AppendUint16(buffer, uint16(m.Subsystem)<<8|uint16(m.Command))
	buffer = binary.NativeEndian.AppendUint16(buffer, m.Flags|unix.NLM_F_REQUEST)
	buffer = binary.NativeEndian.AppendUint32(buffer, sequence)
	buffer = binary.NativeEndian.AppendUint32(buffer, 0)
	buffer = binary.BigEndian.AppendUint16(append(buffer, m.Family, unix.NFNETLINK_V0), m.Resource)
	return append(buffer, m.Attributes...)
}

// Conn is a socket in the network namespace of the thread that opened it.
type Conn struct {
	fd       int
	sequence uint32
	buffer   []byte
}

// Open makes the kernel load nfnetlink, and a request makes it load the subsystem that is asked.
func Open() (*Conn, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
	if err != nil {
		return nil, fmt.Errorf("open a netfilter socket: %w", err)
	}
	return &Conn{fd: fd, buffer: make([]byte, readSize)}, nil
}

// Close releases the socket.
func (c *Conn) Close() { _ = unix.Close(c.fd) }

// Ask sends a request and returns the attributes of its answer, if it has one.
func (c *Conn) Ask(request Message) (Attributes, error) {
	var answer Attributes
	request.Flags |= unix.NLM_F_ACK
	err := c.exchange(request, func(m Message) { answer = append(answer, m.Attributes...) })
	return answer, err
}

// Dump lists objects, and keeps only what pick makes of them. A message is valid until pick returns.
func Dump[T any](c *Conn, request Message, pick func(Message) (T, bool)) (picked []T, err error) {
	for range dumpAttempts {
		picked, err = dumpOnce(c, request, pick, picked)
		if !errors.Is(err, errInterrupted) {
			break
		}
	}
	return picked, err
}

// dumpOnce is one attempt at a dump. It overwrites the last attempt's items, which can be many.
func dumpOnce[T any](c *Conn, request Message, pick func(Message) (T, bool), last []T) ([]T, error) {
	request.Flags |= unix.NLM_F_DUMP
	picked := last[:0]
	err := c.exchange(request, func(m Message) {
		if item, keep := pick(m); keep {
			picked = append(picked, item)
		}
	})
	return picked, err
}

func (c *Conn) exchange(request Message, visit func(Message)) error {
	c.sequence++
	if err := c.send(request.appendTo(nil, c.sequence)); err != nil {
		return err
	}
	var interrupted error
	for {
		answers, err := c.receive(0)
		if err != nil {
			return err
		}
		for _, answer := range answers {
			if answer.Header.Seq != c.sequence || len(answer.Data) < 4 {
				continue
			}
			if answer.Header.Flags&unix.NLM_F_DUMP_INTR != 0 {
				interrupted = errInterrupted
			}
			if answer.Header.Type != unix.NLMSG_DONE && answer.Header.Type != unix.NLMSG_ERROR {
				visit(Message{Family: answer.Data[0], Attributes: answer.Data[4:]})
			} else if err := errorIn(answer); err != nil {
				return err
			} else {
				return interrupted
			}
		}
	}
}

func (c *Conn) send(data []byte) error {
	return unix.Sendto(c.fd, data, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK})
}

func (c *Conn) receive(flags int) ([]syscall.NetlinkMessage, error) {
	for {
		size, _, err := unix.Recvfrom(c.fd, c.buffer, flags)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return syscall.ParseNetlinkMessage(c.buffer[:size])
	}
}

func errorIn(m syscall.NetlinkMessage) error {
	if len(m.Data) < 4 {
		return unix.EBADMSG
	}
	if code := int32(binary.NativeEndian.Uint32(m.Data)); code < 0 {
		return unix.Errno(-code)
	}
	return nil
}
