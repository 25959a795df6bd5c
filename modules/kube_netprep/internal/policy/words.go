package policy

import (
	"fmt"
	"slices"
	"strings"
)

// inWords joins items as a sentence does: "a, b and c".
func inWords[S ~string](items []S, conjunction string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = string(item)
	}
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
	}
	return strings.Join(words, "")
}

// whoNeeds is the clause "calico needs" or "calico and kube-proxy need".
func whoNeeds(consumers []string) string {
	if len(consumers) == 1 {
		return consumers[0] + " needs"
	}
	return inWords(consumers, "and") + " need"
}

// aFew names the first items of a list that may hold thousands.
func aFew[T fmt.Stringer](items []T) string {
	const shown = 5
	var names []string
	for _, item := range items[:min(shown, len(items))] {
		names = append(names, item.String())
	}
	if len(items) > shown {
		names = append(names, fmt.Sprintf("%d more", len(items)-shown))
	}
	return inWords(names, "and")
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// addOnce appends the items that list does not hold yet.
func addOnce[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
