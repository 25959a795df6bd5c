package main

import (
	"reflect"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/host/kmod"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/packages"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/host/sysctl"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// apply takes the plan's actions in order. It reports whether it learned something that the plan did not know: a failure,
// or that packages came, with whatever they brought. A preparation stops there; a reset takes all the steps that it can.
func (j *job) apply() (learned bool) {
	j.touched = true
	known := j.lessons
	recorded := false
	for actions := j.plan.Actions; len(actions) > 0; {
		batch := nextBatch(actions)
		actions = actions[len(batch):]
		switch first := batch[0]; {
		case first.Kind == node.KindPackage:
			j.install(batch)
		case first.Kind == node.KindModule:
			j.load(batch)
		case first.Kind == node.KindSysctl:
			j.settle(first, sysctl.Write(first.Name, *first.After))
		case first.Object != nil:
			j.remove(batch)
		case !writesState(first):
			j.settle(first, failureOf(replaceFile(first)))
		case first.After != nil:
			j.plan.RecordOriginals(sysctl.Observe(j.plan.UnseenKeys()))
			j.settle(first, failureOf(state.Write(j.plan.Intent)))
			recorded = true
		case !learned:
			// The state outlives a reset that left something, for the next one to finish by.
			j.settle(first, failureOf(state.Remove(j.facts.State)))
		}
		if learned = j.lessons > known; learned && !j.opts.Resets() {
			return true
		}
	}
	if recorded && !reflect.DeepEqual(j.plan.Intent, j.plan.Final) {
		if failure := failureOf(state.Write(j.plan.Final)); failure != nil {
			j.settle(node.Action{Kind: node.KindFile, Name: node.StateFile}, failure)
			return true
		}
	}
	return learned
}

// nextBatch is the leading actions that one call can take: all packages, all modules, all objects, or one of any other.
func nextBatch(actions []node.Action) []node.Action {
	first := actions[0]
	if first.Kind == node.KindSysctl || first.Kind == node.KindFile {
		return actions[:1]
	}
	end := slices.IndexFunc(actions, func(a node.Action) bool { return a.Kind != first.Kind && (a.Object == nil || first.Object == nil) })
	if end < 0 {
		return actions
	}
	return actions[:end]
}

// settle notes an action as done, or as failed.
func (j *job) settle(action node.Action, failure *node.Failure) {
	if failure != nil && failure.Vanished {
		return
	}
	if failure != nil {
		if j.failures == nil {
			j.failures = node.Failures{}
		}
		target := node.Target{Kind: action.Kind, Name: action.Name}
		if action.Kind == node.KindSysctl {
			failure.Refused = slices.Concat(j.failures[target].Refused, []string{*action.After})
		}
		j.failures[target] = *failure
		j.lessons++
		return
	}
	// A later round may write the state again; to the operator that is one change.
	if !writesState(action) || !slices.ContainsFunc(j.done, writesState) {
		j.done = append(j.done, action)
	}
}

func writesState(action node.Action) bool { return action.Name == node.StateFile }

func failureOf(err error) *node.Failure {
	if err == nil {
		return nil
	}
	return &node.Failure{Reason: err.Error()}
}

func namesOf(actions []node.Action) []string {
	names := make([]string, len(actions))
	for i, action := range actions {
		names[i] = action.Name
	}
	return names
}

func (j *job) install(batch []node.Action) {
	installed, failed := packages.Install(j.facts.Packages.Manager, namesOf(batch), j.packageTimeout())
	abandoned := false
	for _, failure := range failed {
		abandoned = abandoned || failure.Unavailable
	}
	for _, action := range batch {
		if failure, didFail := failed[action.Name]; didFail {
			j.settle(action, &failure)
			continue
		}
		if slices.Contains(installed, action.Name) {
			j.settle(action, nil)
		} else if abandoned {
			// One name that is not on offer stops the whole transaction; the next decision says whether the rest is still wanted.
			continue
		}
		j.installed = append(j.installed, action.Name)
		j.lessons++
	}
}

func (j *job) load(batch []node.Action) {
	failed := kmod.Load(namesOf(batch))
	for _, action := range batch {
		if failure, didFail := failed[action.Name]; didFail {
			j.settle(action, &failure)
		} else {
			j.settle(action, nil)
		}
	}
}

func (j *job) remove(batch []node.Action) {
	objects := make([]node.Object, len(batch))
	for i, action := range batch {
		objects[i] = *action.Object
	}
	left := netfilter.Remove(objects)
	j.done = slices.Grow(j.done, len(batch))
	for _, action := range batch {
		j.settle(action, failureOf(left[*action.Object]))
	}
}

func replaceFile(action node.Action) error {
	if action.After == nil {
		return state.RemoveFile(action.Name)
	}
	return state.WriteFile(action.Name, *action.After)
}
