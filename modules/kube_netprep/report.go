package main

import (
	"cmp"
	"fmt"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/policy"
)

// result is what the module prints; schemas/result.json defines it.
type result struct {
	ansible.Response
	// Outcome is nil when the host was never looked at.
	*Outcome
}

// Outcome is the part of a result that is about the host.
type Outcome struct {
	*policy.Decision
	Ready    bool          `json:"ready"`
	Actions  []node.Action `json:"actions"`
	Verified bool          `json:"verified"`
	Host     hostSummary   `json:"host"`
}

type hostSummary struct {
	Distribution string    `json:"distribution"`
	Kernel       string    `json:"kernel"`
	InUse        bool      `json:"in_use"`
	PreparedMode node.Mode `json:"prepared_mode"`
}

func failure(msg string, moduleArgs map[string]any) result {
	return result{Response: ansible.Failure(msg, moduleArgs)}
}

func (j *job) report() result {
	d, distro := j.decision, j.facts.System.Distro
	d.ReportKept(j.kept)
	actions := j.done
	if j.request.CheckMode && !d.Blocked() {
		actions = j.plan.Actions
	}
	if actions == nil {
		actions = []node.Action{}
	}
	r := result{
		Response: ansible.Response{Changed: len(actions) > 0 || j.halfDone(), Failed: d.Blocked(), Invocation: ansible.Invocation{ModuleArgs: j.moduleArgs}},
		Outcome: &Outcome{
			Decision: d, Actions: actions, Verified: j.verified,
			Ready: !d.Unready && !j.opts.Resets() && len(j.plan.Actions) == 0,
			Host: hostSummary{
				Distribution: cmp.Or(distro.PrettyName, strings.TrimSpace(distro.ID+" "+distro.VersionID)),
				Kernel:       j.facts.Kernels.Current.Release, InUse: policy.InUse(j.facts), PreparedMode: j.facts.State.Mode,
			},
		},
	}
	var errors []string
	for _, finding := range d.Findings {
		switch finding.Severity {
		case node.Error:
			errors = append(errors, fmt.Sprintf("%s: %s\nFix: %s", finding.Code, finding.Message, finding.Fix))
		case node.Warning:
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s: %s Fix: %s", finding.Code, finding.Message, finding.Fix))
		case node.Info:
		}
	}
	r.Msg = cmp.Or(strings.Join(errors, "\n"), j.summary(len(actions)))
	if j.request.Diff {
		r.Diff = diffOf(actions)
	}
	return r
}

// halfDone reports whether an action failed after it had changed something.
func (j *job) halfDone() bool {
	for _, failure := range j.failures {
		if failure.Partial {
			return true
		}
	}
	return false
}

func (j *job) summary(changes int) string {
	count := fmt.Sprintf("%d changes", changes)
	if changes == 1 {
		count = "1 change"
	}
	purpose := "kube-proxy in " + string(j.decision.Mode) + " mode"
	if j.decision.Mode == node.NoProxy {
		purpose = "a cluster without kube-proxy"
	}
	switch pending := j.request.CheckMode && changes > 0; {
	case j.opts.Resets() && j.decision.Unready:
		return "Not fully reset: an error was waived."
	case j.opts.Resets() && changes == 0:
		return "Nothing to reset."
	case j.opts.Resets() && pending:
		return "A reset would make " + count + "."
	case j.opts.Resets():
		return "Reset with " + count + "."
	case j.decision.Unready:
		return "Not ready for " + purpose + ": see the findings."
	case pending:
		return "Needs " + count + " for " + purpose + "."
	case changes > 0:
		return "Ready for " + purpose + " after " + count + "."
	}
	return "Ready for " + purpose + "."
}

// diffOf shows each drop-in as a file, and the other actions as one list for each kind.
func diffOf(actions []node.Action) []ansible.Diff {
	var diffs []ansible.Diff
	for len(actions) > 0 {
		first := actions[0]
		header := string(first.Kind) + "s"
		if first.Kind == node.KindFile {
			header = first.Name
		}
		var before, after strings.Builder
		for len(actions) > 0 && actions[0].Kind == first.Kind && (first.Kind != node.KindFile || actions[0].Name == first.Name) {
			before.WriteString(diffText(actions[0], actions[0].Before))
			after.WriteString(diffText(actions[0], actions[0].After))
			actions = actions[1:]
		}
		diffs = append(diffs, ansible.Diff{BeforeHeader: header, AfterHeader: header, Before: before.String(), After: after.String()})
	}
	return diffs
}

func diffText(action node.Action, value *string) string {
	switch {
	case value == nil:
		return ""
	case action.Name == node.StateFile:
		return *value + "\n"
	case action.Kind == node.KindFile:
		return *value
	case action.Kind == node.KindSysctl:
		return action.Name + " = " + *value + "\n"
	}
	return action.Name + ": " + *value + "\n"
}
