package sysctlconf

import (
	"slices"
	"strings"
)

// blanks is white space to the loaders. A byte order mark or a no-break space is not, and makes a key a dead one.
const blanks = " \t"

// Entry is a line of a file that assigns a key.
type Entry struct {
	// File is the path that an operator would edit.
	File string
	Line int
	// Key is a canonical name or a pattern. Value is without the trailing words that the kernel would pass over.
	Key, Value string
	// Text is the line as it is written.
	Text string
	// Exclusion marks "-key" without a value, which assigns nothing and keeps patterns off the key.
	Exclusion bool
}

// Parse returns the entries of a file. It passes over comments and broken lines, as the loaders do.
func Parse(file, content string) []Entry {
	var entries []Entry
	line := 0
	for text := range strings.SplitSeq(content, "\n") {
		line++
		// systemd also ends a line at these two.
		for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == 0 }) {
			if entry, ok := parseLine(strings.Trim(part, blanks)); ok {
				entry.File, entry.Line = file, line
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func parseLine(text string) (Entry, bool) {
	if text == "" || text[0] == '#' || text[0] == ';' {
		return Entry{}, false
	}
	key, value, assigns := strings.Cut(text, "=")
	key, dashed := strings.CutPrefix(key, "-")
	if key = strings.Trim(key, blanks); key == "" || !assigns && !dashed {
		return Entry{}, false
	}
	entry := Entry{Key: normalize(key), Value: strings.Trim(value, blanks), Text: text, Exclusion: !assigns}
	if entry.Key != ReservedPorts {
		entry.Value = withoutTrailingWords(entry.Value)
	}
	return entry, true
}

// withoutTrailingWords cuts "1 // why" to "1". The loaders write all of it, but the kernel stops after the numbers it needs.
func withoutTrailingWords(value string) string {
	fields := strings.Fields(value)
	if count := leadingNumbers(fields); count > 0 && count < len(fields) {
		return strings.Join(fields[:count], " ")
	}
	return value
}

func leadingNumbers(fields []string) int {
	if i := slices.IndexFunc(fields, func(field string) bool { return number(field) == nil }); i >= 0 {
		return i
	}
	return len(fields)
}
