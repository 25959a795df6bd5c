package ruleset

import (
	"net/netip"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Opening is the first packet of a connection.
type Opening struct {
	Protocol uint8
	IPv6     bool
	// From is a network that holds the source. An address that is not valid is not known.
	From netip.Prefix
	To   netip.AddrPort
	// In and Out are the names of its interfaces. An empty one is not known.
	In, Out string
	InIndex uint32
}

// mostRulesForeseen bounds the work on a node whose chains hold every Service.
const mostRulesForeseen = 2000

// Foresee returns a rule or policy that is sure to take the packet, for each base chain of the hook that has one. It sends
// nothing. It says nothing of a chain in which a rule that it does not fully understand might accept the packet.
func (r *Reader) Foresee(bases []node.FilterChain, hook node.Hook, packet Opening) (takers []node.FilterRule) {
	for _, base := range bases {
		if base.Hook != hook || base.Family != "inet" && base.Family != (Path{IPv6: packet.IPv6}).family().Name {
			continue
		}
		w := walk{reader: r, base: base, packet: packet, budget: mostRulesForeseen}
		switch end := w.through(base.Name); {
		case end.mayAccept:
		case !end.mayReturn:
			takers = append(takers, end.taker)
		case base.DropPolicy:
			takers = append(takers, node.FilterRule{Chain: base, Base: base, Verdict: "drop"})
		}
	}
	return takers
}

type walk struct {
	reader *Reader
	base   node.FilterChain
	packet Opening
	budget int
}

// ending is what can become of the packet in a chain. With neither way out, the taker or a rule before it has it.
type ending struct {
	mayAccept, mayReturn bool
	taker                node.FilterRule
}

func (w *walk) through(name string) (end ending) {
	chain := Beside(w.base, name)
	rules, err := w.reader.Rules(chain)
	if w.budget -= len(rules) + 1; err != nil || w.budget < 0 {
		return ending{mayAccept: true}
	}
	for i, rule := range rules {
		matches := w.matches(rule)
		if matches == no {
			continue
		}
		// next is what the rule does with a packet that it matches, and goesOn says that it may reach the rule after.
		next, goesOn := ending{}, false
		switch {
		case rule.Accepts || rule.Mapped || rule.Verdict == "queue":
			next.mayAccept = true
		case rule.Verdict != "":
			next.taker = node.FilterRule{Chain: chain, Base: w.base, Handle: rule.Handle, Position: i + 1, Verdict: rule.Verdict, Comment: rule.Comment}
		case rule.Jump != "":
			next = w.through(rule.Jump)
			goesOn, next.mayReturn = next.mayReturn && !rule.Leaves, next.mayReturn && rule.Leaves
		case rule.Leaves:
			next.mayReturn = true
		default:
			goesOn = true
		}
		if next.mayAccept {
			return next
		}
		if end.mayReturn = end.mayReturn || next.mayReturn; matches == yes && !goesOn {
			end.taker = next.taker
			return end
		}
	}
	end.mayReturn = true
	return end
}
