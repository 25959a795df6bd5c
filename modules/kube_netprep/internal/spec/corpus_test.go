package spec

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// verdict is what Ansible's own validator made of one input.
type verdict struct {
	Type, Elements string
	Choices        []any
	Input, Value   any
	OK             bool
}

// applies reports whether one of our options has this type and could hold the input.
func (v verdict) applies() bool {
	switch {
	case IsUnset(v.Input):
		return false
	case v.Type == "str" && v.Choices != nil:
		return v.Choices[0] == "auto" // No choice of ours spells a boolean.
	case v.Type == "list":
		return v.Elements == "" || v.Elements == "str"
	}
	return slices.Contains([]string{"bool", "int", "str", "dict"}, v.Type)
}

func (v verdict) ours() (any, error) {
	switch v.Type {
	case "bool":
		return coerce(&Schema{Type: "boolean"}, v.Input)
	case "int":
		return coerce(&Schema{Type: "integer"}, v.Input)
	case "list":
		return coerce(&Schema{Type: "array", Items: &Schema{}}, v.Input)
	case "dict":
		return toMapping(v.Input)
	}
	return coerce(&Schema{Type: "string"}, v.Input)
}

// expected is Ansible's value, with text trimmed and empty items dropped.
func (v verdict) expected() any {
	switch value := v.Value.(type) {
	case string:
		return strings.TrimSpace(value)
	case bool:
		if v.Type == "int" { // A Python boolean is an int.
			return map[bool]json.Number{true: "1", false: "0"}[value]
		}
	case []any:
		items := []any{}
		for _, item := range value {
			if text := strings.TrimSpace(strings.Trim(string(must(json.Marshal(item))), `"`)); text != "" {
				items = append(items, text)
			}
		}
		return items
	}
	return v.Value
}

// mangled reports whether Ansible turned a list or a mapping into text with brackets, which no option of ours allows.
func (v verdict) mangled() bool {
	text, _ := v.Value.(string)
	if items, _ := v.Value.([]any); len(items) > 0 {
		text, _ = items[0].(string)
	}
	return strings.ContainsAny(text, "[{")
}

func TestCoercionAgreesWithTheCorpusOfAnsiblesVerdicts(t *testing.T) {
	content, err := os.ReadFile("../../../../../shared/data/coercion.jsonl")
	if errors.Is(err, os.ErrNotExist) {
		t.Skip("the corpus is not beside this checkout")
	}
	require.NoError(t, err)
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	compared := 0
	for decoder.More() {
		var v verdict
		require.NoError(t, decoder.Decode(&v))
		if !v.applies() || v.mangled() {
			continue
		}
		got, err := v.ours()
		if v.OK {
			compared++
			require.NoError(t, err, "%+v", v)
			assert.Equal(t, v.expected(), got, "%+v", v)
		} else if v.Choices == nil && v.Type != "dict" {
			compared++
			assert.Error(t, err, "%+v", v)
		}
	}
	assert.Greater(t, compared, 100)
}
