package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// settingsOf tells one {name, value} from a mapping of names to values: no sysctl is called name or value.
func settingsOf(mapping map[string]any) []any {
	_, hasName := mapping["name"]
	_, hasValue := mapping["value"]
	if !hasName && !hasValue {
		var settings []any
		for _, name := range sortedKeys(mapping) {
			if !IsUnset(mapping[name]) {
				settings = append(settings, settingsOf(map[string]any{"name": name, "value": mapping[name]})...)
			}
		}
		return settings
	}
	setting := maps.Clone(mapping)
	for key, clean := range map[string]func(any) string{"name": toText, "value": toSysctlValue} {
		if IsUnset(setting[key]) {
			delete(setting, key)
		} else if !isContainer(setting[key]) {
			setting[key] = clean(setting[key])
		}
	}
	return []any{setting}
}

func toSysctlValue(value any) string {
	if _, isNumber := value.(json.Number); isNumber {
		if whole, err := toInt(value); err == nil {
			return whole.String()
		}
	}
	// Templating can turn a boolean into text. "on" and "off" stay, since kernel.printk_devkmsg takes them.
	text := toText(value)
	switch strings.ToLower(text) {
	case "true", "yes":
		return "1"
	case "false", "no":
		return "0"
	}
	return strings.Join(strings.FieldsFunc(text, func(c rune) bool { return c == ' ' || c == '\t' }), " ")
}

func parseSetting(fields map[string]any) (node.Setting, error) {
	given, value := toText(fields["name"]), toText(fields["value"])
	name, err := sysctlconf.Canonical(given)
	if err != nil {
		return node.Setting{}, fmt.Errorf("has a bad name: %.200s", err.Error())
	}
	if name == sysctlconf.ReservedPorts {
		ports, err := node.ParsePorts(value)
		if err != nil || len(ports) == 0 {
			return node.Setting{}, mustBe("ports such as 8080,9000-9100 for "+name, value)
		}
		value = ports.String()
	}
	return node.Setting{Name: name, Value: value}, nil
}

// mergeSettings leaves each sysctl once. Reserved ports add up; any other key must have one value.
func mergeSettings(settings []node.Setting) (merged []node.Setting, problems []node.Problem) {
	for _, setting := range settings {
		i := slices.IndexFunc(merged, func(earlier node.Setting) bool { return earlier.Name == setting.Name })
		switch {
		case i < 0:
			merged = append(merged, setting)
		case setting.Name == sysctlconf.ReservedPorts:
			merged[i].Value = must(node.ParsePorts(merged[i].Value + "," + setting.Value)).String()
		case !sysctlconf.SameValue(merged[i].Value, setting.Value):
			problems = append(problems, node.Problem{Option: "additional_sysctl", Message: fmt.Sprintf(
				"additional_sysctl sets %s twice, to %s and to %s", show(setting.Name), show(merged[i].Value), show(setting.Value))})
		}
	}
	return merged, problems
}
