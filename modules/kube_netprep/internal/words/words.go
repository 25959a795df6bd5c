// Package words holds the phrases and the quoting that findings share.
package words

import (
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// And joins items as a sentence does: "a, b and c".
func And[S ~string](items []S) string { return Join(items, "and") }

// Or joins items as a sentence does: "a, b or c".
func Or[S ~string](items []S) string { return Join(items, "or") }

// Join puts commas between the items, and the conjunction before the last.
func Join[S ~string](items []S, conjunction string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	if last := len(texts) - 1; last > 0 {
		return strings.Join(texts[:last], ", ") + " " + conjunction + " " + texts[last]
	}
	return strings.Join(texts, "")
}

// WhoNeeds is the clause "kube-proxy needs" or "kubeadm and kube-proxy need".
func WhoNeeds(components []string) string {
	if len(components) == 1 {
		return components[0] + " needs"
	}
	return And(components) + " need"
}

// AFew names the first items of a list that may hold thousands.
func AFew[T fmt.Stringer](items []T) string {
	const shown = 5
	var names []string
	for _, item := range items[:min(shown, len(items))] {
		names = append(names, item.String())
	}
	if len(items) > shown {
		names = append(names, fmt.Sprintf("%d more", len(items)-shown))
	}
	return And(names)
}

// Command is a shell command that can be pasted. Every word stays text, whatever a host or a user put into it.
func Command(argv ...string) string { return shellescape.QuoteCommand(argv) }

// CommentOut is the command that puts a # before a line of a file. The other lines keep their numbers.
func CommentOut(file string, line int) string {
	return Command("sed", "-i", "--follow-symlinks", fmt.Sprintf("%ds/^/# /", line), file)
}

// Script puts one command on each line. The rest is skipped when one fails, and it still works where a display joins the lines.
func Script(commands ...string) string { return strings.Join(commands, " &&\n  ") }
