// Package lists holds the few operations on slices that the standard library lacks. None changes its arguments.
package lists

import (
	"slices"
	"strings"
)

// Union is first, followed by those of the items that it does not hold yet.
func Union[T comparable](first []T, items ...T) []T {
	all := slices.Clip(first)
	for _, item := range items {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// Where returns the items that pass a test.
func Where[T any](items []T, test func(T) bool) []T {
	var passed []T
	for _, item := range items {
		if test(item) {
			passed = append(passed, item)
		}
	}
	return passed
}

// Map returns what convert makes of each item.
func Map[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Find returns the first item that passes a test.
func Find[T any](items []T, test func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(items, test); i >= 0 {
		return items[i], true
	}
	return item, false
}

// GroupBy splits items by a key, in the order in which the keys first appear.
func GroupBy[T any, K comparable](items []T, keyOf func(T) K) [][]T {
	var groups [][]T
	places := map[K]int{}
	for _, item := range items {
		place, seen := places[keyOf(item)]
		if !seen {
			place, groups = len(groups), append(groups, nil)
			places[keyOf(item)] = place
		}
		groups[place] = append(groups[place], item)
	}
	return groups
}

// HasAnyPrefix reports whether text begins with one of the prefixes.
func HasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
