// Package modules plans which kernel modules are loaded now, and at boot.
package modules

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/resource/packages"
	"kube_netprep/modules/kube_netprep/internal/step"
	"kube_netprep/modules/kube_netprep/internal/supply"
)

// Module is a kernel module that the host needs.
type Module struct {
	Name     string
	State    node.ModuleState
	NeededBy []string
	// Load and Persist say that it is to be loaded now, and at boot.
	Load, Persist bool
	// Usable says that the kernel is believed to have it once the plan is done.
	Usable bool
	// Reported says that a finding of this plan explains why it cannot be had.
	Reported bool
}

// Planned is the plan, and what the other planners need to know of it.
type Planned struct {
	resource.Plan
	Modules []Module
	// Packages hold modules that are needed.
	Packages []packages.Package
}

// Find returns a module that is needed.
func (p Planned) Find(name string) (Module, bool) {
	return lists.Find(p.Modules, func(m Module) bool { return m.Name == name })
}

type planner struct {
	*profile.Profile
	facts *node.Facts
	// generic holds the wants under today's names, for judging another kernel.
	generic []supply.Want
}

// Plan loads what is needed and never unloads. A reset plans nothing, since other programs may use a module by then.
func Plan(needs *profile.Profile, facts *node.Facts) Planned {
	if needs.Options.Resets() {
		return Planned{}
	}
	p := planner{needs, facts, needs.Supply.WantsOf(needs.Components...)}
	for _, setting := range needs.Options.Sysctls {
		// Without its module the user's key would be gone at boot. One that this run loads counts too, or check mode would differ.
		name := supply.ModuleOfKey(setting.Name)
		state, wanted := facts.Kernels.Current.Modules[name].State, slices.ContainsFunc(p.generic, func(w supply.Want) bool { return w.Name == name })
		if state == node.Loaded || wanted && state != node.Builtin {
			p.generic = supply.Merge(p.generic, supply.Want{Name: name, NeededBy: []string{catalog.UserSysctls}})
		}
	}
	wants := supply.NamedFor(facts.Kernels.Current, p.generic)
	planned := Planned{Packages: p.currentExtra(wants)}
	installing := len(planned.Packages) > 0 && !planned.Packages[0].Present && p.Supply.WillInstall(planned.Packages[0].Name)

	troubled := map[trouble][]supply.Want{}
	for _, w := range wants {
		module, cause := p.decide(w, installing)
		planned.Modules, troubled[cause] = append(planned.Modules, module), append(troubled[cause], w)
		if module.Load {
			planned.Steps = append(planned.Steps, step.LoadModule{Name: module.Name})
		}
	}
	nextPackages, nextFindings := p.nextKernel()
	planned.Packages = append(planned.Packages, nextPackages...)
	planned.Findings = append(p.findings(troubled), nextFindings...)
	planned.Owned = p.owned(planned.Modules)
	return planned
}

// trouble is why a module cannot be had.
type trouble int

const (
	noTrouble trouble = iota
	untold
	missing
	blocked
	locked
	failed
)

var troubles = map[supply.Outlook]trouble{supply.Untold: untold, supply.Missing: missing, supply.Blocked: blocked, supply.Locked: locked}

// decide settles one module. installing says that the current kernel's extra package is coming.
func (p planner) decide(w supply.Want, installing bool) (Module, trouble) {
	seen := p.facts.Kernels.Current.Modules[w.Name]
	module, cause := Module{Name: w.Name, State: seen.State, NeededBy: w.NeededBy}, noTrouble
	_, loadFailed := p.facts.Failures.Of(node.KindModule, w.Name)
	_, extraFailed := p.facts.Failures.Of(node.KindPackage, p.Supply.CurrentExtra().Name)
	outlook := p.Supply.OutlookOf(w.Name)
	switch {
	case outlook == supply.Installable && !installing && (w.Required || extraFailed):
		// The package failed, and has a finding of its own.
		module.State, module.Reported = node.Installable, true
	case outlook == supply.Installable && !installing:
		// An optional module is no reason to install a package.
		cause = missing
	case outlook == supply.Installable:
		module.State, module.Persist = node.Installable, true
		module.Load = !p.facts.Image && seen.State != node.Loaded
	case outlook == supply.Loadable && loadFailed:
		cause = failed
	case outlook == supply.Loadable:
		module.Load, module.Persist = !p.facts.Image, true
	case outlook == supply.Present:
		// What is built in here, or gone from the disk, may be a module of the kernel that boots next.
		nextBootsOther := p.facts.Kernels.NewerInstalled || !p.facts.Kernels.Current.HasTree
		module.Persist = seen.OnDisk || nextBootsOther && p.Supply.OnDiskElsewhere(w.Name)
	default:
		module.Persist, cause = outlook == supply.Locked && seen.OnDisk, troubles[outlook]
	}
	module.Usable = outlook == supply.Present || module.Load || cause == untold && w.Required
	module.Reported = module.Reported || w.Required && cause > untold
	return module, cause
}

// owned is the lines of the boot file.
func (p planner) owned(modules []Module) node.OwnedList {
	var owned node.OwnedList
	if !p.Retire {
		owned = p.facts.Record.Owned.Of(node.KindModule)
	}
	for _, module := range modules {
		if earlier := owned.Find(node.KindModule, module.Name); earlier != nil {
			earlier.NeededBy = lists.Union(earlier.NeededBy, module.NeededBy...)
			owned = owned.With(*earlier)
		} else if module.Persist {
			owned = append(owned, node.Owned{Kind: node.KindModule, Name: module.Name, NeededBy: module.NeededBy})
		}
	}
	return owned
}

// currentExtra lists the current kernel's extra package when a required module lives there.
func (p planner) currentExtra(wants []supply.Want) []packages.Package {
	kernel, extra := p.facts.Kernels.Current, p.Supply.CurrentExtra()
	var lacking, served []supply.Want
	for _, w := range wants {
		switch module := kernel.Modules[w.Name]; {
		case !w.Required || !extra.MayHold(w.Name):
		case module.OnDisk && (extra.Alone || slices.Contains(p.facts.Installed, extra.Name)):
			served = append(served, w)
		case !module.OnDisk && p.Supply.OutlookOf(w.Name) != supply.Present && p.Supply.SupplierOf(kernel, w.Name) != "":
			lacking = append(lacking, w)
		}
	}
	switch {
	case len(lacking) > 0:
		return []packages.Package{{Name: extra.Name, NeededBy: neededBy(lacking), ForKernel: true}}
	case len(served) > 0:
		return []packages.Package{{Name: extra.Name, Present: true, NeededBy: neededBy(served), ForKernel: true}}
	}
	return nil
}
