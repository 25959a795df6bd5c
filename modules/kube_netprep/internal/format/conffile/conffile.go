// Package conffile parses the two common formats of configuration files: shell variables and INI.
package conffile

import (
	"strings"
)

// Variables reads shell assignments, a line each, as in os-release. The last of a name wins.
func Variables(text string) map[string]string {
	variables := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		name, value, found := strings.Cut(strings.TrimSpace(line), "=")
		if found && !strings.HasPrefix(name, "#") {
			variables[strings.TrimSpace(name)] = Unquote(strings.TrimSpace(value))
		}
	}
	return variables
}

// FirstValues reads firewalld.conf as firewalld does. The first value of a name wins, and quotes are part of it.
func FirstValues(text string) map[string]string {
	values := map[string]string{}
	for _, line := range INI(text) {
		if line.Value != "" && !strings.Contains(line.Value, "=") && values[line.Key] == "" {
			values[line.Key] = line.Value
		}
	}
	return values
}

// Unquote removes a shell's quotes, escapes and trailing comment. It keeps the spaces of a value whose quotes were forgotten.
func Unquote(value string) string {
	var plain []byte
	var quote byte
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '\\' && i+1 < len(value) && (quote == 0 || quote == '"' && strings.ContainsRune("\"\\$`", rune(value[i+1]))):
			i++
			plain = append(plain, value[i])
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && c == '#' && (i == 0 || value[i-1] == ' ' || value[i-1] == '\t'):
			return strings.TrimSpace(string(plain))
		default:
			plain = append(plain, c)
		}
	}
	return strings.TrimSpace(string(plain))
}

// Assignment is a line of an INI file.
type Assignment struct {
	Section, Key, Value string
	Line                int
}

// INI reads the files of NetworkManager, in order.
func INI(text string) []Assignment { return assignments(text, false) }

// Unit reads the files of systemd, in which a backslash at the end continues a line.
func Unit(text string) []Assignment { return assignments(text, true) }

func isComment(line string) bool { return strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") }

// endsInBackslash is false for one that is itself escaped.
func endsInBackslash(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func assignments(text string, continues bool) []Assignment {
	var assignments []Assignment
	var section string
	lines := strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n")
	for i := 0; i < len(lines); i++ {
		number, line := i+1, strings.TrimSpace(lines[i])
		for continues && !isComment(line) && endsInBackslash(line) && i+1 < len(lines) {
			// systemd passes over comments between the parts.
			if i++; !isComment(strings.TrimSpace(lines[i])) {
				line = strings.TrimSpace(line[:len(line)-1] + " " + lines[i])
			}
		}
		key, value, isAssignment := strings.Cut(line, "=")
		switch {
		case isComment(line):
		case strings.HasPrefix(line, "["):
			section = strings.Trim(line, "[]")
		case isAssignment:
			assignments = append(assignments, Assignment{section, strings.TrimSpace(key), strings.TrimSpace(value), number})
		}
	}
	return assignments
}

// Switch reads a boolean of systemd or NetworkManager. Both ignore a value that is not one.
func Switch(value string, otherwise bool) bool {
	switch strings.ToLower(value) {
	case "1", "yes", "y", "true", "t", "on":
		return true
	case "0", "no", "n", "false", "f", "off":
		return false
	}
	return otherwise
}
