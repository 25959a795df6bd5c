// Package packages plans which packages are installed.
package packages

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/step"
	"kube_netprep/modules/kube_netprep/internal/supply"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Package is a package that the host needs.
type Package struct {
	Name     string
	Present  bool
	NeededBy []string
	// ForKernel marks one that holds kernel modules. Its absence is worded as theirs.
	ForKernel bool
}

// Planned is the plan, and the packages that it is about.
type Planned struct {
	resource.Plan
	Packages []Package
}

// Plan installs the kernel's packages and those of the tools that are missing. A reset plans nothing, since other
// programs may use a package by then.
func Plan(needs *profile.Profile, facts *node.Facts, ofKernel []Package) Planned {
	if needs.Options.Resets() {
		return Planned{}
	}
	planned := Planned{Packages: slices.Clone(ofKernel)}
	for _, tool := range catalog.Tools {
		users := needs.UsersOf(tool)
		if len(users) == 0 {
			continue
		}
		p := Package{Name: catalog.PackageOf(tool, facts.System.Distro, facts.Packages), Present: facts.Packages.Tools[tool], NeededBy: users}
		planned.Packages = append(planned.Packages, p)
		if !p.Present && slices.Contains(facts.Installed, p.Name) {
			planned.Findings = append(planned.Findings, finding.New(finding.PackageFailed, p.Name,
				"package "+p.Name+" is installed, yet the host has no "+tool+" program, which "+words.WhoNeeds(users)+".", "reinstall "+p.Name+"."))
		}
	}

	// Early builds of iptables-nft ask for the extra modules by their bare name, which without the pinned package brings a new kernel.
	wouldBringKernel := slices.ContainsFunc(ofKernel, func(p Package) bool {
		return p.Name == needs.Supply.CurrentExtra().Name && !p.Present && !needs.Supply.WillInstall(p.Name)
	})
	for _, p := range planned.Packages {
		if !p.Present && needs.Supply.WillInstall(p.Name) && (p.Name != "iptables-nft" || !wouldBringKernel) {
			planned.Steps = append(planned.Steps, step.InstallPackage{Name: p.Name})
		}
	}
	planned.Findings = append(planned.Findings, absences(planned.Packages, needs.Supply, facts)...)
	return planned
}

// absences words the packages that may not be installed, and those that could not be.
func absences(needed []Package, from supply.Supply, facts *node.Facts) (findings []node.Finding) {
	var unmanaged, users, failed, reasons []string
	for _, p := range needed {
		failure, didFail := facts.Failures.Of(node.KindPackage, p.Name)
		switch {
		case p.Present:
		case didFail && (!p.ForKernel || !failure.Unavailable):
			failed, reasons = append(failed, p.Name), lists.Union(reasons, failure.Reason)
		case !p.ForKernel && from.WhyUnmanaged() != "":
			unmanaged, users = append(unmanaged, p.Name), lists.Union(users, p.NeededBy...)
		}
	}
	if len(unmanaged) > 0 {
		findings = append(findings, finding.New(finding.PackageMissing, strings.Join(unmanaged, ", "),
			"the host lacks "+words.And(unmanaged)+", which "+words.WhoNeeds(users)+", and "+from.WhyUnmanaged()+".", from.InstallAdvice(unmanaged...)))
	}
	if len(failed) > 0 {
		findings = append(findings, finding.New(finding.PackageFailed, strings.Join(failed, ", "),
			facts.Packages.Manager+" could not install "+words.And(failed)+": "+strings.Join(reasons, "\n"),
			"mend the cause or raise package_timeout, and run again; or stage the packages with: "+from.InstallCommand(failed...)))
	}
	return findings
}
