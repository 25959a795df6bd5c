package sysctlconf

import "strings"

// blanks is white space to the loaders. A byte order mark or a no-break space is not, and makes a key a dead one.
const blanks = " \t"

// Entry is a line of a file that assigns a key.
type Entry struct {
	// File is the path that an operator would edit.
	File string
	Line int
	// Key is a canonical name or a pattern. Value is without a comment that the kernel would pass over.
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
	if entry.Key != reservedPorts {
		entry.Value = withoutComment(entry.Value)
	}
	return entry, true
}

// withoutComment cuts "1 # why" to "1". The loaders write all of it, but the kernel stops after the numbers it needs.
func withoutComment(value string) string {
	start := strings.IndexAny(value, "#;")
	if start < 1 || !strings.Contains(blanks, value[start-1:start]) {
		return value
	}
	for field := range strings.FieldsSeq(value[:start]) {
		if number(field) == nil {
			return value
		}
	}
	return strings.TrimRight(value[:start], blanks)
}
