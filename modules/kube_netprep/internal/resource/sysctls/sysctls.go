// Package sysctls plans the kernel's settings: their live values, the lines of our boot file, and the record of what
// each was before.
package sysctls

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/dropin"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/resource/modules"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// Sysctl is a kernel setting that the host needs.
type Sysctl struct {
	Name string
	// Value is wanted live, and Boot in the boot file. Own is our share of them. They differ only for the reserved ports.
	Value, Boot, Own string
	NeededBy         []string
	// Skip says that something keeps it from being set.
	Skip bool
	// Alias is a second name under which the boot file must set it too.
	Alias string
}

// Planned is the plan, and what the other planners need to know of it.
type Planned struct {
	resource.Plan
	Sysctls []Sysctl
	// Lines are those of the boot file.
	Lines []dropin.Sysctl
	// Unblocking is the step, if any, without which the host can open no connection. It is not among the Steps.
	Unblocking []step.Step
}

type planner struct {
	*profile.Profile
	facts   *node.Facts
	modules modules.Planned
}

// Plan sets what is needed, and puts back what no longer is. Some keys exist only once a module of that plan is loaded.
func Plan(needs *profile.Profile, facts *node.Facts, loaded modules.Planned) Planned {
	p := planner{needs, facts, loaded}
	var needed []Sysctl
	var findings []node.Finding
	if !needs.Options.Resets() {
		needed, findings = p.needed()
	}
	planned := planValues(needs, facts, lists.Where(needed, func(s Sysctl) bool { return !s.Skip }))
	planned.Sysctls, planned.Findings = needed, slices.Concat(findings, planned.Findings)
	if i := slices.IndexFunc(planned.Steps, p.freesEphemeralPorts); i >= 0 && !needs.Options.Resets() {
		planned.Unblocking, planned.Steps = []step.Step{planned.Steps[i]}, slices.Delete(slices.Clone(planned.Steps), i, i+1)
	}
	repairs, stuck := p.forwardOnPluginLinks(needed)
	planned.Steps, planned.Findings = append(planned.Steps, repairs...), append(planned.Findings, stuck...)
	return planned
}

// needed lists the keys in the order of writing, with everything that stands in their way.
func (p planner) needed() ([]Sysctl, []node.Finding) {
	list := listFor(p.Profile, p.bridged())
	findings := p.guardForwarding(list)
	for _, problem := range list.contradictions {
		findings = append(findings, finding.New(finding.SysctlConflict, catalog.UserSysctls, problem.Message+".", "take that key out of "+catalog.UserSysctls+"."))
	}
	findings = append(findings, p.shareReservedPorts(list)...)

	needed := list.sysctls
	slices.SortStableFunc(needed, func(a, b Sysctl) int { return writeOrder(a.Name) - writeOrder(b.Name) })
	ipv6Off := p.ipv6Off(needed)
	findings = append(findings, ipv6Off...)
	for i := range needed {
		s := &needed[i]
		if s.Skip = len(ipv6Off) > 0 && strings.HasPrefix(s.Name, "net.ipv6."); !s.Skip {
			obstacles, settable := p.canSet(*s)
			s.Skip, findings = !settable, append(findings, obstacles...)
		}
	}
	needed = withAlias(needed, p.facts.SysctlConfig)
	return needed, slices.Concat(findings, conflicts(needed, p.facts.SysctlConfig), p.uplinksApart(needed))
}

// Names lists the keys that a plan may ask about, given the host's interfaces.
func Names(opts node.Options, network node.Network) []string {
	names := slices.Concat(BridgeKeys, sysctlconf.ARPIgnore, []string{sysctlconf.ForwardIPv4Default, sysctlconf.ReservedPorts, sysctlconf.EphemeralPorts})
	for _, row := range catalog.Rows() {
		names = append(names, row.Sysctls...)
	}
	for _, setting := range opts.Sysctls {
		names = append(names, setting.Name)
	}
	for _, link := range network.AdvertisedLinks {
		names = append(names, sysctlconf.LinkKey("ipv6", link, "accept_ra"))
	}
	for _, link := range slices.Concat(network.Uplinks, pluginLinks(network)) {
		names = append(names, sysctlconf.LinkKey("ipv4", link, "forwarding"))
	}
	return names
}
