package policy

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Package is a package that the host needs.
type Package struct {
	Name     string   `json:"name"`
	State    string   `json:"state"`
	NeededBy []string `json:"needed_by"`
	Install  bool     `json:"-"`

	forKernel bool
}

const (
	packagePresent = "present"
	packageAbsent  = "absent"
)

// Tools lists the programs that Decide may ask about.
var Tools = []string{"nft", "iptables", "ipset", "ipvsadm", "conntrack"}

func (c Consumer) uses(tool string) bool {
	return slices.Contains(c.Tools, tool) || tool == "iptables" && len(c.IPTables) > 0
}

func (d *Decision) usersOf(tool string) []string {
	var users []string
	for _, consumer := range d.consumers {
		if consumer.uses(tool) {
			users = addOnce(users, consumer.Name)
		}
	}
	return users
}

// whyUnmanaged is empty when packages may be installed.
func (d *Decision) whyUnmanaged() string {
	switch packages := d.facts.Packages; {
	case packages.Immutable != "":
		return "the host is immutable (" + packages.Immutable + ")"
	case !d.Options.ManagePackages:
		return "manage_packages is false"
	case packages.Manager == "":
		return "the host has no package manager that kube_netprep knows"
	}
	return ""
}

func (d *Decision) installCommand(names ...string) string {
	return strings.TrimSpace(d.facts.Packages.InstallCommand + " " + words.Command(names...))
}

// installAdvice ends with the command, so that it can be pasted.
func (d *Decision) installAdvice(names ...string) string {
	switch packages := d.facts.Packages; {
	case packages.Immutable != "" || packages.Manager == "":
		return "add " + inWords(names, "and") + " to the host's image."
	case !d.Options.ManagePackages:
		return "set manage_packages: true, or run: " + d.installCommand(names...)
	}
	return "run: " + d.installCommand(names...)
}

// needPackage lists a package, and reports whether it is to be installed.
func (d *Decision) needPackage(p Package) bool {
	_, failed := d.facts.Failures.Of(node.KindPackage, p.Name)
	p.Install = p.State == packageAbsent && d.whyUnmanaged() == "" && !failed && !slices.Contains(d.facts.Installed, p.Name)
	d.Packages = append(d.Packages, p)
	return p.Install
}

func (d *Decision) decideTools() {
	// Early builds of iptables-nft ask for the extra modules by their bare name, which without the pinned package brings a new kernel.
	wouldBringKernel := slices.ContainsFunc(d.Packages, func(p Package) bool {
		return p.Name == d.currentExtra().name && p.State == packageAbsent && !p.Install
	})
	for _, tool := range Tools {
		users := d.usersOf(tool)
		if len(users) == 0 {
			continue
		}
		p := Package{Name: packageOf(tool, d.facts), State: packageAbsent, NeededBy: users}
		if d.facts.Packages.Tools[tool] {
			p.State = packagePresent
		}
		if d.needPackage(p) && p.Name == "iptables-nft" && wouldBringKernel {
			d.Packages[len(d.Packages)-1].Install = false
		}
		if p.State == packageAbsent && slices.Contains(d.facts.Installed, p.Name) {
			d.report(node.PackageFailed, p.Name, "package "+p.Name+" is installed, yet the host has no "+tool+" program, which "+whoNeeds(users)+".",
				"reinstall "+p.Name+".")
		}
	}
	d.reportPackages()
}

func (d *Decision) reportPackages() {
	var unmanaged, users, failed, reasons []string
	for _, p := range d.Packages {
		failure, didFail := d.facts.Failures.Of(node.KindPackage, p.Name)
		switch {
		case p.State == packagePresent:
		case didFail && (!p.forKernel || !failure.Unavailable):
			failed, reasons = append(failed, p.Name), addOnce(reasons, failure.Reason)
		case !p.forKernel && d.whyUnmanaged() != "":
			unmanaged, users = append(unmanaged, p.Name), addOnce(users, p.NeededBy...)
		}
	}
	if len(unmanaged) > 0 {
		d.report(node.PackageMissing, strings.Join(unmanaged, ", "),
			"the host lacks "+inWords(unmanaged, "and")+", which "+whoNeeds(users)+", and "+d.whyUnmanaged()+".", d.installAdvice(unmanaged...))
	}
	if len(failed) > 0 {
		d.report(node.PackageFailed, strings.Join(failed, ", "),
			d.facts.Packages.Manager+" could not install "+inWords(failed, "and")+": "+strings.Join(reasons, "\n"),
			"mend the cause or raise package_timeout, and run again; or stage the packages with: "+d.installCommand(failed...))
	}
}
