package sysctlconf

import (
	"slices"
	"strings"
)

// replay follows a loader's writes and returns the last that sets name. switchValue is where the switch over name, if
// there is one, stands before.
func replay(loader Loader, files []File, name, switchValue string) (decisive Entry, decided bool) {
	over, _ := SwitchOver(name)
	entries := concerning(files, append([]string{name}, over.Names...))
	ownKeys := keysOf(entries, func(e Entry) bool { return e.File == OwnFile })
	numbers := numbersIn(name, entries)
	if loader == Systemd {
		entries = lastOfEachKey(entries)
	}
	named := keysOf(entries, func(Entry) bool { return true })
	writes := func(e Entry, key string) bool {
		reaches := e.Key == key || loader != BusyBox && !named[key] && isGlob(e.Key) && globMatches(e.Key, key)
		return reaches && !e.Exclusion
	}
	// systemd leaves out a write that changes nothing, which it tells by the text.
	spreads := func(e Entry) bool {
		return !SameValue(e.Value, switchValue) || over.onEveryWrite && (loader != Systemd || e.writtenValue() != switchValue)
	}

	for _, e := range entries {
		value, taken := asRead(name, e.Value, numbers)
		e.Value = value
		if taken && slices.ContainsFunc(over.Names, func(key string) bool { return writes(e, key) }) {
			if slices.Contains(over.Names, name) || spreads(e) {
				decisive, decided = e, true
				decisive.Value = Copied(name, e.Value)
			}
			switchValue = number(e.Value).String()
		}
		if taken && writes(e, name) || !decided && e.Key == name && ownKeys[name] {
			decisive, decided = e, true
		}
	}
	return decisive, decided
}

// concerning returns the entries that name one of the keys or match it.
func concerning(files []File, keys []string) []Entry {
	var entries []Entry
	for _, f := range files {
		for _, e := range f.Entries {
			matches := func(key string) bool { return globMatches(e.Key, key) }
			if slices.Contains(keys, e.Key) || isGlob(e.Key) && slices.ContainsFunc(keys, matches) {
				entries = append(entries, e)
			}
		}
	}
	return entries
}

func keysOf(entries []Entry, wanted func(Entry) bool) map[string]bool {
	keys := map[string]bool{}
	for _, e := range entries {
		if wanted(e) {
			keys[e.Key] = true
		}
	}
	return keys
}

// lastOfEachKey is systemd's rule: a key is written once, with its last value. A line that only repeats the text of
// the value does not move the key to the end.
func lastOfEachKey(entries []Entry) []Entry {
	position := map[string]int{}
	var slots []*Entry
	for _, e := range entries {
		i, seen := position[e.Key]
		if seen && slots[i].Exclusion == e.Exclusion && slots[i].writtenValue() == e.writtenValue() {
			slots[i] = &e
			continue
		}
		if seen {
			slots[i] = nil
		}
		position[e.Key] = len(slots)
		slots = append(slots, &e)
	}
	var kept []Entry
	for _, e := range slots {
		if e != nil {
			kept = append(kept, *e)
		}
	}
	return kept
}

// writtenValue is the value with its comment.
func (e Entry) writtenValue() string {
	if _, value, found := strings.Cut(e.Text, "="); found {
		return strings.Trim(value, blanks)
	}
	return e.Value
}

// numbersIn returns how many numbers a key holds, or 0 when that is not known. Our own line shows it, because the kernel
// has read that value back.
func numbersIn(name string, entries []Entry) int {
	_, switched := SwitchOver(name)
	if _, _, setting, isOfLink := SplitLinkKey(name); switched || isOfLink && setting != "stable_secret" {
		return 1
	}
	for _, e := range entries {
		if fields := strings.Fields(e.writtenValue()); e.File == OwnFile && e.Key == name && leadingNumbers(fields) == len(fields) {
			return len(fields)
		}
	}
	return 0
}

// asRead returns what the kernel makes of a value, and whether it takes it. It reads the numbers that it needs and
// ignores whatever follows them, but rejects a word such as "true" in their place.
func asRead(name, value string, numbers int) (string, bool) {
	fields := strings.Fields(value)
	switch {
	case name == ReservedPorts:
		return value, strings.Trim(value, "0123456789,-") == ""
	case numbers == 0:
		return value, true
	case leadingNumbers(fields) == 0:
		return value, false
	}
	return strings.Join(fields[:min(numbers, len(fields))], " "), true
}
