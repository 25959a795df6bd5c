// Package nlattr reads and writes the attributes of netlink messages, without copying what it reads.
package nlattr

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"golang.org/x/sys/unix"
)

// Attributes are encoded netlink attributes, or the value of one. Reading them copies nothing.
type Attributes []byte

// With appends an attribute.
func (a Attributes) With(kind uint16, value []byte) Attributes {
	a = binary.NativeEndian.AppendUint16(slices.Clip(a), uint16(unix.SizeofNlAttr+len(value)))
	a = binary.NativeEndian.AppendUint16(a, kind)
	a = append(a, value...)
	return append(a, make([]byte, aligned(len(value))-len(value))...)
}

// WithText appends a string.
func (a Attributes) WithText(kind uint16, text string) Attributes {
	return a.With(kind, []byte(text+"\x00"))
}

// WithNumber appends a 32-bit number in network byte order.
func (a Attributes) WithNumber(kind uint16, number uint32) Attributes {
	return a.With(kind, binary.BigEndian.AppendUint32(nil, number))
}

// All yields the kind and value of each attribute.
func (a Attributes) All() iter.Seq2[uint16, Attributes] {
	return func(yield func(uint16, Attributes) bool) {
		for rest := a; len(rest) >= unix.SizeofNlAttr; {
			size := int(binary.NativeEndian.Uint16(rest))
			kind := binary.NativeEndian.Uint16(rest[2:]) &^ (unix.NLA_F_NESTED | unix.NLA_F_NET_BYTEORDER)
			if size < unix.SizeofNlAttr || size > len(rest) || !yield(kind, rest[unix.SizeofNlAttr:size]) {
				return
			}
			rest = rest[min(aligned(size), len(rest)):]
		}
	}
}

// Get returns the value of an attribute, or nil.
func (a Attributes) Get(kind uint16) Attributes {
	for found, value := range a.All() {
		if found == kind {
			return value
		}
	}
	return nil
}

// Text reads a value as a string.
func (a Attributes) Text() string { return string(bytes.TrimRight(a, "\x00")) }

// Number reads a value as a 32-bit number in network byte order. A missing one is 0.
func (a Attributes) Number() uint32 {
	if len(a) != 4 {
		return 0
	}
	return binary.BigEndian.Uint32(a)
}

// Number64 is Number for 64 bits.
func (a Attributes) Number64() uint64 {
	if len(a) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64(a)
}

func aligned(size int) int { return (size + unix.NLA_ALIGNTO - 1) &^ (unix.NLA_ALIGNTO - 1) }
