// Package plan puts the planners and the advice together into the plan for one look at a host. It touches no machine.
package plan

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/advice"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/firewall"
	"kube_netprep/modules/kube_netprep/internal/format/dropin"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/resource/files"
	"kube_netprep/modules/kube_netprep/internal/resource/modules"
	"kube_netprep/modules/kube_netprep/internal/resource/netmanager"
	"kube_netprep/modules/kube_netprep/internal/resource/packages"
	"kube_netprep/modules/kube_netprep/internal/resource/plugin"
	"kube_netprep/modules/kube_netprep/internal/resource/proxy"
	"kube_netprep/modules/kube_netprep/internal/resource/sysctls"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// Plan is inert, and nothing changes it once it is made.
type Plan struct {
	*profile.Profile
	Facts *node.Facts

	Modules  []modules.Module
	Packages []packages.Package
	Sysctls  []sysctls.Sysctl

	// Steps are in the order in which they must be taken.
	Steps []step.Step
	// Findings have the waivers applied. Lasting ones are about the steps, and a later look no longer shows them.
	Findings, Lasting []node.Finding

	retired node.OwnedList
	Checks  []node.Check
}

// Refused reports whether an error stands in the way, so that no step may be taken.
func (p *Plan) Refused() bool { return finding.Fail(p.Findings) }

// Make plans what the options ask of this host.
func Make(opts node.Options, facts *node.Facts) *Plan {
	p := planAll(opts, facts)
	refusals := lists.Where(p.Findings, func(f node.Finding) bool { return f.Code == finding.WouldDisrupt })
	if refusals = append(refusals, finding.Judge(p.disruptions(), opts.IgnoreFindings)...); len(refusals) > 0 && p.Retire {
		// Whoever waives the refusal gets a run that only adds.
		opts.RemoveStale = false
		p = planAll(opts, facts)
		p.Findings = lists.Union(refusals, p.Findings...)
	}
	return p
}

func planAll(opts node.Options, facts *node.Facts) *Plan {
	needs := profile.Make(opts, facts)
	p := &Plan{Profile: needs, Facts: facts}
	findings := advice.BeforePlanning(needs, facts)
	if refusal := advice.NodeInUse(needs, facts); refusal != nil {
		p.Findings = finding.Judge(append(findings, refusal...), opts.IgnoreFindings)
		return p
	}

	loaded := modules.Plan(needs, facts)
	installed := packages.Plan(needs, facts, loaded.Packages)
	set := sysctls.Plan(needs, facts, loaded)
	dropIns, conflicts := netmanager.Wanted(needs, facts)
	written := files.Plan(needs, facts, append(wantedFiles(needs, loaded, set), dropIns...))
	reloaded := netmanager.Reloads(facts, written)
	opened := firewall.Plan(firewall.InputOf(needs, facts))
	removed := proxy.Plan(needs, facts)
	left := plugin.Plan(needs, facts)
	p.Modules, p.Packages, p.Sysctls = loaded.Modules, installed.Packages, set.Sysctls

	all := merge(loaded.Plan, installed.Plan, set.Plan, written, reloaded, opened, removed, left.Plan)
	p.retired = retiredBy(facts.Record.Owned, all.Owned)
	record := planRecord(needs, facts, all)
	if record.unwritable {
		// These could not be undone.
		set.Steps, set.Unblocking = nil, nil
		written.Steps = lists.Where(written.Steps, func(s step.Step) bool { return s.Action().Name != node.SysctlFile })
	}
	if opts.Resets() {
		// The record goes last, so that a reset that is cut off can resume.
		p.Steps = slices.Concat(left.Routes, removed.Steps, left.Steps, set.Steps, written.Steps, reloaded.Steps, opened.Steps, record.after)
	} else {
		// Live values precede the boot files, so that one that the kernel rejects is never persisted.
		p.Steps = slices.Concat(installed.Steps, loaded.Steps, record.before, set.Steps, written.Steps, reloaded.Steps, opened.Steps,
			reviveProxy(needs, facts, opened), removed.Steps, record.after)
	}
	if len(set.Unblocking) > 0 {
		// No package can be downloaded before this.
		p.Steps = slices.Concat(record.before, set.Unblocking, p.Steps)
	}

	findings = slices.Concat(findings, all.Findings, advice.MaskedBootServices(facts, all.Owned), advice.OnSurroundings(needs, facts),
		advice.OnInventory(needs, facts, set.Sysctls), conflicts, record.findings)
	if !facts.System.Privileged && (len(p.Steps) > 0 || opts.Resets() && facts.Netfilter.Unreadable != "") {
		p.Steps = nil
		findings = append(findings, finding.New(finding.NotRoot, "become", "this host needs changes, and the module does not run as root.", "set become: true, or pass -b."))
	}
	p.Checks = slices.Concat(all.Checks, advice.Checks(needs, facts))
	p.Findings, p.Lasting = finding.Judge(findings, opts.IgnoreFindings), finding.Judge(all.Lasting, opts.IgnoreFindings)
	p.reportTests()
	return p
}

func wantedFiles(needs *profile.Profile, loaded modules.Planned, set sysctls.Planned) []files.File {
	if needs.Options.Resets() || needs.EtcdOnly && len(loaded.Owned)+len(set.Lines) == 0 {
		return nil
	}
	return []files.File{
		{Path: node.ModulesFile, Content: dropin.Modules(loaded.Owned)},
		{Path: node.SysctlFile, Content: dropin.Sysctls(set.Lines)},
	}
}

// merge joins everything but the steps, whose order depends on the direction of the run.
func merge(plans ...resource.Plan) (all resource.Plan) {
	for _, plan := range plans {
		all.Findings, all.Lasting = append(all.Findings, plan.Findings...), append(all.Lasting, plan.Lasting...)
		all.Checks = append(all.Checks, plan.Checks...)
		all.Ahead, all.Owned = all.Ahead.With(plan.Ahead...), all.Owned.With(plan.Owned...)
	}
	return all
}

// Actions lists the steps as the result shows them.
func (p *Plan) Actions() []node.Action {
	actions := make([]node.Action, 0, len(p.Steps))
	recorded := false
	for _, s := range p.Steps {
		if s.Resource() != step.Record || !recorded {
			actions = append(actions, s.Action())
		}
		recorded = recorded || s.Resource() == step.Record
	}
	return actions
}
