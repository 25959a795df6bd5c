package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"kube_netprep/modules/kube_netprep/internal/ansible"
)

// expandList reads text in square brackets as a list, and leaves any other value as it is.
func expandList(value any) (any, error) {
	text, _ := value.(string)
	if text = strings.TrimSpace(text); !strings.HasPrefix(text, "[") {
		return value, nil
	}
	list, err := parseLiteral(text)
	if err != nil {
		return nil, fmt.Errorf("unable to evaluate string as list (%w); write a,b or ['a', 'b']", err)
	}
	return list, nil
}

// toMapping reads what Ansible takes for a dict: a mapping, its JSON or Python text, or key=value pairs.
func toMapping(value any) (map[string]any, error) {
	if text, isText := value.(string); isText {
		if text = strings.TrimSpace(text); !strings.HasPrefix(text, "{") {
			return parsePairs(text)
		}
		var err error
		if value, err = parseLiteral(text); err != nil {
			return nil, fmt.Errorf("unable to evaluate string as dictionary (%w)", err)
		}
	}
	mapping, isMapping := value.(map[string]any)
	if !isMapping {
		return nil, fmt.Errorf("%s cannot be converted to a dict", show(value))
	}
	return mapping, nil
}

// parseLiteral reads JSON, or the text that Python prints for the same value.
func parseLiteral(text string) (any, error) {
	constants := strings.NewReplacer("True", "true", "False", "false", "None", "null")
	var converted strings.Builder
	for text != "" {
		start := strings.IndexAny(text, `'"`)
		if start < 0 {
			start = len(text)
		}
		converted.WriteString(constants.Replace(text[:start]))
		text = convertString(text[start:], &converted)
	}
	value, err := ansible.DecodeJSON([]byte(converted.String()))
	if syntax := (*json.SyntaxError)(nil); errors.As(err, &syntax) {
		return nil, errors.New("it is neither JSON nor Python")
	}
	return value, err
}

// convertString writes the quoted string that starts text as JSON, and returns the rest.
func convertString(text string, out *strings.Builder) string {
	if text == "" {
		return ""
	}
	out.WriteByte('"')
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == text[0]:
			out.WriteByte('"')
			return text[i+1:]
		case c == '"':
			out.WriteString(`\"`)
		case c == '\\' && i+1 < len(text):
			if i++; text[i] != '\'' {
				out.WriteByte('\\')
			}
			out.WriteByte(text[i])
		default:
			out.WriteByte(c)
		}
	}
	return ""
}

// parsePairs reads key=value pairs that commas or white space separate, with quotes and backslashes as in a shell.
// A single pair may also be written like a line of sysctl.conf.
func parsePairs(text string) (map[string]any, error) {
	pairs := map[string]any{}
	for _, field := range splitFields(text) {
		key, value, isPair := strings.Cut(field, "=")
		if !isPair || key == "" {
			return parseLine(text)
		}
		if earlier, repeated := pairs[key]; repeated && earlier != value {
			return nil, fmt.Errorf("%s is given twice", show(key))
		}
		if pairs[key] = value; len(pairs) > ansible.MaxItems {
			return nil, errTooManyItems
		}
	}
	return pairs, nil
}

func parseLine(text string) (map[string]any, error) {
	key, value, _ := strings.Cut(text, "=")
	if strings.Count(text, "=") != 1 || strings.ContainsAny(text, `'"\`) {
		return nil, fmt.Errorf("dictionary requested, could not parse JSON or key=value: %s", show(text))
	}
	return map[string]any{strings.TrimSpace(key): strings.TrimSpace(value)}, nil
}

func splitFields(text string) []string {
	var (
		fields  []string
		field   []rune
		quote   rune
		escaped bool
	)
	end := func() {
		if len(field) > 0 {
			fields, field = append(fields, string(field)), nil
		}
	}
	for _, c := range text {
		switch {
		case escaped:
			field, escaped = append(field, c), false
		case c == '\\':
			escaped = true
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == ',' || unicode.IsSpace(c)):
			end()
		default:
			field = append(field, c)
		}
	}
	end()
	return fields
}
