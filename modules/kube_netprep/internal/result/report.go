package result

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/advice"
	"kube_netprep/modules/kube_netprep/internal/engine"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/firewall"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/resource/modules"
	"kube_netprep/modules/kube_netprep/internal/resource/packages"
	"kube_netprep/modules/kube_netprep/internal/resource/sysctls"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Run is everything that a result is made from.
type Run struct {
	*engine.Run
	Check bool
	// Findings are those that came after the last plan. No waiver has been applied to them.
	Findings []node.Finding
}

// Of returns the result of a run, without its invocation and trace.
func Of(run Run, withDiff bool) Result {
	p := run.Last
	outcome := describe(p)
	outcome.Findings = slices.Concat(p.Findings, finding.Judge(run.Findings, p.Options.IgnoreFindings), run.Lasting)
	outcome.Checks, outcome.Untested = p.Checks, Untested(p.Checks)
	outcome.Verified = p.Facts.KernelTest.Passed
	outcome.Ready = !finding.Block(outcome.Findings) && !p.Options.Resets() && len(p.Steps) == 0
	outcome.RebootRequired = slices.ContainsFunc(outcome.Findings, func(f node.Finding) bool { return f.Blocks && f.EndsWithReboot })
	switch {
	case run.Check && !p.Refused():
		outcome.Actions = p.Actions()
	case run.Done != nil:
		outcome.Actions = run.Done
	}

	r := Result{Outcome: outcome}
	// A package manager that failed may still have left something, such as a dependency.
	halfDone := slices.ContainsFunc(slices.Collect(maps.Values(run.Attempts.Failures)), func(f node.Failure) bool { return f.Partial })
	r.Changed = len(outcome.Actions) > 0 || halfDone
	r.Failed = finding.Fail(outcome.Findings) || p.Options.RequireReady && finding.Block(outcome.Findings)
	r.Msg = message(run, outcome)
	for _, f := range outcome.Findings {
		if f.Severity == node.Warning {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s: %s Fix: %s", f.Code, f.Message, f.Fix))
		}
	}
	if withDiff {
		r.Diff = diffOf(outcome.Actions)
	}
	return r
}

// describe fills in what the host needs.
func describe(p *plan.Plan) *Outcome {
	distro := p.Facts.System.Distro
	outcome := &Outcome{
		Judged: Judged{p.Options.KubeVersion.String(), p.Installer.Name, p.Plugin.Name, p.Plugin.Dataplane, p.Assumed},
		Mode:   p.Mode, Reason: p.Reason, Modes: map[node.Mode]ModeStatus{},
		IPVSRequired: len(p.UsersOf("ipvsadm")) > 0, IPVSUsers: p.IPVSUsers(),
		Modules: lists.Map(p.Modules, func(m modules.Module) Need { return Need{m.Name, string(m.State), m.NeededBy} }),
		Packages: lists.Map(p.Packages, func(needed packages.Package) Need {
			return Need{needed.Name, map[bool]string{true: "present", false: "absent"}[needed.Present], needed.NeededBy}
		}),
		Sysctls:       lists.Map(p.Sysctls, func(s sysctls.Sysctl) Sysctl { return Sysctl{s.Name, s.Value, s.NeededBy} }),
		AdmittedNodes: lists.Map(firewall.AdmittedNodes(p.Facts.Neighbours.Firewalls), node.NetworkText),
		NodeAddresses: p.Options.NodeAddresses, TunnelAddresses: p.TunnelAddresses, Actions: []node.Action{},
		IgnorePreflight: ignoredPreflight(p), ProxyConfig: proxyConfig(p), InstallerConfig: installerConfig(p), KubeadmConfig: kubeadmConfig(p),
		Host: Host{
			Distribution: cmp.Or(distro.PrettyName, strings.TrimSpace(distro.ID+" "+distro.VersionID)),
			Kernel:       p.Facts.Kernels.Current.Release, InUse: p.InUse, PreparedMode: p.Facts.Record.Mode,
		},
	}
	if !p.Options.Resets() {
		outcome.Flows, outcome.Tunnels = p.Flows, p.Tunnels
	}
	for mode, status := range p.Modes {
		outcome.Modes[mode] = ModeStatus{status.Viable, status.Running, status.Reason}
	}
	return outcome
}

// message is one line, unless the task fails. Then it has each cause with its fix. It ends with what was not tested.
func message(run Run, outcome *Outcome) string {
	withFixes := func(chosen func(node.Finding) bool) []string {
		return lists.Map(lists.Where(outcome.Findings, chosen), func(f node.Finding) string {
			return fmt.Sprintf("%s: %s\nFix: %s", f.Code, f.Message, f.Fix)
		})
	}
	lines := withFixes(func(f node.Finding) bool { return f.Severity == node.Error })
	if len(lines) == 0 {
		lines = []string{summary(run, outcome)}
		if run.Last.Options.RequireReady {
			lines = append(lines, withFixes(func(f node.Finding) bool { return f.Blocks })...)
		}
	}
	if len(lines) == 1 && !finding.Fail(outcome.Findings) {
		return strings.TrimSpace(lines[0] + " " + outcome.Untested)
	}
	return strings.TrimSpace(strings.Join(append(lines, outcome.Untested), "\n"))
}

// Untested says in a few words what the checks left out. It is empty when they left out nothing.
func Untested(checks []node.Check) string {
	var topics, sentences []string
	for _, check := range checks {
		switch {
		case check.Outcome != node.Untested:
		case check.Topic == advice.DoctorsTopic:
			sentences = []string{"Pods and Services were not tested: run the doctor."}
		default:
			topics = lists.Union(topics, cmp.Or(check.Topic, check.Name))
		}
	}
	if len(topics) > 0 {
		sentences = slices.Insert(sentences, 0, "Not tested: "+words.And(topics)+".")
	}
	return strings.Join(sentences, " ")
}

func summary(run Run, outcome *Outcome) string {
	p, changes := run.Last, len(outcome.Actions)
	count := fmt.Sprintf("%d changes", changes)
	if changes == 1 {
		count = "1 change"
	}
	purpose := "kube-proxy in " + string(p.Mode) + " mode"
	if p.EtcdOnly {
		purpose = "etcd"
	} else if p.Mode == node.NoProxy {
		purpose = "a cluster without kube-proxy"
	}
	var blocking []node.Code
	for _, f := range outcome.Findings {
		if f.Blocks {
			blocking = lists.Union(blocking, f.Code)
		}
	}
	switch pending, resets := run.Check && changes > 0, p.Options.Resets(); {
	case resets && len(blocking) > 0:
		return "Not fully reset: an error was waived."
	case resets && changes == 0:
		return "Nothing to reset."
	case resets && pending:
		return "A reset would make " + count + "."
	case resets:
		return "Reset with " + count + "."
	case len(blocking) > 0:
		return "Not ready for " + purpose + ": see " + words.And(blocking) + "."
	case pending:
		return "Needs " + count + " for " + purpose + "."
	case changes > 0:
		return "Ready for " + purpose + " after " + count + "."
	}
	return "Ready for " + purpose + "."
}
