package nfnl

import (
	"errors"
	"slices"
)

const gatherAttempts = 8

// Gather is Dump for a ruleset that may never stand still. Each key comes once.
//
// The kernel marks a dump as interrupted when anybody commits anything, so on a busy node a long one is never whole. An
// interrupted dump can pass over an object, but only at the seam of two parts, and only if one before it was deleted at that
// moment. So when no attempt is whole, Gather returns what any of them listed, which may include objects that are gone by now.
func Gather[T any, K comparable](c *Conn, request Message, pick func(Message) (T, bool), key func(T) K) (gathered []T, err error) {
	var picked []T
	for range gatherAttempts {
		picked, err = dumpOnce(c, request, pick, picked)
		if !errors.Is(err, errInterrupted) {
			// Objects that somebody is adding shift the others before their commit marks the dump as interrupted.
			return withoutRepeats(picked, key), err
		}
		gathered = withoutRepeats(append(gathered, picked...), key)
	}
	return gathered, nil
}

func withoutRepeats[T any, K comparable](items []T, key func(T) K) []T {
	seen := make(map[K]bool, len(items))
	return slices.DeleteFunc(items, func(item T) bool {
		again := seen[key(item)]
		seen[key(item)] = true
		return again
	})
}
