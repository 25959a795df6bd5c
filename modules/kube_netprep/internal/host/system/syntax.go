package system

import (
	"strings"
)

// parseVariables reads shell assignments, a line each, as in os-release. The last of a name wins.
func parseVariables(text string) map[string]string {
	variables := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		name, value, found := strings.Cut(strings.TrimSpace(line), "=")
		if found && !strings.HasPrefix(name, "#") {
			variables[strings.TrimSpace(name)] = unquote(strings.TrimSpace(value))
		}
	}
	return variables
}

// unquote removes a shell's quotes, escapes and trailing comment. It keeps the spaces of a value whose quotes were forgotten.
func unquote(value string) string {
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

// assignment is a line of an INI file.
type assignment struct{ section, key, value string }

// parseINI reads the files of systemd and NetworkManager, in order.
func parseINI(text string) []assignment {
	var assignments []assignment
	var section string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		key, value, isAssignment := strings.Cut(line, "=")
		switch {
		case strings.HasPrefix(line, "#"), strings.HasPrefix(line, ";"):
		case strings.HasPrefix(line, "["):
			section = strings.Trim(line, "[]")
		case isAssignment:
			assignments = append(assignments, assignment{section, strings.TrimSpace(key), strings.TrimSpace(value)})
		}
	}
	return assignments
}

// parseSwitch reads a boolean of systemd or NetworkManager. Both ignore a value that is not one.
func parseSwitch(value string, otherwise bool) bool {
	switch strings.ToLower(value) {
	case "1", "yes", "y", "true", "t", "on":
		return true
	case "0", "no", "n", "false", "f", "off":
		return false
	}
	return otherwise
}
