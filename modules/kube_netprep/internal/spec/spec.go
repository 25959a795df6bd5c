// Package spec turns a task's arguments into node.Options: it coerces them as Ansible does, fills in the defaults,
// validates them against schemas/options.json and decodes them.
package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mitchellh/mapstructure"
	"github.com/santhosh-tekuri/jsonschema/v5"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Parse reads the arguments and reports everything that is wrong with them. Even then opts holds each good option,
// the good items of a list, and the default in place of a bad value. moduleArgs is what the result echoes.
func Parse(args map[string]any) (opts node.Options, moduleArgs map[string]any, problems []node.Problem) {
	moduleArgs = map[string]any{}
	maps.Copy(moduleArgs, args)
	if unknown := unsupported(args, options(), ""); unknown != nil {
		problems = append(problems, *unknown)
	}
	typed, validator := map[string]any{}, must(compileFile("options.json"))
	opts.Given, opts.PluginOptions = map[string]bool{}, map[string]any{}
	for _, option := range options() {
		r := reader{option: option, validator: validator.Properties[option.Name]}
		plain, value := r.read(args[option.Name])
		if value != nil {
			opts.Given[option.Name] = true
		}
		if value == nil && option.Default != nil {
			plain, value = option.Default, must(convert(option, option.Default))
		}
		if value != nil && option.OfPlugin {
			opts.PluginOptions[option.Name] = value
		} else if value != nil {
			typed[option.Name] = value
		}
		if r.problems == nil {
			moduleArgs[option.Name] = plain
		}
		problems = append(problems, r.problems...)
	}
	decoder := must(mapstructure.NewDecoder(&mapstructure.DecoderConfig{Result: &opts, ErrorUnused: true}))
	if err := decoder.Decode(typed); err != nil {
		panic(fmt.Errorf("options.json and node.Options disagree: %w", err))
	}
	_, opts.VersionSuffix, _ = strings.Cut(strings.ToLower(fmt.Sprint(moduleArgs["kube_version"])), "+")
	opts.KubePatch = patchOf(fmt.Sprint(moduleArgs["kube_version"]))
	problems = append(problems, reconcile(&opts, problems)...)
	return opts, moduleArgs, problems
}

// Describe words the problems as a result's msg, one to a line.
func Describe(problems []node.Problem) string {
	lines := make([]string, len(problems))
	for i, problem := range problems {
		lines[i] = problem.Message
	}
	return strings.Join(lines, "\n")
}

// reader reads one option and collects its problems. It validates each item of a list apart, so that one run names
// every bad item in Ansible's words.
type reader struct {
	option    *Schema
	validator *jsonschema.Schema
	problems  []node.Problem
}

func (r *reader) fail(format string, args ...any) {
	r.problems = append(r.problems, node.Problem{Option: r.option.Name, Message: fmt.Sprintf(format, args...)})
}

// read returns the argument twice: as plain JSON after coercion, and as node.Options holds it. Both are nil when it is
// unset or of no use.
func (r *reader) read(given any) (plain, typed any) {
	given, err := asJSON(given)
	if err != nil {
		r.fail("argument '%s' is refused: %v", r.option.Name, err)
	}
	if IsUnset(given) {
		return nil, nil
	}
	if plain, err = coerce(r.option, given); err != nil {
		r.fail("argument '%s' is of type %s and we were unable to convert to %s: %v",
			r.option.Name, pythonType(given), r.option.AnsibleType(), err)
		return nil, nil
	}
	items, isList := plain.([]any)
	if !isList {
		return plain, r.accept(r.validator, r.option, plain)
	}
	good := []any{}
	for _, item := range items {
		if value := r.accept(r.validator.Items.(*jsonschema.Schema), r.option.Items, item); value != nil && !slices.Contains(good, value) {
			good = append(good, value)
		}
	}
	if len(good) == 0 && r.problems != nil {
		return nil, nil
	}
	return plain, good
}

// accept validates and converts a value or a list item. It returns nil for a bad one.
func (r *reader) accept(validator *jsonschema.Schema, schema *Schema, value any) any {
	if found := violations(validator.Validate(value)); found != nil {
		for _, violation := range found {
			r.explain(violation, schema, value)
		}
		return nil
	}
	typed, err := convert(schema, value)
	if err != nil {
		r.fail("value of %s %v", r.option.Name, err)
		return nil
	}
	return typed
}

// asJSON gives any Go value the types that a decoded arguments file has.
func asJSON(value any) (any, error) {
	switch value.(type) {
	case nil, bool, string, json.Number:
		return value, nil
	}
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return ansible.DecodeJSON(text)
}
