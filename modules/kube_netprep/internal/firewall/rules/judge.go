package rules

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/lists"
)

// Outcome is what the rules do to a connection. A worse one is greater.
type Outcome int

// The outcomes.
const (
	Passes Outcome = iota
	Undecided
	Blocked
)

// Verdict is an outcome with its causes.
type Verdict struct {
	Outcome Outcome
	Denials []Denial
	// Doubt is the rule that could not be decided, and DependsOn says in a few words what that would take.
	Doubt     Place
	DependsOn string
}

// Denial is a rule or a policy that takes some of the packets, or may do so.
type Denial struct {
	Place
	Certain bool
	// Later says that it takes an answer or a later packet, and not the first of the connection.
	Later bool
}

// mostDenials keeps a verdict small where every peer meets a rule of its own.
const mostDenials = 64

func (v *Verdict) add(other Verdict) {
	if v.DependsOn == "" {
		v.Doubt, v.DependsOn = other.Doubt, other.DependsOn
	}
	v.Outcome = max(v.Outcome, other.Outcome)
	if len(v.Denials) < mostDenials {
		v.Denials = lists.Union(v.Denials, other.Denials...)
	}
}

// Judge says what the base chains do to a connection: to its first packet, to the answer, and to the packets after that.
// excused may be nil. The rules that it picks are passed over where they would take a packet.
func Judge(bases []Base, c Connection, excused func(Place) bool) (v Verdict) {
	if len(bases) == 0 || len(c.Peers) == 0 {
		return v
	}
	for i, packet := range c.packets() {
		s := search{bases: onTheWay(bases, &packet), excused: excused}
		if len(s.bases) == 0 {
			continue
		}
		found := s.each(packet, peerSpans(c.Peers), nil)
		for n := range found.Denials {
			found.Denials[n].Later = i > 0
		}
		v.add(found)
	}
	return v
}

func peerSpans(peers [][]netip.Prefix) [][]Span {
	spans := lists.Map(peers, func(peer []netip.Prefix) []Span { return merged(lists.Map(peer, NetworkSpan)) })
	slices.SortFunc(spans, func(a, b []Span) int { return a[0].First.compare(b[0].First) })
	return spans
}

// search asks about all ports and peers at once, and halves them only where a rule tells them apart. Each half meets
// only the rules that it may match. So the work grows with the sum of the rules and the peers, and not with their product.
type search struct {
	bases   []*Base
	excused func(Place) bool
	steps   int
}

// mostSteps ends the halving under rules that defeat it. What is known by then still holds.
const mostSteps = 5_000_000

func (s *search) walk(p *Packet, among *view) (Verdict, *walk) {
	w := &walk{search: s, packet: p, among: among}
	v := w.run()
	if s.steps > mostSteps {
		clear(w.partly[:])
	}
	return v, w
}

// each is Blocked when one of the ports is closed to all the addresses of one of the peers.
func (s *search) each(p Packet, peers [][]Span, among *view) (all Verdict) {
	hull := peers[0][0]
	for _, peer := range peers {
		if last := peer[len(peer)-1].Last; hull.Last.less(last) {
			hull.Last = last
		}
	}
	p.fields[p.peer].spans = []Span{hull}
	v, w := s.walk(&p, among)
	if v.Outcome == Passes {
		return v
	}
	among = among.narrowed(&p)
	switch ports := p.fields[p.port].spans; {
	case w.partly[p.peer] && len(peers) > 1:
		all = s.each(p, peers[:len(peers)/2], among)
		all.add(s.each(p, peers[len(peers)/2:], among))
	case w.partly[p.port] && len(ports) == 1 && ports[0].varying() > 0:
		for _, half := range ports[0].halves() {
			p.fields[p.port].spans = []Span{half}
			all.add(s.each(p, peers, among))
		}
	case w.partly[p.peer] && v.Outcome == Undecided:
		if all = s.whole(p, peers[0], among); all.Outcome == Undecided {
			return v
		}
	default:
		return v
	}
	return all
}

// whole is Undecided unless all the addresses fare alike.
func (s *search) whole(p Packet, addresses []Span, among *view) (all Verdict) {
	for i, span := range addresses {
		p.fields[p.peer].spans = []Span{span}
		v, w := s.walk(&p, among)
		if v.Outcome == Undecided && w.partly[p.peer] && span.varying() > 0 {
			halves := span.halves()
			v = s.whole(p, halves[:], among.narrowed(&p))
		}
		if v.Outcome == Undecided || i > 0 && v.Outcome != all.Outcome {
			return Verdict{Outcome: Undecided}
		}
		all.add(v)
	}
	return all
}
