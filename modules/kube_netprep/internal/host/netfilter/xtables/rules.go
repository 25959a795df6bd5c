package xtables

import (
	"io"
	"slices"
)

// Refuses reports whether a rule or the policy of the chain drops, rejects or queues packets.
func (t *Table) Refuses(c Chain) bool {
	for e := range t.entries(c.start, c.end) {
		verdict, _ := e.verdict()
		if verdict == verdictDrop || slices.Contains([]string{"REJECT", "NFQUEUE"}, text(e.target[2:extensionHeader-1])) {
			return true
		}
	}
	return false
}

// WriteRules writes the entries without their counters, and returns the names of the matches that they use.
func (t *Table) WriteRules(w io.Writer) (matches []string) {
	_, _ = w.Write(t.outline.Name[:])
	for e := range t.entries(0, int(t.outline.Bytes)) {
		_, _ = w.Write(e.raw[:t.family.entrySize-counterSize])
		_, _ = w.Write(e.raw[t.family.entrySize:])
		for rest := e.raw[t.family.entrySize : len(e.raw)-len(e.target)]; len(rest) >= extensionHeader; rest = rest[native.Uint16(rest):] {
			if name := text(rest[2 : extensionHeader-1]); !slices.Contains(matches, name) {
				matches = append(matches, name)
			}
		}
	}
	return matches
}

// PolicyPackets is how many packets have reached the policy of a built-in chain.
func (t *Table) PolicyPackets(c Chain) (packets uint64) {
	for e := range t.entries(c.start, c.end) {
		packets = native.Uint64(e.raw[t.family.entrySize-counterSize:])
	}
	return packets
}
