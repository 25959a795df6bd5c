// Package engine is the loop that converges a host: look and plan, take the steps, and look again. It knows nothing of
// any resource, touches no machine itself, and always ends.
package engine

import (
	"fmt"
	"maps"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/step"
	"kube_netprep/modules/kube_netprep/internal/timeline"
)

// Outcome is what became of one step. With nothing set, the step had no effect, and the next look says whether it is still wanted.
type Outcome struct {
	Changed bool
	Failure *node.Failure
	// Installed marks a package that is now there. The run looks again at once, because a package brings more than a plan can know.
	Installed bool
}

// Applier carries out the steps of one resource.
type Applier struct {
	// Apply returns an outcome for each step.
	Apply func(steps []step.Step) []Outcome
	// Batches says that it takes consecutive steps in one call. Otherwise it gets them one by one.
	Batches bool
}

// Engine runs against whatever its functions stand for.
type Engine struct {
	// Look observes the host and plans, knowing what this run has tried so far.
	Look     func(node.Attempts) *plan.Plan
	Appliers map[step.Resource]Applier
	Log      *timeline.Log
}

// Run is the course of one run.
type Run struct {
	// Last is the plan of the latest look. It has steps only if they were refused, or did not hold.
	Last *plan.Plan
	// Done are the changes that were made, in order.
	Done     []node.Action
	Attempts node.Attempts
	// Lasting are the findings of all plans that the last look can no longer show.
	Lasting []node.Finding
	// Unsettled says that steps were taken and are needed again.
	Unsettled bool
}

const (
	// toleratedSurprises is how often a finished plan may be followed by another: a live host moves on while we work.
	toleratedSurprises = 1
	// spareRounds allows for steps that the first plan could not foresee.
	spareRounds = 8
)

// Check looks once, and changes nothing.
func (e Engine) Check() *Run {
	run := &Run{}
	e.look(run)
	return run
}

// Converge takes steps until none is left, an error refuses them, or they do not hold. It returns an error for a step
// that no applier knows, before it takes any step of that plan.
func (e Engine) Converge() (*Run, error) {
	run := e.Check()
	// A round that ends early has learned that a step fails, and a step has at most two values to try.
	rounds, surprises := 2*len(run.Last.Steps)+spareRounds, 0
	for ; !run.Last.Refused() && len(run.Last.Steps) > 0; rounds-- {
		if run.Unsettled = surprises > toleratedSurprises || rounds == 0; run.Unsettled {
			break
		}
		if unknown, found := lists.Find(run.Last.Steps, func(s step.Step) bool { return e.Appliers[s.Resource()].Apply == nil }); found {
			return run, fmt.Errorf("no applier takes the %s step for %s", unknown.Resource(), unknown.Action().Name)
		}
		if learned := e.apply(run); !learned {
			surprises++
		}
		e.look(run)
	}
	return run, nil
}

func (e Engine) look(run *Run) {
	// The last look's lists may be large, and are of no more use.
	run.Last = nil
	run.Last = e.Look(node.Attempts{Failures: maps.Clone(run.Attempts.Failures), Installed: slices.Clone(run.Attempts.Installed)})
	run.Lasting = lists.Union(run.Lasting, run.Last.Lasting...)
}

// apply takes the steps of the last plan, and reports whether it learned something that the plan did not know.
// A preparation stops there, so that the next plan can refuse or go around it. A reset takes all the steps that it can.
func (e Engine) apply(run *Run) (learned bool) {
	resets := run.Last.Options.Resets()
	for steps := run.Last.Steps; len(steps) > 0 && (resets || !learned); {
		applier, size := e.Appliers[steps[0].Resource()], 1
		for applier.Batches && size < len(steps) && steps[size].Resource() == steps[0].Resource() {
			size++
		}
		batch := steps[:size]
		steps = steps[size:]
		// The record outlives a reset that left something, for the next one to finish by.
		if learned && batch[0].Resource() == step.Record {
			continue
		}
		if slices.ContainsFunc(batch, run.hasFailed) {
			// No planner should ask again. What follows may depend on the step, so the round ends.
			return learned
		}
		learned = e.take(run, applier, batch) || learned
	}
	return learned
}

func (e Engine) take(run *Run, applier Applier, batch []step.Step) (learned bool) {
	subject := fmt.Sprintf("%s (%d)", batch[0].Resource(), len(batch))
	if len(batch) == 1 {
		subject = batch[0].Action().Name
	}
	var outcomes []Outcome
	e.Log.Time(timeline.Change, subject, func() { outcomes = applier.Apply(batch) })
	run.Done = slices.Grow(run.Done, len(batch))
	for i, outcome := range outcomes {
		learned = run.note(batch[i], outcome) || learned
	}
	return learned
}

// note reports whether the outcome is news to the planners.
func (r *Run) note(s step.Step, outcome Outcome) bool {
	action := s.Action()
	// The record may be written several times. To the operator that is one change.
	if outcome.Changed && (s.Resource() != step.Record || !slices.ContainsFunc(r.Done, func(a node.Action) bool { return a.Name == action.Name })) {
		r.Done = append(r.Done, action)
	}
	if outcome.Installed {
		r.Attempts.Installed = append(r.Attempts.Installed, action.Name)
	}
	if outcome.Failure != nil {
		target, failure := node.Target{Kind: action.Kind, Name: action.Name}, *outcome.Failure
		failure.Refused = append(slices.Clip(r.Attempts.Failures[target].Refused), valueOf(action))
		if r.Attempts.Failures == nil {
			r.Attempts.Failures = node.Failures{}
		}
		r.Attempts.Failures[target] = failure
	}
	return outcome.Installed || outcome.Failure != nil
}

func (r *Run) hasFailed(s step.Step) bool {
	if len(r.Attempts.Failures) == 0 {
		return false
	}
	action := s.Action()
	failure, _ := r.Attempts.Failures.Of(action.Kind, action.Name)
	return slices.Contains(failure.Refused, valueOf(action))
}

func valueOf(action node.Action) string {
	if action.After == nil {
		return ""
	}
	return *action.After
}
