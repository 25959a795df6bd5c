package run

import (
	"errors"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/advice"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/host/ufw"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/modules/kube_netprep/internal/probe/hostpath"
	"kube_netprep/modules/kube_netprep/internal/probe/kernel"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/result"
	"kube_netprep/modules/kube_netprep/internal/timeline"
)

// observeObstacles looks for what stands in the way of these very needs. It sends no packet.
func observeObstacles(needs *profile.Profile, facts *node.Facts) {
	together(
		func() {
			facts.Listeners = process.Holders(hostfs.Host, advice.ServedPorts(needs, node.TCP), advice.ServedPorts(needs, node.UDP), facts.Kubernetes.Processes)
		},
		func() { facts.Rules = ruleset.Snapshot(facts.Netfilter) },
	)
	for i := range facts.Neighbours.Firewalls {
		if firewall := &facts.Neighbours.Firewalls[i]; firewall.Name == node.UFW {
			// A reload may have begun since its files were read.
			firewall.Reloading = firewall.Reloading || ufw.IsAtWork(hostfs.Host)
		}
	}
	if needs.Mode == node.NFTables && len(facts.Netfilter.Objects) > 0 {
		facts.Netfilter.NewerSets = ruleset.NewerSets()
	}
	facts.HostPath = podpath.Recall(needs, facts)
}

// probe sends the packets that are due. What they show becomes facts, from which the last plan is made.
func (h *host) probe(done result.Run) result.Run {
	p, due := done.Last, done.Last.Due(len(done.Done) > 0)
	facts := *p.Facts
	facts.Record = h.withSurroundings(p, len(done.Done) > 0)
	if due == (plan.Due{}) && slices.Equal(facts.Record.Addresses, p.Facts.Record.Addresses) && slices.Equal(facts.Record.SearchAnswers, p.Facts.Record.SearchAnswers) {
		return done
	}
	record := facts.Record
	if due.Kernel {
		h.Log.Time(timeline.Test, "the kernel, in a throwaway namespace", func() { facts.KernelTest = testKernel(p.KernelTest()) })
	}
	if due.HostPath && facts.KernelTest.Cause == "" {
		h.Log.Time(timeline.Test, "the host path, with two throwaway pods", func() { facts.HostPath = testHostPath(podpath.TestFor(p.Profile, &facts)) })
		if record.HostPathTest = (node.HostPathRecord{}); facts.HostPath.Tested {
			record.HostPathTest = podpath.Record(p.Profile, &facts)
		}
	}
	done.Last = plan.Make(h.Options, &facts)
	if facts.KernelTest.Passed || facts.KernelTest.FailedStep != "" {
		record.KernelTest = done.Last.KernelRecord()
	}
	// A pass that cannot be recorded only means that the next run tests again. A failure must not leave the old pass standing.
	failed := facts.KernelTest.Cause != "" || facts.HostPath.Skipped != "" || len(facts.HostPath.Losses) > 0
	if !state.SameContent(record, p.Facts.Record) && state.Write(record) != nil && failed {
		state.Distrust()
	}
	return done
}

func testKernel(test node.Probe) node.KernelOutcome {
	err := kernel.Run(test)
	if refused, atStep := errors.AsType[*kernel.StepError](err); atStep {
		return node.KernelOutcome{FailedStep: refused.Step, Module: refused.Module, Cause: refused.Err.Error()}
	} else if err != nil {
		return node.KernelOutcome{Cause: err.Error()}
	}
	return node.KernelOutcome{Passed: true}
}

func testHostPath(test podpath.Test) node.HostPath {
	found, err := hostpath.Run(test)
	if err != nil {
		return node.HostPath{Skipped: err.Error()}
	}
	return found
}
