package state

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/spec"
)

// Encode is the content of the state file.
func Encode(record node.Record) (string, error) {
	content, err := json.MarshalIndent(record, "", "  ")
	return string(content) + "\n", err
}

// SameContent reports whether two records would be stored alike.
func SameContent(a, b node.Record) bool {
	first, _ := Encode(a)
	second, _ := Encode(b)
	return first == second
}

// Decode reads a state file of any released format, and returns it in today's. The file keeps its format until a run
// has something to record.
func Decode(content []byte) (node.Record, error) {
	var format struct{ Version int }
	var record node.Record
	err := json.Unmarshal(content, &format)
	switch {
	case err != nil:
	case format.Version > node.RecordVersion:
		return record, fmt.Errorf("it has the newer format %d, and this release reads up to %d", format.Version, node.RecordVersion)
	case format.Version == 1:
		var old formatOne
		err = decodeAs("state-1.json", content, &old)
		record = old.migrated()
	case format.Version == 2:
		var old formatTwo
		err = decodeAs("state-2.json", content, &old)
		record = old.migrated()
	default:
		err = decodeAs("state.json", content, &record)
	}
	if err = cmp.Or(err, checkNames(record.Owned)); err != nil {
		return node.Record{}, fmt.Errorf("it is damaged (%w)", err)
	}
	// This puts the entries in today's order, and leaves each one once.
	record.Owned = node.OwnedList(nil).With(record.Owned...)
	return record, nil
}

func decodeAs(schema string, content []byte, record any) error {
	if err := spec.Validate(schema, content); err != nil {
		return err
	}
	return json.Unmarshal(content, record)
}

// checkNames makes sure that a damaged record leads a reset to touch nothing but what could be ours.
func checkNames(owned node.OwnedList) error {
	for _, entry := range owned {
		var fits bool
		switch entry.Kind {
		case node.KindSysctl:
			name, err := sysctlconf.Canonical(entry.Name)
			fits = err == nil && name == entry.Name
		case node.KindModule:
			fits = strings.Trim(strings.ToLower(entry.Name), "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
		case node.KindFile:
			fits = slices.Contains(node.OwnFiles, entry.Name)
		case node.KindDirectory:
			fits = slices.ContainsFunc(node.OwnFiles, func(file string) bool { return filepath.Dir(file) == entry.Name })
		default:
			fits = true
		}
		if !fits {
			return fmt.Errorf("%q is not the name of a %s of ours", entry.Name, entry.Kind)
		}
	}
	return nil
}

// formatOne is what release 0.1.0 wrote. It had a list for each kind, and did not list the boot files.
type formatOne struct {
	node.Record
	Modules  node.OwnedList        `json:"modules"`
	Sysctls  node.OwnedList        `json:"sysctls"`
	Folders  []string              `json:"folders"`
	LastTest node.KernelTestRecord `json:"last_test"`
}

func (f formatOne) migrated() node.Record {
	record := f.Record
	record.Version, record.KernelTest = node.RecordVersion, f.LastTest
	add := func(kind node.Kind, entries ...node.Owned) {
		for _, entry := range entries {
			entry.Kind = kind
			record.Owned = append(record.Owned, entry)
		}
	}
	add(node.KindModule, f.Modules...)
	add(node.KindSysctl, f.Sysctls...)
	for _, folder := range f.Folders {
		add(node.KindDirectory, node.Owned{Name: folder})
	}
	add(node.KindFile, node.Owned{Name: node.ModulesFile}, node.Owned{Name: node.SysctlFile})
	return record
}

// formatTwo is what release 0.2.0 wrote. It kept the findings of a failed host path test, and not what the test saw.
type formatTwo struct {
	node.Record
	HostPath struct {
		FailedStep string         `json:"failed_step"`
		Findings   []node.Finding `json:"findings"`
	} `json:"host_path_test"`
}

// migrated keeps a failure that only packets can show, so that check mode goes on reporting it. A rule that took the
// packets is found again by reading. A pass goes, since that test sent no UDP.
func (f formatTwo) migrated() node.Record {
	record := f.Record
	record.Version = node.RecordVersion
	leg, known := formatTwoLegs[f.HostPath.FailedStep]
	if known && slices.ContainsFunc(f.HostPath.Findings, func(f node.Finding) bool { return f.Blocks && f.Code != finding.FirewallBlocks }) {
		record.HostPathTest.Losses = []node.Loss{{Leg: leg, Protocol: node.TCP}}
	}
	return record
}

var formatTwoLegs = map[string]node.Leg{
	"from one pod to another": node.PodToPod, "from a pod to the node": node.PodToNode, "from the node to a pod": node.NodeToPod,
}
