package main

import (
	"errors"
	"fmt"
	"hash/fnv"

	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/host/verify"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// verify runs the packet test when it is due, and keeps the record of its last pass true.
func (j *job) verify() {
	if j.opts.Resets() || j.facts.Image || j.decision.Unready || j.opts.Verify == "never" {
		return
	}
	passed := digest(j.decision.Probe, j.facts.Kernels.Current.Release)
	if j.opts.Verify == "on_change" && len(j.done) == 0 && j.facts.State.Verified == passed {
		return
	}

	err := verify.Run(j.decision.Probe)
	switch refused, atStep := errors.AsType[*verify.StepError](err); {
	case err == nil:
		j.verified = true
	case atStep:
		j.decision.ReportProbeFailure(refused.Step, refused.Module, refused.Err)
		passed = ""
	default:
		j.decision.ReportProbeSkipped(err)
		return
	}
	if record := j.facts.State; record.Verified != passed {
		// A pass that cannot be recorded only means that the next run tests again.
		record.Verified = passed
		_ = state.Write(record)
	}
}

func digest(probe node.Probe, kernelRelease string) string {
	sum := fnv.New128a()
	_, _ = fmt.Fprintf(sum, "%+v %s", probe, kernelRelease)
	return fmt.Sprintf("%x", sum.Sum(nil))
}
