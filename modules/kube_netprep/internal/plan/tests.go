package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/modules/kube_netprep/internal/resource/modules"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Due says which tests a run must send packets for.
type Due struct{ Kernel, HostPath bool }

// Due is for the plan of a host that has converged. changed says that this run changed something on the way.
func (p *Plan) Due(changed bool) Due {
	if p.Facts.Inert || p.whyNoTest() != "" {
		return Due{}
	}
	// Where the state file cannot be written, a later failure could not have replaced a pass.
	always := p.Options.Verify == "always" || changed || p.Facts.Files[node.StateFile].Unwritable != ""
	path := p.Facts.HostPath
	return Due{
		Kernel:   always || p.Facts.Record.KernelTest != p.KernelRecord(),
		HostPath: podpath.IsWanted(p.Profile) && p.hostPathObstacle() == "" && (always || !path.Tested || len(path.Losses) > 0 && p.speaksOfLosses()),
	}
}

// KernelTest describes the packet test that proves these needs.
func (p *Plan) KernelTest() node.Probe {
	test := node.Probe{Datapath: p.Mode, IPv4: p.Options.IPv4, IPv6: p.Options.IPv6, Legacy: p.Supply.LegacyIPTables(), Scheduler: p.Options.Scheduler}
	test.HostIPv6 = p.Facts.Network.IPv6Off == nil
	for _, module := range p.Modules {
		if module.Usable {
			test.Modules = append(test.Modules, module.Name)
		}
	}
	slices.Sort(test.Modules)
	return test
}

// KernelRecord is what to keep of the packet test. Until it has run, that is a pass.
func (p *Plan) KernelRecord() node.KernelTestRecord {
	return node.KernelTestRecord{Digest: node.Digest(p.KernelTest(), p.Facts.Kernels.Current.Release), FailedStep: p.Facts.KernelTest.FailedStep}
}

func (p *Plan) whyNoTest() string {
	switch {
	case p.Options.Resets() || p.EtcdOnly:
		return "the host is not prepared for pods"
	case p.Options.Verify == "never":
		return "verify is never"
	case p.Facts.Image:
		return "an image has no running kernel"
	case finding.LeaveUnprepared(p.Findings):
		return "an error keeps the host from being prepared"
	}
	return ""
}

func (p *Plan) hostPathObstacle() string {
	return podpath.Obstacle(p.Profile, p.Facts, p.KernelTest().Modules, p.Findings)
}

// speaksOfLosses is false when every loss is one that the plugin's own rules will end.
func (p *Plan) speaksOfLosses() bool {
	return slices.ContainsFunc(p.Findings, func(f node.Finding) bool {
		return f.Code == finding.FirewallBlocks || f.Code == finding.HostPathFailed || f.Code == finding.PodRouteCaptured
	})
}

// reportTests adds a check for each of the two tests, and the findings about those that failed or could not run.
func (p *Plan) reportTests() {
	if p.Options.Resets() || p.EtcdOnly {
		return
	}
	why := p.whyNoTest()
	kernel, findings := p.kernelCheck(why)
	p.Checks = append(p.Checks, kernel)
	if podpath.Applies(p.Profile) && !p.InUse {
		if len(findings) > 0 {
			why = "the packet test did not pass"
		}
		path, more := p.hostPathCheck(why)
		p.Checks, findings = append(p.Checks, path), append(findings, more...)
	}
	p.Findings = append(p.Findings, finding.Judge(findings, p.Options.IgnoreFindings)...)
}

func (p *Plan) whyNotYet() string {
	if p.Facts.Inert {
		return "check mode sends no packet"
	}
	return "the host has not settled"
}

