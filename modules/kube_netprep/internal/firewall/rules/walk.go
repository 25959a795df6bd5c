package rules

import "slices"

// progress is what the rules so far have done to the packets that reach a place. The zero value says that none does.
type progress struct {
	reached                     bool
	mark, unsure                uint32
	connectionMarked, untracked bool
}

func (p progress) or(other progress) progress {
	if !p.reached {
		return other
	}
	if other.reached {
		p.unsure |= other.unsure | (p.mark ^ other.mark)
		p.mark &^= p.unsure
		p.connectionMarked, p.untracked = p.connectionMarked || other.connectionMarked, p.untracked || other.untracked
	}
	return p
}

// spot is a rule in a chain.
type spot struct {
	chain string
	rule  *Rule
}

// ending is all that can become of a packet in a rule or a chain.
type ending struct {
	accepted, returned, goesOn progress
	// denial is the rule that takes whatever gets that far, or else the first that may take the packet.
	denial spot
	// doubt is the first rule that matters and could not be decided, and exit the first by which the packet returns.
	doubt spot
	about string
	exit  *Rule
}

type visit struct {
	chain *Chain
	progress
}

// walk follows one packet, which may stand for many.
type walk struct {
	*search
	packet *Packet
	// among leaves out rules that cannot match.
	among *view
	// fields is the packet as the rules see it at present.
	fields   [fieldCount]known
	showing  progress
	markSpan [1]Span
	base     *Base
	visited  map[visit]ending
	// partly marks the fields of which some rule matched only a part.
	partly [fieldCount]bool
}

// view holds the rules that some packets may match, so that asking about fewer of them costs less.
type view struct {
	fields [fieldCount]known
	wider  *view
	kept   map[*Chain][]*Rule
}

func (v *view) narrowed(p *Packet) *view {
	narrow := &view{wider: v, kept: map[*Chain][]*Rule{}}
	copy(narrow.fields[:mark], p.fields[:])
	return narrow
}

func (v *view) rules(chain *Chain) []*Rule {
	// A short chain is not worth remembering.
	const short = 8
	if v == nil || len(chain.Rules) <= short {
		return chain.Rules
	}
	kept, has := v.kept[chain]
	if !has {
		for _, rule := range v.wider.rules(chain) {
			if rule.matches(&v.fields) != no {
				kept = append(kept, rule)
			}
		}
		v.kept[chain] = kept
	}
	return kept
}

func (r *Rule) matches(fields *[fieldCount]known) answer {
	all := yes
	for i := 0; i < len(r.When) && all != no; i++ {
		all = min(all, r.When[i].holds(fields))
	}
	return all
}

// show sets the fields that rules can change.
func (w *walk) show(p progress) {
	if p == w.showing {
		return
	}
	w.showing, w.markSpan[0] = p, only(number(p.mark))
	w.fields[mark] = known{spans: w.markSpan[:], unsure: number(p.unsure)}
	copy(w.fields[connectionMark:openings], w.packet.fields[connectionMark:])
	if p.connectionMarked {
		w.fields[connectionMark] = known{}
	}
	if p.untracked || w.base.IsBeforeTracking() {
		w.fields[State], w.fields[status] = known{}, known{}
	}
}

// through follows the packet through the rules of a chain. name is that of the chain which holds them.
func (w *walk) through(chain *Chain, name string, p progress) (end ending) {
	// Many rules can lead to one chain, and following it for each would take exponential time.
	at := visit{chain, p}
	if end, again := w.visited[at]; again {
		return end
	}
	// The kernel refuses a loop, but a saved file can hold one.
	w.visited[at] = ending{goesOn: p}
	for _, rule := range w.among.rules(chain) {
		w.steps++
		w.show(p)
		matches := rule.matches(&w.fields)
		if matches == no {
			continue
		}
		effect := w.act(spot{name, rule}, p)
		if matches == maybe && effect != (ending{goesOn: p}) {
			w.show(p)
			w.noteDoubt(spot{name, rule}, &effect)
			effect.goesOn = effect.goesOn.or(p)
		}
		end.add(effect)
		if p = effect.goesOn; !p.reached {
			break
		}
	}
	end.goesOn = p
	w.visited[at] = end
	return end
}

func (e *ending) add(effect ending) {
	e.accepted, e.returned = e.accepted.or(effect.accepted), e.returned.or(effect.returned)
	if effect.denial.rule != nil && (e.denial.rule == nil || !effect.goesOn.reached) {
		e.denial = effect.denial
	}
	if e.doubt.rule == nil {
		e.doubt, e.about = effect.doubt, effect.about
	}
	if e.exit == nil {
		e.exit = effect.exit
	}
}

