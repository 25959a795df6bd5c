package rules

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

// cell is one byte of nft's registers: a byte of a field, masked and then flipped. Without a field it is a constant.
type cell struct {
	field Field
	// place counts the field's bytes from the least significant.
	place, mask, flip uint8
}

// register is the cells that one expression reads or writes.
type register []cell

// registerSize is that of all registers together, with room for the verdict at the start.
const registerSize = 80

// inNetworkOrder is a field of this size, with its most significant byte first.
func inNetworkOrder(field Field, size int) register {
	r := make(register, size)
	for i := range r {
		r[i] = cell{field: field, place: uint8(size - 1 - i), mask: 0xff}
	}
	return r
}

// inHostOrder is a field of four bytes as the kernel holds a number.
func inHostOrder(field Field) register {
	r := inNetworkOrder(field, 4)
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		slices.Reverse(r)
	}
	return r
}

func constant(data []byte) register {
	r := make(register, len(data))
	for i, b := range data {
		r[i].flip = b
	}
	return r
}

// header says where a packet's header has a field.
type header []struct {
	field        Field
	offset, size int
}

var (
	ipv4Header      = header{{fragment, 6, 2}, {HopLimit, 8, 1}, {Protocol, 9, 1}, {Source, 12, 4}, {Destination, 16, 4}}
	ipv6Header      = header{{Protocol, 6, 1}, {HopLimit, 7, 1}, {Source, 8, 16}, {Destination, 24, 16}}
	transportHeader = header{{SourcePort, 0, 2}, {DestinationPort, 2, 2}, {TCPFlags, 13, 1}}
)

func (h header) load(offset, size int) register {
	r := inNetworkOrder(opaque, size)
	for i := range r {
		for _, part := range h {
			if at := offset + i - part.offset; at >= 0 && at < part.size {
				r[i].field, r[i].place = part.field, uint8(part.size-1-at)
			}
		}
	}
	return r
}

func (r register) isOpaque() bool {
	return slices.ContainsFunc(r, func(c cell) bool { return c.field == opaque && c.mask != 0 })
}

// parts splits the cells by field, and leaves out the padding between them.
func (r register) parts(visit func(start int, part register)) {
	for start := 0; start < len(r); {
		end := start + 1
		for end < len(r) && r[end].field == r[start].field {
			end++
		}
		if r[start].field != noField {
			visit(start, r[start:end])
		}
		start = end
	}
}

func (r register) keys() (keys []key) {
	r.parts(func(_ int, part register) {
		var mask [16]byte
		for _, c := range part {
			mask[15-c.place%16] |= c.mask
		}
		keys = append(keys, key{part[0].field, valueOf(mask)})
	})
	return keys
}

// appendRow adds a span for each field, from the data that the cells are compared with.
func (r register) appendRow(rows []Span, first, last []byte) []Span {
	r.parts(func(start int, part register) {
		var low, high [16]byte
		for i, c := range part {
			low[15-c.place%16], high[15-c.place%16] = first[start+i]^c.flip, last[start+i]^c.flip
		}
		rows = append(rows, Span{valueOf(low), valueOf(high)})
	})
	return rows
}

// isOrdered reports whether each field's bytes compare as its numbers do.
func (r register) isOrdered() bool {
	ordered := true
	r.parts(func(_ int, part register) {
		for i, c := range part {
			ordered = ordered && c.flip == 0 && c.place == part[0].place-uint8(i)
		}
	})
	return ordered
}

// between is the condition that the cells lie between two values.
func (r register) between(first, last []byte) (Condition, bool) {
	keys := r.keys()
	if r.isOpaque() || len(keys) == 0 || len(first) != len(last) || !slices.Equal(first, last) && (len(keys) > 1 || !r.isOrdered()) {
		return Condition{}, false
	}
	return inRows(keys, r.appendRow(nil, first, last)), true
}

func (r register) compare(operator uint32, data []byte) (Condition, bool) {
	first, last := data, data
	switch operator {
	case unix.NFT_CMP_LTE, unix.NFT_CMP_GT:
		first = make([]byte, len(data))
	case unix.NFT_CMP_GTE, unix.NFT_CMP_LT:
		last = slices.Repeat([]byte{0xff}, len(data))
	}
	condition, ok := r.between(first, last)
	return condition.unless(operator == unix.NFT_CMP_NEQ || operator == unix.NFT_CMP_GT || operator == unix.NFT_CMP_LT), ok
}

// asMark is the rule that stores the cells as the packet's mark.
func (r register) asMark() Rule {
	rule := Rule{Action: setMark}
	for i, to := range inHostOrder(mark) {
		switch c, shift := r[i], 8*to.place; {
		case c.field == noField || c.field == mark && c.place == to.place:
			rule.kept |= uint32(c.mask) << shift
		default:
			rule.unsure |= uint32(c.mask) << shift
		}
		rule.flipped |= uint32(r[i].flip) << (8 * to.place)
	}
	return rule
}
