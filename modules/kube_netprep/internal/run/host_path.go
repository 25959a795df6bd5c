package run

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/advice"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/modules/kube_netprep/internal/probe/hostpath"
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
		func() {
			var err error
			if facts.NativeRules, err = ruleset.NativeRules(facts.Netfilter); err != nil && facts.Netfilter.Unreadable == "" {
				facts.Netfilter.Unreadable = "cannot list the rules of iptables' tables: " + err.Error()
			}
			if len(facts.Netfilter.BaseChains) == 0 {
				return
			}
			test := podpath.Test(needs, facts)
			facts.HostPath.Closed = hostpath.ClosedFlows(test, facts.Netfilter.BaseChains)
			if podpath.Applies(needs) {
				facts.HostPath.Losses = hostpath.Foresee(test, facts.Netfilter.BaseChains)
			}
		},
	)
}

// testHostPath is the host path test. It plans again with what the packets showed, so that the advice and the firewall's
// planner word it. It returns the outcome to keep on record.
func (h *host) testHostPath(done *result.Run) node.TestOutcome {
	p, last := done.Last, done.Last.Facts.Record.HostPathTest
	if p.InUse || !podpath.Applies(p.Profile) {
		return last
	}
	test := podpath.Test(p.Profile, p.Facts)
	learn := func(path node.HostPath) {
		facts := *p.Facts
		path.Closed = facts.HostPath.Closed
		if !path.Tested {
			path.Losses = facts.HostPath.Losses
		}
		facts.HostPath = path
		done.Last = plan.Make(h.Options, &facts)
	}
	if why := podpath.Obstacle(p.Profile, p.Facts, p.KernelTest().Modules, p.Findings); why != "" {
		if !h.Check {
			learn(node.HostPath{Skipped: why})
		}
		return last
	}

	// The digest has two parts, so that check mode can tell a failure that may be mended from one of other needs.
	needs := digestOf(podpath.Needs(test), p.Facts.Kernels.Current.Release) + "/"
	rules, whole := ruleset.Digest()
	outcome := node.TestOutcome{Digest: needs + digestOf(podpath.Surroundings(test, p.Facts), rules)}
	passed := whole && last.Digest == outcome.Digest && last.FailedStep == ""
	switch {
	case passed && (h.Check || !h.isDue(*done, last, outcome.Digest)):
		learn(node.HostPath{Tested: true})
		return last
	case h.Check:
		switch {
		case !strings.HasPrefix(last.Digest, needs):
		case last.FailedStep == "" && last.Digest != outcome.Digest:
			done.Findings = append(done.Findings, advice.HostPathPassIsStale(p.Findings)...)
		default:
			done.Findings = append(done.Findings, advice.HostPathFailedEarlier(last.Findings, p.Findings, last.Digest != outcome.Digest)...)
		}
		return last
	}

	var path node.HostPath
	var err error
	h.Log.Time(timeline.Test, "the host path, with two throwaway pods", func() { path, err = hostpath.Run(test) })
	if err != nil {
		learn(node.HostPath{Skipped: err.Error()})
		return node.TestOutcome{Digest: outcome.Digest, FailedStep: "set up"}
	}
	learn(path)
	if len(path.Losses) > 0 {
		outcome.FailedStep, outcome.Findings = string(path.Losses[0].Leg), newWarnings(h.Options, p.Facts, done.Last.Facts)
	}
	return outcome
}

// newWarnings are those that only the later facts give. A later run may have other waivers, so they have none applied.
func newWarnings(opts node.Options, earlier, later *node.Facts) []node.Finding {
	opts.IgnoreFindings = nil
	known := plan.Make(opts, earlier).Findings
	return lists.Where(plan.Make(opts, later).Findings, func(f node.Finding) bool { return f.Severity == node.Warning && !slices.Contains(known, f) })
}
