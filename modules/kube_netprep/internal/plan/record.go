package plan

import (
	"reflect"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/resource/files"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// recordPlan is the steps that write the state file before and after the other steps.
type recordPlan struct {
	before, after []step.Step
	findings      []node.Finding
	// unwritable says that the record has to change, and cannot.
	unwritable bool
}

func planRecord(needs *profile.Profile, facts *node.Facts, all resource.Plan) recordPlan {
	file := facts.Files[node.StateFile]
	var planned recordPlan
	if needs.Options.Resets() {
		if !file.Exists && !file.Irregular {
			return recordPlan{}
		}
		directories := lists.Map(facts.Record.Owned.Of(node.KindDirectory), func(o node.Owned) string { return o.Name })
		planned.after = []step.Step{step.RemoveRecord{Directories: directories, Before: summary(facts.Record)}}
	} else {
		final := finalRecord(needs, facts.Record, all.Owned)
		if file.Exists && !file.Irregular && reflect.DeepEqual(facts.Record, final) {
			return recordPlan{}
		}
		save := step.SaveRecord{Record: facts.Record, After: summary(final)}
		save.Record.Owned = facts.Record.Owned.With(all.Ahead...)
		if file.Exists {
			save.Before = summary(facts.Record)
		}
		for _, entry := range all.Ahead.Of(node.KindSysctl) {
			if _, exists := facts.Sysctls[entry.Name]; !exists && !facts.Image {
				save.Unseen = append(save.Unseen, entry.Name)
			}
		}
		planned.before = []step.Step{save}
		if !reflect.DeepEqual(save.Record, final) {
			save.Record = final
			planned.after = []step.Step{save}
		}
	}

	switch obstacle, blocked := files.Obstacle(facts, node.StateFile); {
	case facts.RecordError != "":
		// It has a finding of its own. Whoever waives that one has given up the originals.
		return recordPlan{}
	case blocked:
		return recordPlan{findings: []node.Finding{obstacle}, unwritable: !needs.Options.Resets()}
	}
	return planned
}

// finalRecord is that of a finished run.
func finalRecord(needs *profile.Profile, before node.Record, owned node.OwnedList) node.Record {
	final := before
	final.Mode, final.Plugin, final.Dataplane, final.Owned = needs.Mode, needs.Options.Plugin, needs.Options.Dataplane, owned
	final.NodePorts, final.KubeVIPs = needs.Options.NodePorts.String(), needs.KubeVIPs()
	if !needs.Retire {
		final.NodePorts = needs.Options.NodePorts.Union(node.PortsIn(before.NodePorts)).String()
		final.KubeVIPs = lists.Union(before.KubeVIPs, needs.KubeVIPs()...)
	}
	return final
}

// summary stands for the state file's content, part of which is known only once the modules are loaded.
func summary(record node.Record) *string {
	if record.Mode == "" {
		return new("unfinished run")
	}
	return new("mode " + string(record.Mode) + ", plugin " + record.Plugin)
}
