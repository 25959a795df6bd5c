package spec

import (
	"fmt"
	"strings"
)

// Usage lists the options for --help.
func Usage() string {
	var out strings.Builder
	for _, option := range options() {
		fmt.Fprintf(&out, "  %s (%s", option.Name, option.AnsibleType())
		if option.Default != nil {
			fmt.Fprintf(&out, ", default %v", option.Default)
		} else if option.Unset != "" {
			fmt.Fprintf(&out, ", default: %s", option.Unset)
		}
		out.WriteString(")\n")
		writeWrapped(&out, option.Description)
		if choices := option.Choices(); choices != nil {
			writeWrapped(&out, "Choices: "+strings.Join(choices, ", "))
		}
	}
	return strings.ReplaceAll(out.String(), "`", "")
}

func writeWrapped(out *strings.Builder, text string) {
	for _, line := range Wrap(text, 74) {
		out.WriteString("      " + line + "\n")
	}
}

// Wrap breaks text at spaces into lines of at most width bytes, where its words allow.
func Wrap(text string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
