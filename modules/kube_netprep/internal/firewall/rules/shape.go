package rules

// Shape is equal for two plain rules that do the same, whichever dialect each was read from. It is comparable.
type Shape struct {
	source, destination, protocol, ports Span
	link                                 Value
	action                               Action
	// others counts its further conditions.
	others int
}

// Shape returns that of a rule for one IP stack.
func (r *Rule) Shape(ipv6 bool) Shape {
	shape, addressBits := Shape{action: r.Action}, 32
	if ipv6 {
		addressBits = 128
	}
	for _, c := range r.When {
		// within is the span in a field of this width. It is zero for the whole field.
		within := func(bits int) Span {
			span := Span{c.span.First.and(lowBits(bits)), c.span.Last.or(c.mask.not()).and(lowBits(bits))}
			if span == (Span{Last: lowBits(bits)}) {
				return Span{}
			}
			return span
		}
		switch {
		case c.not || c.set != nil:
			shape.others++
		case c.field == Source:
			shape.source = within(addressBits)
		case c.field == Destination:
			shape.destination = within(addressBits)
		case c.field == Protocol:
			shape.protocol = within(8)
		case c.field == DestinationPort:
			shape.ports = within(16)
		case c.field == In:
			shape.link = c.span.First
		case c.field != noField && within(16) != Span{}:
			shape.others++
		}
	}
	return shape
}
