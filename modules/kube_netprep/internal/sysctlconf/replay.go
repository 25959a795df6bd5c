package sysctlconf

import (
	"slices"
	"strings"
)

const (
	reservedPorts   = "net.ipv4.ip_local_reserved_ports"
	acceptRedirects = "net.ipv4.conf.all.accept_redirects"
	forwardingOff   = "0"
)

// The names of each stack's forwarding switch. Turning it overwrites the forwarding of default and of every interface.
var (
	ipv4Switch = []string{"net.ipv4.ip_forward", "net.ipv4.conf.all.forwarding"}
	ipv6Switch = []string{"net.ipv6.conf.all.forwarding"}
)

// switchOver returns the names of the forwarding switch that sets name too, or nil.
func switchOver(name string) []string {
	switch {
	case name == ipv4Switch[0] || name == acceptRedirects || globMatches("net.ipv4.conf.*.forwarding", name):
		return ipv4Switch
	case globMatches("net.ipv6.conf.*.forwarding", name):
		return ipv6Switch
	}
	return nil
}

// replay follows a loader's writes and returns the last that sets name. switchValue is where forwarding stands before.
func replay(loader Loader, files []File, name, switchValue string) (decisive Entry, decided bool) {
	switchNames := switchOver(name)
	entries := concerning(files, append([]string{name}, switchNames...))
	ownKeys := keysOf(entries, func(e Entry) bool { return e.File == OwnFile })
	if loader == Systemd {
		entries = lastOfEachKey(entries)
	}
	named := keysOf(entries, func(Entry) bool { return true })
	writes := func(e Entry, key string) bool {
		reaches := e.Key == key || loader != BusyBox && !named[key] && isGlob(e.Key) && globMatches(e.Key, key)
		return reaches && !e.Exclusion && !refused(key, e.Value)
	}
	// The kernel spreads IPv6 forwarding on every write, but systemd leaves out a write that changes nothing.
	spreadsAlways := slices.Equal(switchNames, ipv6Switch) && loader != Systemd

	for _, e := range entries {
		if slices.ContainsFunc(switchNames, func(key string) bool { return writes(e, key) }) {
			if spreadsAlways || slices.Contains(switchNames, name) || !SameValue(e.Value, switchValue) {
				decisive, decided = sideEffect(e, name), true
			}
			switchValue = e.Value
		}
		if writes(e, name) || !decided && e.Key == name && ownKeys[name] {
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

// sideEffect returns a line that turns a forwarding switch with the value that name gets from it.
func sideEffect(e Entry, name string) Entry {
	if name == acceptRedirects {
		redirects := "0"
		if SameValue(e.Value, forwardingOff) {
			redirects = "1"
		}
		e.Value = redirects
	}
	return e
}

// refused reports whether the kernel is known to reject a value, such as "yes" for forwarding.
func refused(name, value string) bool {
	if name == reservedPorts {
		return strings.Trim(value, "0123456789,-") != ""
	}
	return switchOver(name) != nil && number(value) == nil
}
