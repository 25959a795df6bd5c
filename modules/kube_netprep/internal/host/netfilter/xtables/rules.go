package xtables

import "slices"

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
