package xtables

import (
	"errors"
	"runtime/debug"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	extensionHeader = 32
	// headTarget marks the entry that names a chain, and the one that ends the table.
	headTarget = "ERROR"

	verdictDrop, verdictAccept, verdictReturn = -1, -2, -5
)

// BuiltInChains are by hook.
var BuiltInChains = [hookCount]string{"PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"}

// Table is a copy of one table.
type Table struct {
	Chains []Chain

	family  Family
	outline outline
	// memory is mapped apart from the heap, so that Close gives back at once what may be tens of megabytes.
	memory []byte
	// named holds the names of the chains by the offset that a jump to them has.
	named map[int]string
}

// Chain is a chain of a Table.
type Chain struct {
	Name    string
	BuiltIn bool
	// Drops says that its policy is to drop.
	Drops bool
	Rules int

	start, end int
}

// Read copies a table. The kernel creates one that does not exist yet: ask only for those in TablesFile.
func (f Family) Read(name string) (table *Table, err error) {
	const attempts = 20
	for range attempts {
		// EAGAIN says that the table changed its size between the two questions.
		if table, err = f.read(name); !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	return table, err
}

func (f Family) read(name string) (*Table, error) {
	o, err := f.outlineOf(name)
	if err != nil {
		return nil, err
	}
	const large = 16 << 20
	if o.Bytes > large {
		// The copy would otherwise come on top of the garbage of the one before.
		debug.FreeOSMemory()
	}
	memory, err := unix.Mmap(-1, 0, replaceHeader+int(o.Bytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	t := &Table{family: f, outline: o, memory: memory, named: map[int]string{}}
	request := memory[replaceHeader-listHeader:]
	copy(request, o.Name[:])
	native.PutUint32(request[nameSize:], o.Bytes)
	if err := f.option(unix.SYS_GETSOCKOPT, optionEntries, request); err != nil {
		t.Close()
		return nil, err
	}
	t.findChains()
	return t, nil
}

// Close releases the copy. Chains stays valid.
func (t *Table) Close() { _ = unix.Munmap(t.memory) }

// entry is a rule, a policy or the head of a chain. The kernel has checked its sizes.
type entry struct {
	at          int
	raw, target []byte
}

func (t *Table) entries(start, end int) func(func(entry) bool) {
	return func(yield func(entry) bool) {
		for at := start; at < end; {
			raw := t.memory[replaceHeader+at:]
			targetAt, size := native.Uint16(raw[t.family.sizesAt:]), native.Uint16(raw[t.family.sizesAt+2:])
			if !yield(entry{at, raw[:size], raw[targetAt:size]}) {
				return
			}
			at += int(size)
		}
	}
}

func (e entry) next() int { return e.at + len(e.raw) }

// verdict is negative for a decision, and otherwise the offset at which to go on.
func (e entry) verdict() (verdict int, has bool) {
	if e.target[2] != 0 {
		return 0, false
	}
	return int(int32(native.Uint32(e.target[extensionHeader:]))), true
}

func (t *Table) findChains() {
	for e := range t.entries(0, int(t.outline.Bytes)) {
		if string(e.target[2:2+len(headTarget)+1]) == headTarget+"\x00" {
			if e.next() < int(t.outline.Bytes) {
				t.named[e.next()] = text(e.target[extensionHeader:])
				t.Chains = append(t.Chains, Chain{Name: t.named[e.next()], Rules: -1, start: e.at})
			}
			continue
		}
		for hook, start := range t.outline.Starts {
			if t.outline.hasHook(hook) && int(start) == e.at {
				t.Chains = append(t.Chains, Chain{Name: BuiltInChains[hook], BuiltIn: true, Rules: -1, start: e.at})
			}
		}
		if len(t.Chains) == 0 {
			continue
		}
		// A chain's last entry is its policy, which is why the count starts at -1.
		chain := &t.Chains[len(t.Chains)-1]
		verdict, _ := e.verdict()
		chain.Rules, chain.Drops, chain.end = chain.Rules+1, verdict == verdictDrop, e.next()
	}
}

func (t *Table) jumpOf(e entry) string {
	if verdict, has := e.verdict(); has {
		return t.named[verdict]
	}
	return ""
}

// Jumps returns the chains that the rules of a chain jump or go to.
func (t *Table) Jumps(c Chain) []string {
	var targets []string
	for e := range t.entries(c.start, c.end) {
		if target := t.jumpOf(e); target != "" {
			targets = append(targets, target)
		}
	}
	return targets
}

// Delete replaces the kernel's table with one that lacks the doomed chains, and the jumps from built-in chains to the
// unhooked ones. Every other rule keeps its place and its counters. The copy is of no use afterwards.
func (t *Table) Delete(doomed, unhooked func(chain string) bool) error {
	var kept []entry
	var oldIndex []int
	index, end := 0, 0
	for _, c := range t.Chains {
		for e := range t.entries(c.start, c.end) {
			if c.BuiltIn && !unhooked(t.jumpOf(e)) || !c.BuiltIn && !doomed(c.Name) {
				kept, oldIndex = append(kept, e), append(oldIndex, index)
			}
			index++
		}
		end = c.end
	}
	for e := range t.entries(end, int(t.outline.Bytes)) {
		kept, oldIndex = append(kept, e), append(oldIndex, index)
	}
	if len(kept) == int(t.outline.Entries) {
		return nil
	}
	oldCounters, err := t.family.replace(t.compact(kept), t.outline.Entries, t.memory)
	if err != nil {
		return err
	}
	counters := make([]byte, listHeader, listHeader+len(kept)*counterSize)
	copy(counters, t.outline.Name[:])
	native.PutUint32(counters[nameSize:], uint32(len(kept)))
	for _, i := range oldIndex {
		counters = append(counters, oldCounters[i*counterSize:][:counterSize]...)
	}
	// The chains are gone even if another writer has already replaced the table, and its counters with it.
	_ = t.family.option(unix.SYS_SETSOCKOPT, optionCounters, counters)
	return nil
}

// compact moves the kept entries together and corrects every offset.
func (t *Table) compact(kept []entry) outline {
	starts := make([]uint32, len(kept)+1)
	for i, e := range kept {
		starts[i+1] = starts[i] + uint32(len(e.raw))
	}
	// An offset of a deleted entry becomes that of the next one that is kept.
	moved := func(old int) uint32 {
		i, _ := slices.BinarySearchFunc(kept, old, func(e entry, at int) int { return e.at - at })
		return starts[i]
	}
	for i, e := range kept {
		if verdict, has := e.verdict(); has && verdict >= 0 {
			native.PutUint32(e.target[extensionHeader:], moved(verdict))
		}
		copy(t.memory[replaceHeader+starts[i]:], e.raw)
	}
	o := t.outline
	o.Entries, o.Bytes = uint32(len(kept)), starts[len(kept)]
	for hook := range hookCount {
		if o.hasHook(hook) {
			o.Starts[hook], o.Ends[hook] = moved(int(o.Starts[hook])), moved(int(o.Ends[hook]))
		}
	}
	return o
}
