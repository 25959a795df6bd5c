// Package dropin is the format of the two boot files. Their lines are plain enough for BusyBox, and no comment shares a
// line with a setting, since that breaks it.
package dropin

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	header        = "# Written by kube_netprep, which replaces any edit.\n"
	neededByMark  = "# needed by "
	aliasComment  = "# the same setting, under the name that another file uses\n"
	unknownNeeder = "an earlier run"
)

// Sysctl is a line of the sysctl file. With an Alias it is two.
type Sysctl struct {
	Name, Alias, Value string
	NeededBy           []string
}

type writer struct {
	strings.Builder
	neededBy []string
}

func (w *writer) line(text string, neededBy []string) {
	if !slices.Equal(neededBy, w.neededBy) {
		w.WriteString("\n" + neededByMark + strings.Join(neededBy, ", ") + "\n")
		w.neededBy = neededBy
	}
	w.WriteString(text + "\n")
}

// Modules is the content of node.ModulesFile.
func Modules(modules node.OwnedList) string {
	var w writer
	for _, module := range modules {
		w.line(module.Name, module.NeededBy)
	}
	return header + w.String()
}

// Sysctls is the content of node.SysctlFile.
func Sysctls(sysctls []Sysctl) string {
	var w writer
	for _, s := range sysctls {
		w.line(s.Name+" = "+s.Value, s.NeededBy)
		if s.Alias != "" {
			w.WriteString(aliasComment + s.Alias + " = " + s.Value + "\n")
		}
	}
	return header + w.String()
}

// Recover is the record that the two files show, so that losing the state file does not strip a live node. It has no originals.
func Recover(modulesFile, sysctlFile string) node.Record {
	var owned node.OwnedList
	eachLine(modulesFile, func(line string, neededBy []string) {
		if owned.Find(node.KindModule, line) == nil && strings.Trim(strings.ToLower(line), "abcdefghijklmnopqrstuvwxyz0123456789_") == "" {
			owned = append(owned, node.Owned{Kind: node.KindModule, Name: line, NeededBy: neededBy})
		}
	})
	eachLine(sysctlFile, func(line string, neededBy []string) {
		key, value, isSetting := strings.Cut(line, "=")
		name, err := sysctlconf.Canonical(strings.TrimSpace(key))
		if isSetting && err == nil && owned.Sysctl(name) == nil {
			owned = append(owned, node.Owned{Kind: node.KindSysctl, Name: name, Value: strings.Join(strings.Fields(value), " "), NeededBy: neededBy})
		}
	})
	return node.Record{Version: node.RecordVersion, Owned: owned}
}

// eachLine visits the settings of a file that we wrote, but not their aliases.
func eachLine(content string, visit func(line string, neededBy []string)) {
	if !strings.HasPrefix(content, header) {
		return
	}
	neededBy, isAlias := []string{unknownNeeder}, false
	for raw := range strings.Lines(strings.ToValidUTF8(content, "")) {
		line := strings.TrimSpace(raw)
		if consumers, found := strings.CutPrefix(line, neededByMark); found {
			neededBy = strings.Split(consumers, ", ")
		} else if line != "" && line[0] != '#' && line[0] != ';' && !isAlias {
			visit(line, neededBy)
		}
		isAlias = raw == aliasComment
	}
}
