package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"kube_netprep/modules/kube_netprep/internal/ansible"
)

// omitted starts the text that ansible-core before 2.19 leaves in a list for "{{ omit }}".
const omitted = "__omit_place_holder__"

var errTooManyItems = fmt.Errorf("it has more than %d items", ansible.MaxItems)

// IsUnset reports whether an argument counts as not given.
func IsUnset(value any) bool {
	text, isText := value.(string)
	text = strings.TrimSpace(text)
	return value == nil || isText && (text == "" || strings.HasPrefix(text, omitted))
}

// coerce gives a JSON value the type of its schema, as Ansible's own validator would.
func coerce(schema *Schema, value any) (any, error) {
	switch schema.Type {
	case "boolean":
		return toBool(value, schema.Words)
	case "integer":
		return toInt(value)
	case "array":
		if schema.Items.Format == flowFormat {
			return toMappings(value, flowsOf)
		}
		if schema.Items.Type == "object" {
			return toMappings(value, settingsOf)
		}
		return toList(value, schema.Items.Enum)
	}
	if isContainer(value) {
		return nil, fmt.Errorf("%s is not a single value", show(value))
	}
	return toChoice(toText(value), schema.Enum), nil
}

func isContainer(value any) bool {
	switch value.(type) {
	case []any, map[string]any:
		return true
	}
	return false
}

// toText is Python's str of a single value, trimmed.
func toText(value any) string {
	switch value {
	case true:
		return "True"
	case false:
		return "False"
	}
	return strings.TrimSpace(fmt.Sprint(value))
}

// toChoice mends the letter case.
func toChoice(text string, choices []string) string {
	for _, choice := range choices {
		if strings.EqualFold(text, choice) {
			return choice
		}
	}
	return text
}

func toBool(value any, words map[string]bool) (bool, error) {
	if result, ok := ansible.Bool(value); ok {
		return result, nil
	}
	if result, ok := words[strings.ToLower(toText(value))]; ok {
		return result, nil
	}
	valid := append([]string{"true", "false", "yes", "no", "on", "off", "1", "0"}, sortedKeys(words)...)
	return false, fmt.Errorf("The value '%s' is not a valid boolean. Valid booleans include: %s%s", //nolint:staticcheck // Ansible's wording.
		show(value), strings.Join(valid, ", "), didYouMean(show(value), valid))
}

// decimal is a number as Python reads one, with an exponent small enough to expand.
var decimal = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[-+]?\d(_?\d){0,63}(\.\d{0,64})?([eE][-+]?\d\d?)?$`)
})

func toInt(value any) (json.Number, error) {
	switch value {
	case true:
		return "1", nil
	case false:
		return "0", nil
	}
	text := toText(value)
	if number, err := strconv.ParseInt(text, 10, 64); err == nil {
		return json.Number(strconv.FormatInt(number, 10)), nil
	}
	if decimal().MatchString(text) {
		if number, ok := new(big.Rat).SetString(strings.ReplaceAll(text, "_", "")); ok && number.IsInt() {
			return json.Number(number.Num().String()), nil
		}
	}
	return "", fmt.Errorf("'%s' cannot be converted to an int", show(value))
}

// toList reads a list of words. No valid word holds a comma or a bracket, so it goes further than Ansible: it also
// splits items, flattens lists, and reads a list that arrives as text, such as the [] of an ad-hoc command.
func toList(value any, choices []string) ([]any, error) {
	words := []any{}
	var add func(value any) error
	add = func(value any) error {
		switch v := value.(type) {
		case nil:
		case map[string]any:
			return errors.New("it must be a list of plain values, not a mapping")
		case []any:
			for _, item := range v {
				if err := add(item); err != nil {
					return err
				}
			}
		default:
			for word := range strings.SplitSeq(toText(v), ",") {
				if IsUnset(word) {
					continue
				}
				if len(words) == ansible.MaxItems {
					return errTooManyItems
				}
				words = append(words, toChoice(toText(word), choices))
			}
		}
		return nil
	}
	value, err := expandList(value)
	if err == nil {
		err = add(value)
	}
	return words, err
}

// toMappings reads a list of mappings in every form that people write it. itemsOf cleans each, and may make several of one.
func toMappings(value any, itemsOf func(map[string]any) []any) ([]any, error) {
	value, err := expandList(value)
	if err != nil {
		return nil, err
	}
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	mappings := []any{}
	for _, item := range items {
		if IsUnset(item) {
			continue
		}
		mapping, err := toMapping(item)
		switch {
		case err == nil:
			mappings = append(mappings, itemsOf(mapping)...)
		case isList:
			// Validation reports it, beside whatever is wrong with the other items.
			mappings = append(mappings, item)
		default:
			return nil, err
		}
		if len(mappings) > ansible.MaxItems {
			return nil, errTooManyItems
		}
	}
	return mappings, nil
}
