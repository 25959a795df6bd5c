package main

import (
	"errors"
	"fmt"
	"hash/fnv"

	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/kernel"
)

// verify runs the packet test when it is due, and keeps the record of its outcome true.
func (j *job) verify() {
	if j.opts.Resets() || j.facts.Image || j.decision.Unready || j.opts.Verify == "never" {
		return
	}
	last, outcome := j.facts.State.LastTest, node.PacketTest{Digest: digest(j.decision.Probe, j.facts.Kernels.Current.Release)}
	if j.request.CheckMode {
		if last.Digest == outcome.Digest && last.FailedStep != "" {
			j.decision.ReportEarlierProbeFailure(last.FailedStep)
		}
		return
	}
	// Where the state file cannot be written, a later failure could not have replaced the pass.
	if j.opts.Verify == "on_change" && len(j.done) == 0 && last == outcome && j.facts.Files[node.StateFile].Unwritable == "" {
		return
	}

	err := kernel.Run(j.decision.Probe)
	switch refused, atStep := errors.AsType[*kernel.StepError](err); {
	case err == nil:
		j.verified = true
	case atStep:
		j.decision.ReportProbeFailure(refused.Step, refused.Module, refused.Err)
		outcome.FailedStep = refused.Step
	default:
		j.decision.ReportProbeSkipped(err)
		return
	}
	if record := j.facts.State; last != outcome {
		// A pass that cannot be recorded only means that the next run tests again.
		record.LastTest = outcome
		if state.Write(record) != nil && outcome.FailedStep != "" {
			state.Distrust()
		}
	}
}

func digest(probe node.Probe, kernelRelease string) string {
	sum := fnv.New128a()
	_, _ = fmt.Fprintf(sum, "%+v %s", probe, kernelRelease)
	return fmt.Sprintf("%x", sum.Sum(nil))
}
