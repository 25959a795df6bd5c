package xtables

import "iter"

// Listed is a rule of a chain. Its bytes are valid until the table is closed.
type Listed struct {
	// Header is struct ipt_ip, or its IPv6 twin.
	Header []byte
	// Extensions are its matches, and then its target unless that is a verdict.
	Extensions []Extension
	// Verdict is ACCEPT, DROP, RETURN, or empty. Jump is the chain that it jumps to, or with Goto goes to.
	Verdict, Jump string
	Goto          bool
}

// Rules lists the rules of a chain, without its policy.
func (t *Table) Rules(c Chain) iter.Seq[Listed] {
	return func(yield func(Listed) bool) {
		for e := range t.entries(c.start, c.end) {
			if e.next() != c.end && (c.BuiltIn || e.at != c.start) && !yield(t.rule(e)) {
				return
			}
		}
	}
}

func (t *Table) rule(e entry) Listed {
	verdict, _ := e.verdict()
	r := Listed{Header: e.raw[:t.family.sizesAt-4], Jump: t.jumpOf(e), Verdict: verdictNames[verdict], Goto: e.raw[t.family.protocolAt+2]&2 != 0}
	if t.family == IPv6 {
		r.Goto = e.raw[t.family.protocolAt+3]&4 != 0
	}
	for rest := e.raw[t.family.entrySize:]; len(rest) >= extensionHeader; rest = rest[native.Uint16(rest):] {
		if name := text(rest[2 : extensionHeader-1]); name != "" {
			r.Extensions = append(r.Extensions, Extension{name, len(rest) == len(e.target), rest[extensionHeader-1], rest[extensionHeader:native.Uint16(rest)]})
		}
	}
	return r
}

var verdictNames = map[int]string{verdictDrop: "DROP", verdictAccept: "ACCEPT", verdictReturn: "RETURN"}
