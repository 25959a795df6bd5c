package rules

import (
	"net/netip"
	"slices"
	"sort"

	"kube_netprep/modules/kube_netprep/internal/lists"
)

// Field is something about a packet that a rule can test.
type Field uint8

// The fields. Numbers are those of the kernel.
const (
	noField Field = iota
	Family
	Protocol
	Source
	Destination
	// SourcePort holds the type and the code of an ICMP message, which stand in the same place.
	SourcePort
	DestinationPort
	TCPFlags
	HopLimit
	fragment
	In
	Out
	inIndex
	outIndex
	// SourceType and DestinationType say whether an address is local, and so on.
	SourceType
	DestinationType
	packetType
	// ReversePath is 1 when a reply would leave by the interface that the packet came in by.
	ReversePath
	// routable is 1 when a reply would find any route.
	routable
	// The fields from here on can differ from rule to rule on a packet's way.
	mark
	connectionMark
	// State has the bits that are named below.
	State
	status
	// openings holds one of the kinds of Openings.
	openings
	shut
	// opaque is whatever cannot be followed.
	opaque
	fieldCount
)

// The bits of State.
const (
	Invalid     = 1
	Established = 1 << 1
	Related     = 1 << 2
	New         = 1 << 3
	Untracked   = 1 << 6
	Translated  = 1 << 7
)

// Openings says how manage_firewall's own rules in a saved configuration count.
type Openings uint8

const (
	// AsFound takes them as they are written.
	AsFound Openings = iota
	// InPlace takes them to admit all that is needed, from the place where they stand.
	InPlace
	// Planned takes them to admit all that is needed, from the place where this run will put them.
	Planned
	// Removed leaves them out.
	Removed
)

// answer is ordered so that the answer to "and" is the least of its parts.
type answer uint8

const (
	no answer = iota
	maybe
	yes
)

// key is some bits of a field.
type key struct {
	field Field
	mask  Value
}

// Condition holds when a field lies in a span, or some fields in a set. The zero Condition always holds.
type Condition struct {
	key
	span Span
	set  *set
	not  bool
}

// set has a row of spans for each element, with one span for each key. With one key, the rows are merged.
type set struct {
	keys []key
	rows []Span
	// about names an opaque condition for a person.
	about string
}

// Not returns the opposite condition.
func (c Condition) Not() Condition { return c.unless(true) }

func (c Condition) unless(inverted bool) Condition {
	c.not = c.not != inverted
	return c
}

// Unknown is a condition that cannot be followed, such as "the match time".
func Unknown(about string) Condition {
	return Condition{key: key{field: opaque}, set: &set{about: about}}
}

// Always holds for every packet, and its opposite for none.
var Always Condition

// OneOf holds when the field lies in one of the spans. It keeps them.
func OneOf(field Field, spans ...Span) Condition { return inRows([]key{{field, allBits}}, spans) }

func inRows(keys []key, rows []Span) Condition {
	if len(keys) == 1 {
		if rows = merged(rows); len(rows) == 1 {
			return Condition{key: keys[0], span: rows[0]}
		}
	}
	return Condition{key: keys[0], set: &set{keys: keys, rows: rows}}
}

// Is holds when the field has one of the numbers.
func Is(field Field, numbers ...int) Condition {
	return OneOf(field, lists.Map(numbers, func(n int) Span { return Numbers(n, n) })...)
}

// Bits holds when the bits of the mask have this value in the field.
func Bits(field Field, mask, value int) Condition {
	return Condition{key: key{field, number(mask)}, span: Numbers(value, value)}
}

// InState holds when the connection has one of the states.
func InState(states int) Condition { return Bits(State, states, 0).Not() }

// Networks holds when an address lies in one of the networks. Without any, it always holds.
func Networks(field Field, networks ...netip.Prefix) Condition {
	if len(networks) == 0 {
		return Always
	}
	return OneOf(field, lists.Map(networks, NetworkSpan)...)
}

// Links holds when an interface has one of the names, which may end in +. Without any, it always holds.
func Links(field Field, patterns ...string) Condition {
	if len(patterns) == 0 {
		return Always
	}
	return OneOf(field, lists.Map(patterns, nameSpan)...)
}

// While holds when our own openings count in one of these ways.
func While(kinds ...Openings) Condition {
	return Is(openings, lists.Map(kinds, func(kind Openings) int { return int(kind) })...)
}

// UnlessShut holds unless the base chain marks the zone with this number as Shut.
func UnlessShut(zone int) Condition { return Bits(shut, 1<<zone, 0) }

// known is what is known of a field. With no span, that is nothing.
type known struct {
	spans []Span
	// unsure marks bits that may differ from what the spans say.
	unsure Value
	// lenient takes a rule that names some of the spans to mean the value that the field really has.
	lenient bool
}

// lies says whether the masked field is in one of some merged spans.
func (k *known) lies(mask Value, in ...Span) answer {
	if len(k.spans) == 0 || !k.unsure.and(mask).isZero() {
		return min(maybe, answer(min(len(in), 1)))
	}
	least, most := yes, no
	for _, span := range k.spans {
		span = span.masked(mask)
		i, found := 0, no
		if len(in) > 1 {
			i = sort.Search(len(in), func(i int) bool { return !in[i].Last.less(span.First) })
		}
		if i < len(in) {
			found = span.within(in[i])
		}
		least, most = min(least, found), max(most, found)
	}
	switch {
	case k.lenient && most != no:
		return yes
	case least != most:
		return maybe
	}
	return most
}

func (c *Condition) holds(fields *[fieldCount]known) (found answer) {
	switch {
	case c.field == noField:
		found = yes
	case c.field == opaque:
		found = maybe
	case c.set == nil:
		found = fields[c.field].lies(c.mask, c.span)
	case len(c.set.keys) == 1:
		found = fields[c.field].lies(c.mask, c.set.rows...)
	default:
		for row := range slices.Chunk(c.set.rows, len(c.set.keys)) {
			all := yes
			for i, k := range c.set.keys {
				all = min(all, fields[k.field].lies(k.mask, row[i]))
			}
			found = max(found, all)
		}
	}
	if c.not {
		return yes - found
	}
	return found
}

func (c *Condition) tests(field Field) bool {
	return c.field == field || c.set != nil && slices.ContainsFunc(c.set.keys, func(k key) bool { return k.field == field })
}

// about names what a condition depends on.
func (c *Condition) about() string {
	switch c.field {
	case opaque:
		return c.set.about
	case Source, Destination, SourceType, DestinationType:
		return "the exact addresses"
	case In, Out, inIndex, outIndex:
		return "the interface"
	case mark, connectionMark:
		return "a mark"
	case State, status:
		return "the state of the connection"
	}
	return "a field of the packet"
}
