// Package wire is the one message that responders exchange. It has a fixed size, and is signed with the run's secret,
// which itself never crosses the network.
package wire

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
)

const (
	// Magic begins every message. Read as a VXLAN, Geneve or WireGuard header it is invalid, so a real tunnel discards it.
	Magic uint32 = 0x6b6e7031
	// Size is that of a message: the magic, kind, both hosts, ID and length, and then the signature.
	Size = signedSize + 16
	// MaxLength is the most data that can follow a message on a TCP connection.
	MaxLength = 32 << 10

	signedSize = 16
)

// Kind is what a message asks for.
type Kind uint16

// The kinds of message.
const (
	// Ask wants an Answer with the same ID.
	Ask Kind = 1 + iota
	// Meet is an Ask to a tunnel's port, from a host that is about to send through that tunnel.
	Meet
	Answer
	// Bye says that the sender has finished probing the receiver.
	Bye
)

// Message goes from one host to another. The controller numbers the hosts.
type Message struct {
	Kind     Kind
	From, To uint16
	ID       uint32
	// Length is the number of bytes that follow on a TCP connection.
	Length uint16
}

// Reply is the answer to the message.
func (m Message) Reply() Message { return Message{Kind: Answer, From: m.To, To: m.From, ID: m.ID} }

// Secret is shared by the responders of one run.
type Secret string

// Seal encodes and signs a message.
func (s Secret) Seal(m Message) []byte {
	b := binary.BigEndian.AppendUint32(make([]byte, 0, Size), Magic)
	for _, field := range []uint16{uint16(m.Kind), m.From, m.To, m.Length} {
		b = binary.BigEndian.AppendUint16(b, field)
	}
	b = binary.BigEndian.AppendUint32(b, m.ID)
	return append(b, s.sign(b)[:Size-signedSize]...)
}

// Open decodes the message at the start of b, if it was sealed with this secret. What follows it is padding.
func (s Secret) Open(b []byte) (Message, bool) {
	if len(b) < Size || binary.BigEndian.Uint32(b) != Magic || !hmac.Equal(b[signedSize:Size], s.sign(b[:signedSize])[:Size-signedSize]) {
		return Message{}, false
	}
	field := func(at int) uint16 { return binary.BigEndian.Uint16(b[at:]) }
	m := Message{Kind: Kind(field(4)), From: field(6), To: field(8), Length: field(10), ID: binary.BigEndian.Uint32(b[12:])}
	if m.Kind < Ask || m.Kind > Bye || m.Length > MaxLength {
		return Message{}, false
	}
	return m, true
}

// Number is a number below limit on which the responders of a run agree, and that tells nothing about the secret.
func (s Secret) Number(purpose string, limit uint32) uint32 {
	return binary.BigEndian.Uint32(s.sign([]byte(purpose))) % limit
}

func (s Secret) sign(b []byte) []byte {
	mac := hmac.New(sha256.New, []byte(s))
	mac.Write(b)
	return mac.Sum(nil)
}