func (p *Plan) kernelCheck(whyNot string) (node.Check, []node.Finding) {
	check := func(outcome node.CheckOutcome, reason string, findings ...node.Finding) (node.Check, []node.Finding) {
		return node.Check{Name: "packets/kernel", Outcome: outcome, Reason: reason, Topic: "the kernel"}, findings
	}
	now, last := p.Facts.KernelTest, p.Facts.Record.KernelTest
	switch {
	case now.Passed:
		return check(node.Passed, "a connection worked in a throwaway namespace")
	case now.FailedStep != "":
		return check(node.Failed, "the kernel refused the step "+strconv.Quote(now.FailedStep), p.kernelFailure(now))
	case now.Cause != "":
		return check(node.Untested, now.Cause, finding.New(finding.VerifySkipped, "network namespace", "the packet test did not run: "+now.Cause+".",
			"run as root with CAP_SYS_ADMIN and CAP_NET_ADMIN, or set verify: never."))
	case whyNot != "" || last.Digest != p.KernelRecord().Digest:
		return check(node.Untested, cmp.Or(whyNot, p.whyNotYet()))
	case last.FailedStep == "":
		return check(node.Passed, "an earlier run tested this kernel for the same needs")
	case !p.Facts.Inert:
		return check(node.Untested, p.whyNotYet())
	}
	// That is only a warning, since check mode cannot see whether the cause was mended.
	failure := fmt.Sprintf("the last packet test failed at the step %q", last.FailedStep)
	return check(node.Failed, failure, finding.New(finding.VerifyFailed, last.FailedStep, failure+", and check mode does not test.",
		"run without check mode, to test again and see the cause.").As(node.Warning).Blocking())
}

func (p *Plan) kernelFailure(failure node.KernelOutcome) node.Finding {
	message := fmt.Sprintf("the packet test failed at the step %q: %s.", failure.FailedStep, failure.Cause)
	fix := "look for the cause with dmesg | tail, and boot a kernel with full netfilter support."
	if module, planned := (modules.Planned{Modules: p.Modules}).Find(failure.Module); planned {
		message += fmt.Sprintf(" That step uses %s (%s), which %s.", module.Name, module.State, words.WhoNeeds(module.NeededBy))
		fix = "reinstall the modules of kernel " + p.Facts.Kernels.Current.Release + ", or boot a kernel with a working " + module.Name + "."
		if p.Facts.System.Container != "" {
			fix = "on the outer host run: " + words.Command("modprobe", module.Name)
		}
	}
	return finding.New(finding.VerifyFailed, failure.FailedStep, message, fix)
}

func (p *Plan) hostPathCheck(whyNot string) (node.Check, []node.Finding) {
	check := func(outcome node.CheckOutcome, reason string, findings ...node.Finding) (node.Check, []node.Finding) {
		return node.Check{Name: "packets/host-path", Outcome: outcome, Reason: reason, Topic: "pod traffic through this host"}, findings
	}
	path := p.Facts.HostPath
	switch obstacle := cmp.Or(path.Skipped, p.hostPathObstacle()); {
	case whyNot != "":
		return check(node.Untested, whyNot)
	case path.Stale && p.Facts.Inert:
		const changed = "the host's firewall rules or routes have changed since the last test, and check mode does not test"
		if len(path.Losses) == 0 && p.speaksOfLosses() {
			// Today's findings say more than that an old pass is stale.
			return check(node.Untested, changed)
		}
		return check(node.Untested, changed, finding.New(finding.HostPathUntested, "host path test", changed+".", "run without check mode, to test again."))
	case path.Tested && len(path.Losses) == 0:
		return check(node.Passed, "two throwaway pods connected through this host's firewall and routes")
	case path.Tested && p.speaksOfLosses():
		return check(node.Failed, "a connection of two throwaway pods failed")
	case path.Tested:
		return check(node.Untested, "a rule took test packets that real pods may not meet, so the rules were read instead")
	case obstacle != "" && !p.Facts.Inert && len(p.Steps) == 0:
		return check(node.Untested, obstacle, finding.New(finding.HostPathUntested, "host path test",
			"pod traffic was not sent through this host's firewall and routes: "+obstacle+".", "see docs/host-path-test.md for what the test needs."))
	}
	return check(node.Untested, p.whyNotYet())
}
