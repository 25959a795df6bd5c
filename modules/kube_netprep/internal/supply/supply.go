// Package supply says which kernel modules and packages a host can get. The choice of a mode and the planners share it.
// It touches no machine.
package supply

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Supply answers for one look at a host.
type Supply struct {
	facts                *node.Facts
	managePackages, ipv6 bool
}

// Of returns the supply of a host under these options.
func Of(opts node.Options, facts *node.Facts) Supply {
	return Supply{facts: facts, managePackages: opts.ManagePackages, ipv6: opts.IPv6}
}

// Outlook is whether a module can be had, now and after a reboot.
type Outlook int

// A module is Untold where the host does not show whether it has it, and Locked where nothing can be loaded now.
const (
	Present Outlook = iota
	Loadable
	Installable
	Untold
	Missing
	Blocked
	Locked
)

// OutlookOf judges a module of the current kernel.
func (s Supply) OutlookOf(name string) Outlook {
	kernels := s.facts.Kernels
	module := kernels.Current.Modules[name]
	inContainer := s.facts.System.Container != ""
	switch {
	case module.State == node.Builtin, module.State == node.Loaded && inContainer:
		return Present
	case len(module.Blocks) > 0 && (module.OnDisk || module.State == node.Loaded || s.CanInstall(kernels.Current, name)):
		return Blocked
	case module.State == node.Loaded && (module.OnDisk || !kernels.Current.HasTree || s.OnDiskElsewhere(name) && kernels.NewerInstalled):
		return Present
	case module.State == node.Unknown && (inContainer || kernels.Current.HasTree || !s.OnDiskElsewhere(name)):
		return Untold
	case !module.OnDisk && !s.CanInstall(kernels.Current, name):
		return Missing
	case module.State != node.Loaded && !s.facts.Image && (kernels.Locked != "" || !kernels.Modprobe):
		return Locked
	case !module.OnDisk:
		return Installable
	}
	return Loadable
}

// OnDiskElsewhere reports whether another installed kernel has the module.
func (s Supply) OnDiskElsewhere(name string) bool {
	return slices.ContainsFunc(s.facts.Kernels.Others, func(k node.Kernel) bool { return k.Modules[name].OnDisk })
}

// CurrentExtra is the package with more modules for the current kernel.
func (s Supply) CurrentExtra() catalog.ExtraPackage {
	return catalog.ExtraPackageOf(s.facts.System.Distro, s.facts.Kernels.Current)
}

// SupplierOf names the package that would add a module to a kernel, and is empty when none is known.
func (s Supply) SupplierOf(kernel node.Kernel, module string) string {
	extra := catalog.ExtraPackageOf(s.facts.System.Distro, kernel)
	ownKernel := s.facts.System.Container == ""
	if ownKernel && extra.MayHold(module) && !kernel.Modules[module].NotBuilt && !slices.Contains(s.facts.Installed, extra.Name) {
		return extra.Name
	}
	return ""
}

// CanInstall reports whether a package that would add the module may be installed, and is not known to be gone.
func (s Supply) CanInstall(kernel node.Kernel, module string) bool {
	name := s.SupplierOf(kernel, module)
	failure, _ := s.facts.Failures.Of(node.KindPackage, name)
	return name != "" && s.WhyUnmanaged() == "" && !failure.Unavailable
}

// WillInstall reports whether a plan installs a package that is needed and absent. It tries each one once.
func (s Supply) WillInstall(name string) bool {
	_, failed := s.facts.Failures.Of(node.KindPackage, name)
	return s.WhyUnmanaged() == "" && !failed && !slices.Contains(s.facts.Installed, name)
}

// WhyUnmanaged is empty when packages may be installed.
func (s Supply) WhyUnmanaged() string {
	switch packages := s.facts.Packages; {
	case packages.Immutable != "":
		return "the host is immutable (" + packages.Immutable + ")"
	case !s.managePackages:
		return "manage_packages is false"
	case packages.Manager == "":
		return "the host has no package manager that kube_netprep knows"
	}
	return ""
}

// InstallCommand is what an operator would type to install the packages.
func (s Supply) InstallCommand(names ...string) string {
	return strings.TrimSpace(s.facts.Packages.InstallCommand + " " + words.Command(names...))
}

// InstallAdvice ends with the command, so that it can be pasted.
func (s Supply) InstallAdvice(names ...string) string {
	switch packages := s.facts.Packages; {
	case packages.Immutable != "" || packages.Manager == "":
		return "add " + words.And(names) + " to the host's image."
	case !s.managePackages:
		return "set manage_packages: true, or run: " + s.InstallCommand(names...)
	}
	return "run: " + s.InstallCommand(names...)
}
