package main

import (
	"slices"
	"time"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/policy"
	"kube_netprep/modules/kube_netprep/internal/spec"
)

// job is one run of the module.
type job struct {
	request    ansible.Request
	opts       node.Options
	moduleArgs map[string]any

	// facts, decision and plan are those of the latest look at the host.
	facts    *node.Facts
	decision *policy.Decision
	plan     plan.Plan

	touched  bool
	done     []node.Action
	verified bool
	// failures and installed are what apply has learned, in this many lessons.
	failures  node.Failures
	installed []string
	lessons   int
	// kept outlives the plan that knew of it, since the records go with that plan.
	kept []policy.Kept
}

const (
	// lockMargin is how long another run may take beyond its package manager's timeout.
	lockMargin = 10 * time.Minute
	// toleratedSurprises is how often a finished plan may be followed by another: a live host moves on while we work.
	toleratedSurprises = 1
)

func (j *job) run(argumentsFile string) result {
	var err error
	if j.request, err = ansible.ReadRequest(argumentsFile); err != nil {
		return failure(err.Error(), nil)
	}
	var problems []node.Problem
	j.opts, j.moduleArgs, problems = spec.Parse(j.request.Args)
	if problems = append(problems, policy.Contradictions(j.opts)...); len(problems) > 0 {
		return failure(spec.Describe(problems), j.moduleArgs)
	}
	unlock, err := state.Lock(j.request.CheckMode, j.packageTimeout()+lockMargin)
	if err != nil {
		return failure(err.Error(), j.moduleArgs)
	}
	defer unlock()

	j.look()
	if !j.request.CheckMode {
		j.converge()
	}
	j.verify()
	return j.report()
}

// converge follows every change with a fresh look. What apply learns, such as a package that is gone, goes into the next decision.
func (j *job) converge() {
	stateBefore := j.facts.Files[node.StateFile]
	rounds := 2*len(j.plan.Actions) + 8
	for surprises := 0; !j.decision.Blocked() && len(j.plan.Actions) > 0; rounds-- {
		learned := j.apply()
		j.look()
		if learned && rounds > 0 || len(j.plan.Actions) == 0 {
			continue
		}
		if surprises++; surprises > toleratedSurprises {
			j.decision.ReportUnsettled(j.plan.Actions)
			break
		}
	}
	// Recording a change that then failed, and taking the record back, changed nothing.
	if j.facts.Files[node.StateFile] == stateBefore {
		j.done = slices.DeleteFunc(j.done, writesState)
	}
}

func (j *job) look() {
	// The last look's lists may be large, and are of no more use.
	var mode node.Mode
	var reason string
	if j.decision != nil {
		mode, reason = j.decision.Mode, j.decision.Reason
	}
	j.facts, j.decision, j.plan = nil, nil, plan.Plan{}

	j.facts = observe(j.opts)
	j.facts.Failures, j.facts.Installed = j.failures, j.installed
	j.decision = policy.Decide(j.opts, j.facts)
	if j.decision.Mode == mode {
		j.decision.Reason = reason
	}
	j.plan = plan.Make(j.decision, j.facts)
	j.plan.Actions = j.decision.Vet(j.plan.Actions)
	j.kept = append(j.kept, j.plan.Kept...)
}

func (j *job) packageTimeout() time.Duration {
	return time.Duration(j.opts.PackageTimeout) * time.Second
}
