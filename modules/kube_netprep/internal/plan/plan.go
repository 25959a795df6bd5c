// Package plan turns a decision into the actions that converge or reset a host. It touches no machine.
package plan

import (
	"path"
	"reflect"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/dropin"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/policy"
)

// Plan is an inert list of changes.
type Plan struct {
	// Actions are in the order in which they must be taken.
	Actions []node.Action
	// Intent is what the state file's action writes, ahead of the changes that it makes undoable. Final replaces it after them.
	Intent, Final node.State
	// Kept lists the keys that are let go without going back.
	Kept []policy.Kept
}

// Make plans what the decision asks for.
func Make(d *policy.Decision, facts *node.Facts) Plan {
	sysctls := planSysctls(d, facts)
	if d.Options.Resets() {
		return Plan{
			// Objects go first and the state last, so that a reset that is cut off can resume.
			Actions: slices.Concat(removals(d.Remove), sysctls.actions, fileRemovals(facts)),
			Kept:    sysctls.kept,
		}
	}

	p := Plan{Intent: facts.State, Final: finalState(d, facts), Kept: sysctls.kept}
	p.Intent.Sysctls, p.Intent.Folders = sysctls.intent, p.Final.Folders
	p.Final.Sysctls = sysctls.final

	for _, pkg := range d.Packages {
		if pkg.Install {
			p.Actions = append(p.Actions, node.Action{Kind: node.KindPackage, Name: pkg.Name, Before: new("absent"), After: new("present")})
		}
	}
	for _, module := range d.Modules {
		if module.Load {
			p.Actions = append(p.Actions, node.Action{Kind: node.KindModule, Name: module.Name, Before: new("unloaded"), After: new("loaded")})
		}
	}
	// Live values precede the boot files, so that one that the kernel rejects is never persisted.
	p.Actions = slices.Concat(p.Actions, stateChange(facts, p.Final), sysctls.actions,
		fileChange(facts, node.ModulesFile, dropin.Modules(p.Final.Modules)),
		fileChange(facts, node.SysctlFile, dropin.Sysctls(sysctls.lines)),
		removals(d.Remove))
	return p
}

// finalState is the record of a finished run, without its sysctls.
func finalState(d *policy.Decision, facts *node.Facts) node.State {
	before := facts.State
	state := node.State{
		Version: node.StateVersion, Mode: d.Mode, Plugin: d.Options.Plugin, LastTest: before.LastTest, Folders: before.Folders,
	}
	nodePorts := d.Options.NodePorts
	if !d.Retire {
		nodePorts = nodePorts.Union(policy.PortsIn(before.NodePorts))
		state.KubeVIPs, state.Modules = before.KubeVIPs, slices.Clone(before.Modules)
	}
	state.NodePorts = nodePorts.String()
	state.KubeVIPs = union(state.KubeVIPs, policy.KubeVIPOf(d.Options))

	for _, module := range d.Modules {
		i := slices.IndexFunc(state.Modules, func(m node.RecordedModule) bool { return m.Name == module.Name })
		switch {
		case i >= 0:
			state.Modules[i].NeededBy = union(state.Modules[i].NeededBy, module.NeededBy)
		case module.Persist:
			state.Modules = append(state.Modules, node.RecordedModule{Name: module.Name, NeededBy: module.NeededBy})
		}
	}
	for _, file := range []string{node.ModulesFile, node.SysctlFile} {
		if facts.Files[file].FolderMissing {
			state.Folders = union(state.Folders, []string{path.Dir(file)})
		}
	}
	return state
}

// union keeps the order of first, and changes neither list.
func union[T comparable](first, second []T) []T {
	all := slices.Clip(first)
	for _, item := range second {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

func stateChange(facts *node.Facts, final node.State) []node.Action {
	file := facts.Files[node.StateFile]
	if file.Exists && !file.Irregular && reflect.DeepEqual(facts.State, final) {
		return nil
	}
	action := node.Action{Kind: node.KindFile, Name: node.StateFile, After: summary(final)}
	if file.Exists {
		action.Before = summary(facts.State)
	}
	return []node.Action{action}
}

// summary stands for the state file's content, part of which is known only once the modules are loaded.
func summary(state node.State) *string {
	if state.Mode == "" {
		return new("unfinished run")
	}
	return new("mode " + string(state.Mode) + ", plugin " + state.Plugin)
}

func fileChange(facts *node.Facts, name, content string) []node.Action {
	file := facts.Files[name]
	if file.Exists && !file.Irregular && file.Content == content {
		return nil
	}
	action := node.Action{Kind: node.KindFile, Name: name, After: &content}
	if file.Exists {
		action.Before = &file.Content
	}
	return []node.Action{action}
}

func fileRemovals(facts *node.Facts) []node.Action {
	var actions []node.Action
	for _, name := range []string{node.ModulesFile, node.SysctlFile, node.StateFile} {
		file := facts.Files[name]
		before := &file.Content
		if name == node.StateFile {
			before = summary(facts.State)
		}
		if file.Exists || file.Irregular {
			actions = append(actions, node.Action{Kind: node.KindFile, Name: name, Before: before})
		}
	}
	return actions
}

func removals(objects []*node.Object) []node.Action {
	present := new("present")
	actions := make([]node.Action, len(objects))
	for i, object := range objects {
		actions[i] = node.Action{Kind: object.Kind, Name: object.String(), Before: present, Object: object}
	}
	return actions
}

// UnseenKeys lists the sysctls that did not exist when the plan was made.
func (p Plan) UnseenKeys() []string {
	var names []string
	for _, action := range p.Actions {
		if action.Kind == node.KindSysctl && action.Before == nil {
			names = append(names, action.Name)
		}
	}
	return names
}

// RecordOriginals completes the states with the values that the UnseenKeys have once their modules are loaded.
func (p Plan) RecordOriginals(seen map[string]node.LiveSysctl) {
	for name, live := range seen {
		for _, state := range []node.State{p.Intent, p.Final} {
			if record := state.Sysctl(name); record != nil && record.Original == nil {
				record.Original = &live.Value
			}
		}
	}
}
