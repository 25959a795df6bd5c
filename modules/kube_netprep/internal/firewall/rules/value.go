package rules

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
)

// Value is the content of a field, as a number of 128 bits. That holds an IPv6 address or the name of an interface.
type Value struct{ high, low uint64 }

var allBits = Value{math.MaxUint64, math.MaxUint64}

func number[N ~int | ~uint8 | ~uint16 | ~uint32](n N) Value { return Value{low: uint64(n)} }

func valueOf(raw [16]byte) Value {
	return Value{binary.BigEndian.Uint64(raw[:]), binary.BigEndian.Uint64(raw[8:])}
}

func (v Value) and(w Value) Value { return Value{v.high & w.high, v.low & w.low} }
func (v Value) or(w Value) Value  { return Value{v.high | w.high, v.low | w.low} }
func (v Value) not() Value        { return Value{^v.high, ^v.low} }
func (v Value) isZero() bool      { return v == Value{} }
func (v Value) less(w Value) bool { return v.high < w.high || v.high == w.high && v.low < w.low }

func (v Value) compare(w Value) int {
	return cmp.Or(cmp.Compare(v.high, w.high), cmp.Compare(v.low, w.low))
}

func (v Value) next() Value {
	low, carry := bits.Add64(v.low, 1, 0)
	return Value{v.high + carry, low}
}

func (v Value) previous() Value { return v.not().next().not() }

// lowBits has the lowest n bits set.
func lowBits(n int) Value {
	if n > 64 {
		return Value{1<<(n-64) - 1, math.MaxUint64}
	}
	return Value{low: 1<<n - 1}
}

// Span is the values from First to Last, both included.
type Span struct{ First, Last Value }

func only(v Value) Span { return Span{v, v} }

// Numbers is a span of ports, or of other small numbers.
func Numbers(first, last int) Span { return Span{number(first), number(last)} }

// NetworkSpan maps IPv4 into IPv6, and leaves that part out of an IPv6 network such as ::/0.
func NetworkSpan(network netip.Prefix) Span {
	span := Span{valueOf(network.Masked().Addr().As16()), valueOf(netipx.PrefixLastIP(network).As16())}
	if aboveIPv4 := lowBits(48).next(); network.Addr().Is6() && span.First.less(aboveIPv4) && !span.Last.less(aboveIPv4) {
		span.First = aboveIPv4
	}
	return span
}

// nameSpan is an interface's name. One that ends in + or * stands for all that begin so.
func nameSpan(pattern string) Span {
	var raw [16]byte
	stem := strings.TrimRight(pattern, "+*")
	size := copy(raw[:], stem)
	if stem == pattern {
		return only(valueOf(raw))
	}
	return Span{valueOf(raw), valueOf(raw).or(lowBits(8 * (len(raw) - size)))}
}

// varying counts the low bits in which the span's values can differ.
func (s Span) varying() int {
	if high := s.First.high ^ s.Last.high; high != 0 {
		return 64 + bits.Len64(high)
	}
	return bits.Len64(s.First.low ^ s.Last.low)
}

// halves cuts a span where the edge of a network is likeliest.
func (s Span) halves() [2]Span {
	middle := s.First.or(lowBits(s.varying() - 1))
	return [2]Span{{s.First, middle}, {middle.next(), s.Last}}
}

// masked returns a span that holds what the mask leaves of each value.
func (s Span) masked(mask Value) Span {
	if s.First != s.Last {
		varying := lowBits(s.varying())
		// Only a mask that cuts off the end keeps the values in order.
		if cut := varying.and(mask.not()); !cut.and(cut.next()).isZero() {
			s = Span{s.First.and(varying.not()), s.Last.or(varying)}
		}
	}
	return Span{s.First.and(mask), s.Last.and(mask)}
}

func (s Span) within(other Span) answer {
	switch {
	case s.Last.less(other.First) || other.Last.less(s.First):
		return no
	case s.First.less(other.First) || other.Last.less(s.Last):
		return maybe
	}
	return yes
}

// merged sorts spans in place, and joins those that touch.
func merged(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return a.First.compare(b.First) })
	joined := spans[:0]
	for _, span := range spans {
		n := len(joined) - 1
		switch {
		case n < 0 || joined[n].Last.less(span.First) && joined[n].Last.next() != span.First:
			joined = append(joined, span)
		case joined[n].Last.less(span.Last):
			joined[n].Last = span.Last
		}
	}
	return joined
}