func (w *walk) noteDoubt(at spot, effect *ending) {
	decides := effect.accepted.reached || effect.returned.reached || effect.denial.rule != nil
	for i := range at.rule.When {
		if c := &at.rule.When[i]; c.holds(&w.fields) == maybe {
			for _, field := range []Field{w.packet.peer, w.packet.port} {
				w.partly[field] = w.partly[field] || c.tests(field)
			}
			if decides {
				effect.doubt, effect.about = at, c.about()
			}
		}
	}
}

func (w *walk) act(at spot, p progress) ending {
	rule := at.rule
	switch rule.Action {
	case Accept:
		return ending{accepted: p}
	case Drop, Reject:
		if !w.excuses(at) {
			return ending{denial: at}
		}
	case Anything:
		if !w.excuses(at) {
			return ending{accepted: p, goesOn: p, denial: at, doubt: at, about: "what its action does"}
		}
	case Return:
		return ending{returned: p, exit: rule}
	case Try:
		return w.through(rule.Next, at.chain, p)
	case Jump, Goto:
		end := w.through(rule.Next, rule.Next.Name, p)
		end.goesOn, end.returned, end.exit = end.goesOn.or(end.returned), progress{}, nil
		if rule.Action == Goto && end.goesOn.reached {
			end.goesOn, end.returned, end.exit = progress{}, end.goesOn, rule
		}
		return end
	case setMark:
		p.unsure = p.unsure&rule.kept | rule.unsure
		p.mark = (p.mark&rule.kept ^ rule.flipped) &^ p.unsure
	case setConnectionMark:
		p.connectionMarked = true
	case untrack:
		p.untracked = true
	}
	return ending{goesOn: p}
}

func (w *walk) excuses(at spot) bool { return w.excused != nil && w.excused(w.place(at)) }

// place names a rule, or with none the policy of the base chain.
func (w *walk) place(at spot) Place {
	place := Place{Chain: w.base.Beside(at.chain), Base: w.base.ChainName, Owner: w.base.Owner, Verdict: "drop"}
	if at.rule != nil {
		place.Verdict = actionWords[at.rule.Action]
		place.TakesAll = len(at.rule.When) == 0
		if at.rule.Label != nil {
			place.Label = *at.rule.Label
		}
	}
	return place
}

var actionWords = map[Action]string{
	Accept: "accept", Drop: "drop", Reject: "reject", Return: "return", Jump: "jump", Goto: "goto", Try: "with several parts", Anything: "unknown action",
}

// run goes on past a base chain that takes the packet, so that one verdict names every chain that is in the way.
func (w *walk) run() (v Verdict) {
	w.visited = map[visit]ending{}
	p := progress{reached: true}
	for _, w.base = range w.bases {
		w.enter()
		end := w.through(w.base.Rules, w.base.Name, p)
		var denial *Place
		if end.denial.rule != nil {
			denial = new(w.place(end.denial))
		}
		rest, policy := end.goesOn.or(end.returned), w.place(spot{chain: w.base.Name})
		switch {
		case !w.base.DropPolicy:
			end.accepted = end.accepted.or(rest)
		case end.goesOn.reached || rest.reached && denial == nil:
			if denial, policy.TakesAll = &policy, true; end.exit != nil {
				policy.Exit = end.exit.Label
			}
		}
		switch {
		case denial == nil:
		case !end.accepted.reached:
			v.add(Verdict{Outcome: Blocked, Denials: []Denial{{Place: *denial, Certain: true}}})
		default:
			v.add(Verdict{Outcome: Undecided, Denials: []Denial{{Place: *denial}}, Doubt: w.place(end.doubt), DependsOn: end.about})
		}
		if end.accepted.reached {
			p = end.accepted
		}
	}
	return v
}

// enter shows the packet as the next base chain sees it.
func (w *walk) enter() {
	clear(w.visited)
	w.fields, w.showing = w.packet.fields, progress{}
	w.fields[openings] = known{spans: []Span{only(number(w.base.Openings))}}
	zones := 0
	for zone, isShut := range w.base.Shut {
		if isShut {
			zones |= 1 << zone
		}
	}
	w.fields[shut] = exactly(zones)
	if w.base.Hook == Prerouting {
		// The route has not been chosen yet.
		w.fields[Out], w.fields[outIndex] = exactly(0), exactly(0)
	}
}

// onTheWay returns the base chains that see a packet, in order.
func onTheWay(bases []Base, p *Packet) (met []*Base) {
	for _, hook := range p.hooks {
		first := len(met)
		for i, base := range bases {
			if base.Hook == hook && !base.Translates && (base.Family == "inet" || (base.Family == "ip6") == p.ipv6) {
				met = append(met, &bases[i])
			}
		}
		slices.SortStableFunc(met[first:], func(a, b *Base) int { return a.Priority - b.Priority })
	}
	return met
}
