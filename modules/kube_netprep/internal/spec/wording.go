package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// explain words a violation of the schema as Ansible does, since that is what users search for.
func (r *reader) explain(violation *jsonschema.ValidationError, schema *Schema, value any) {
	name := r.option.Name
	fields, _ := value.(map[string]any)
	if field := schema.Properties.Named(path.Base(violation.InstanceLocation)); field != nil {
		name, schema, value = name+"."+field.Name, field, fields[field.Name]
	}
	choices := strings.Join(schema.Enum, ", ")
	switch keyword := path.Base(violation.KeywordLocation); {
	case keyword == "enum" && r.option.Items == schema:
		r.fail("value of %s %s", name, noMatch(schema, value))
	case keyword == "enum":
		r.fail("value of %s must be one of: %s, got: %s%s", name, choices, show(value), didYouMean(show(value), schema.Enum))
	case keyword == "minimum", keyword == "maximum":
		r.fail("value of %s %v", name, mustBe(fmt.Sprintf("from %d to %d", schema.Minimum, schema.Maximum), value))
	case keyword == "pattern":
		r.fail("value of %s %v", name, mustBe(schema.Expected, value))
	case keyword == "additionalProperties":
		r.fail("%s", unsupported(fields, schema.Properties, name+".").Message)
	case keyword == "required":
		missing := slices.DeleteFunc(slices.Clone(schema.Required), func(key string) bool { return fields[key] != nil })
		r.fail("missing required arguments: %s found in %s: %s", strings.Join(missing, ", "), name, show(value))
	case keyword == "type" && schema.Properties != nil:
		r.fail("Elements value for option '%s' is of type %s and we were unable to convert to dict: %s", name, pythonType(value), show(value))
	case keyword == "type":
		r.fail("value of %s %v", name, mustBe("a single value", value))
	default:
		r.fail("value of %s is refused (%s), got: %s", name, violation.Message, show(value))
	}
}

func noMatch(items *Schema, value any) string {
	return fmt.Sprintf("must be one or more of: %s. Got no match for: %s%s", strings.Join(items.Enum, ", "), show(value), didYouMean(show(value), items.Enum))
}

// unsupported reports all the keys that are not among the known ones, or returns nil.
func unsupported(given map[string]any, known Properties, prefix string) *node.Problem {
	supported := slices.Sorted(slices.Values(known.names()))
	var unknown []string
	var hints strings.Builder
	for _, key := range sortedKeys(given) {
		if slices.Contains(supported, key) {
			continue
		}
		unknown = append(unknown, prefix+show(key))
		if near := closest(key, known.names()); near != "" {
			fmt.Fprintf(&hints, " For %s, did you mean %s?", show(key), near)
		}
	}
	if unknown == nil {
		return nil
	}
	names := strings.Join(unknown, ", ")
	return &node.Problem{Option: names, Message: fmt.Sprintf(
		"Unsupported parameters for (kube_netprep) module: %s. Supported parameters include: %s.%s",
		names, strings.Join(supported, ", "), hints.String())}
}

func didYouMean(word string, candidates []string) string {
	if near := closest(word, candidates); near != "" {
		return " (did you mean " + near + "?)"
	}
	return ""
}

// closest returns the candidate that is a few slips away from word, else the first that has word as a part, else "".
func closest(word string, candidates []string) string {
	const longest, shortestPart = 64, 3
	if len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	best, fewest := "", min(len(word)/3, 3)+1
	for _, candidate := range candidates {
		if slips := words.Slips(word, candidate); slips < fewest {
			best, fewest = candidate, slips
		}
	}
	if best != "" || len(word) < shortestPart {
		return best
	}
	for _, candidate := range candidates {
		if strings.Contains(candidate, word) {
			return candidate
		}
	}
	return ""
}

// show makes a value fit for a message: short, on one line, and with invisible characters spelled out.
func show(value any) string {
	const longest = 80
	var text string
	if isContainer(value) {
		text = string(must(json.Marshal(value)))
	} else if text, _ = value.(string); text == "" {
		text = toText(value)
	}
	if short := fmt.Sprintf("%.*s", longest, text); short != text {
		text = short + "..."
	}
	if strings.ContainsFunc(text, func(c rune) bool { return !strconv.IsPrint(c) }) {
		return strconv.Quote(text)
	}
	return text
}

// pythonType is the name that Ansible's messages have for a value's type.
func pythonType(value any) string {
	switch v := value.(type) {
	case bool:
		return "bool"
	case []any:
		return "list"
	case map[string]any:
		return "dict"
	case json.Number:
		if strings.ContainsAny(v.String(), ".eE") {
			return "float"
		}
		return "int"
	}
	return "str"
}

func sortedKeys[V any](mapping map[string]V) []string { return slices.Sorted(maps.Keys(mapping)) }
