package run

import (
	"errors"
	"fmt"
	"hash/fnv"
	"reflect"

	"kube_netprep/modules/kube_netprep/internal/advice"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/kernel"
	"kube_netprep/modules/kube_netprep/internal/resource/modules"
	"kube_netprep/modules/kube_netprep/internal/result"
	"kube_netprep/modules/kube_netprep/internal/timeline"
)

// probe proves a host that is prepared, with the tests that are due.
func (h *host) probe(done result.Run) result.Run {
	p := done.Last
	if h.Options.Resets() || h.Options.Verify == "never" || p.Facts.Image || p.EtcdOnly || finding.LeaveUnprepared(p.Findings) {
		return done
	}
	record := p.Facts.Record
	var findings []node.Finding
	record.KernelTest, findings, done.Verified = h.testKernel(done)
	done.Findings = append(done.Findings, findings...)
	if len(findings) == 0 {
		record.HostPathTest = h.testHostPath(&done)
	}

	// A pass that cannot be recorded only means that the next run tests again. A failure must not leave the old pass standing.
	if !reflect.DeepEqual(record, p.Facts.Record) && state.Write(record) != nil && (len(findings) > 0 || record.HostPathTest.FailedStep != "") {
		state.Distrust()
	}
	return done
}

// isDue reports whether a real run must test, given the outcome on record and the digest of what it would test.
func (h *host) isDue(done result.Run, last node.TestOutcome, digest string) bool {
	passed := last.Digest == digest && last.FailedStep == "" && len(last.Findings) == 0
	// Where the state file cannot be written, a later failure could not have replaced the pass.
	trusted := done.Last.Facts.Files[node.StateFile].Unwritable == ""
	return h.Options.Verify == "always" || len(done.Done) > 0 || !passed || !trusted
}

// testKernel is the packet test. It returns the outcome to keep on record.
func (h *host) testKernel(done result.Run) (outcome node.TestOutcome, findings []node.Finding, passed bool) {
	p := done.Last
	test, last := p.KernelTest(), p.Facts.Record.KernelTest
	outcome = node.TestOutcome{Digest: digestOf(test, p.Facts.Kernels.Current.Release)}
	if h.Check && last.Digest == outcome.Digest && last.FailedStep != "" {
		return last, []node.Finding{advice.KernelTestFailedEarlier(last.FailedStep)}, false
	}
	if h.Check || !h.isDue(done, last, outcome.Digest) {
		return last, nil, false
	}

	var err error
	h.Log.Time(timeline.Test, "the kernel, in a throwaway namespace", func() { err = kernel.Run(test) })
	switch refused, atStep := errors.AsType[*kernel.StepError](err); {
	case err == nil:
		return outcome, nil, true
	case atStep:
		outcome.FailedStep = refused.Step
		module, _ := modules.Planned{Modules: p.Modules}.Find(refused.Module)
		return outcome, []node.Finding{advice.KernelTestFailed(p.Facts, refused.Step, module, refused.Err)}, false
	}
	return last, []node.Finding{advice.KernelTestSkipped(err)}, false
}

// digestOf stands for plain values, which must hold no pointer.
func digestOf(tested any, kernelRelease string) string {
	sum := fnv.New128a()
	_, _ = fmt.Fprintf(sum, "%+v %s", tested, kernelRelease)
	return fmt.Sprintf("%x", sum.Sum(nil))
}
