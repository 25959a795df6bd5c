package modules

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/resource/packages"
	"kube_netprep/modules/kube_netprep/internal/supply"
)

// lackingIn returns the required modules that another kernel is known not to have.
func (p planner) lackingIn(kernel node.Kernel) []supply.Want {
	return lists.Where(supply.NamedFor(kernel, p.generic), func(w supply.Want) bool {
		return w.Required && kernel.Modules[w.Name].State == node.Absent
	})
}

func (p planner) canInstallAll(kernel node.Kernel, wants []supply.Want) bool {
	return !slices.ContainsFunc(wants, func(w supply.Want) bool { return !p.Supply.CanInstall(kernel, w.Name) })
}

// nextKernel sees to the kernel that is likely to boot next.
func (p planner) nextKernel() (needed []packages.Package, findings []node.Finding) {
	kernels := p.facts.Kernels
	if !kernels.NewerInstalled || p.facts.System.Container != "" {
		return nil, nil
	}
	next := kernels.Others[0]
	lacking := lists.Where(p.lackingIn(next), func(w supply.Want) bool {
		// What the running kernel lacks as well has its finding already.
		return p.Supply.OutlookOf(w.Name) != supply.Missing || p.Supply.CanInstall(next, w.Name)
	})
	if len(lacking) == 0 {
		return nil, nil
	}
	fix := "install its modules, or remove that kernel, before the next reboot."
	if name := p.Supply.SupplierOf(next, lacking[0].Name); name != "" {
		fix = "before the next reboot, " + p.Supply.InstallAdvice(name)
		needed = []packages.Package{{Name: name, NeededBy: neededBy(lacking), ForKernel: true}}
	}
	if !p.canInstallAll(next, lacking) {
		findings = []node.Finding{finding.New(finding.NextKernelUnready, next.Release,
			"kernel "+next.Release+" is likely to boot next and has no "+describe(lacking, "or")+".", fix)}
	}
	return needed, findings
}

// otherKernel returns a finding when the way forward is another kernel. gone is the extra package that is no longer on offer.
func (p planner) otherKernel(required []supply.Want, gone string) (node.Finding, bool) {
	kernels := p.facts.Kernels
	running := kernels.Current.Release
	seen := "the running kernel " + running + " has no " + describe(required, "or")
	switch {
	case gone != "":
		seen += ", and no repository offers " + gone + " any more"
	case !kernels.Current.HasTree:
		seen = "the modules of the running kernel " + running + " are gone from the disk, among them " + describe(required, "and")
	}
	for i, other := range kernels.Others {
		lacking := p.lackingIn(other)
		newer := i == 0 && kernels.NewerInstalled
		if !p.facts.Image && (len(lacking) == 0 || newer && gone != "" && p.canInstallAll(other, lacking)) {
			reboot := finding.New(finding.RebootRequired, running, seen+". The installed kernel "+other.Release+" can be made ready.",
				"reboot into "+other.Release+" and run again.")
			reboot.EndsWithReboot = true
			return reboot, true
		}
	}
	return finding.New(finding.KernelUpdateRequired, running, seen+".",
		"update the kernel, reboot and run again, or enable a repository that still has "+gone+"."), gone != ""
}
