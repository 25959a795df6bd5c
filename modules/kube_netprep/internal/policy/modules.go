package policy

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Module is a kernel module that the host needs.
type Module struct {
	Name     string           `json:"name"`
	State    node.ModuleState `json:"state"`
	NeededBy []string         `json:"needed_by"`
	// Load and Persist say that it is to be loaded now, and at boot.
	Load    bool `json:"-"`
	Persist bool `json:"-"`
}

// outlook is whether a module can be had, now and after a reboot.
type outlook int

const (
	present outlook = iota
	loadable
	installable
	untold
	missing
	blocked
	locked
)

func (d *Decision) outlookOf(name string) outlook {
	kernels := d.facts.Kernels
	module := kernels.Current.Modules[name]
	inContainer := d.facts.System.Container != ""
	switch {
	case module.State == node.Builtin, module.State == node.Loaded && inContainer:
		return present
	case len(module.Blocks) > 0 && (module.OnDisk || module.State == node.Loaded || d.canInstall(kernels.Current, name)):
		return blocked
	case module.State == node.Loaded && (module.OnDisk || !kernels.Current.HasTree || d.onDiskElsewhere(name) && kernels.NewerInstalled):
		return present
	case module.State == node.Unknown && (inContainer || kernels.Current.HasTree || !d.onDiskElsewhere(name)):
		return untold
	case !module.OnDisk && !d.canInstall(kernels.Current, name):
		return missing
	case module.State != node.Loaded && !d.facts.Image && (kernels.Locked != "" || !kernels.Modprobe):
		return locked
	case !module.OnDisk:
		return installable
	}
	return loadable
}

func (d *Decision) onDiskElsewhere(name string) bool {
	return slices.ContainsFunc(d.facts.Kernels.Others, func(k node.Kernel) bool { return k.Modules[name].OnDisk })
}

func (d *Decision) currentExtra() extraPackage {
	return extraPackageOf(d.facts.System.Distro, d.facts.Kernels.Current)
}

// supplierOf names the package that would add a module to a kernel, and is empty when none is known.
func (d *Decision) supplierOf(kernel node.Kernel, module string) string {
	extra := extraPackageOf(d.facts.System.Distro, kernel)
	ownKernel := d.facts.System.Container == ""
	if ownKernel && extra.mayHold(module) && !kernel.Modules[module].NotBuilt && !slices.Contains(d.facts.Installed, extra.name) {
		return extra.name
	}
	return ""
}

func (d *Decision) canInstall(kernel node.Kernel, module string) bool {
	name := d.supplierOf(kernel, module)
	failure, _ := d.facts.Failures.Of(node.KindPackage, name)
	return name != "" && d.whyUnmanaged() == "" && !failure.Unavailable
}

func (d *Decision) decideModules() {
	generic := d.genericWants(d.consumers)
	for _, name := range d.modulesOfUserSysctls() {
		generic = merge(generic, want{name: name, neededBy: []string{userSysctls}})
	}
	wants := namedFor(d.facts.Kernels.Current, generic)
	installing := d.needCurrentExtra(wants)

	d.Probe = node.Probe{Datapath: d.Mode, IPv4: d.Options.IPv4, IPv6: d.Options.IPv6, Legacy: d.legacy, Scheduler: d.Options.Scheduler}
	troubled := map[outlook][]want{}
	var failed []want
	for _, w := range wants {
		seen := d.facts.Kernels.Current.Modules[w.name]
		module := Module{Name: w.name, State: seen.State, NeededBy: w.neededBy}
		_, loadFailed := d.facts.Failures.Of(node.KindModule, w.name)
		o := d.outlookOf(w.name)
		if o == installable && !installing {
			// An optional module is no reason to install a package, and a package that failed has its own finding.
			if w.required {
				module.State = node.Installable
				d.Modules = append(d.Modules, module)
				continue
			}
			o = missing
		}
		switch {
		case loadFailed && o == loadable:
			failed = append(failed, w)
		case o == installable:
			module.State, module.Persist = node.Installable, true
			module.Load = !d.facts.Image && seen.State != node.Loaded
		case o == loadable:
			module.Load, module.Persist = !d.facts.Image, true
		case o == present:
			// What is built in here, or gone from the disk, may be a module of the kernel that boots next.
			nextBootsOther := d.facts.Kernels.NewerInstalled || !d.facts.Kernels.Current.HasTree
			module.Persist = seen.OnDisk || nextBootsOther && d.onDiskElsewhere(w.name)
		default:
			module.Persist = o == locked && seen.OnDisk
			troubled[o] = append(troubled[o], w)
		}
		if o == present || module.Load || o == untold && w.required {
			d.Probe.Modules = append(d.Probe.Modules, w.name)
		}
		d.Modules = append(d.Modules, module)
	}
	slices.Sort(d.Probe.Modules)
	d.reportModules(troubled, failed, generic)
	d.checkNextKernel(generic)
}

// needCurrentExtra lists the current kernel's extra package when a required module lives there, and reports whether it is to be installed.
func (d *Decision) needCurrentExtra(wants []want) bool {
	kernel, extra := d.facts.Kernels.Current, d.currentExtra()
	var lacking, served []want
	for _, w := range wants {
		switch module := kernel.Modules[w.name]; {
		case !w.required || !extra.mayHold(w.name):
		case module.OnDisk && (extra.holds != nil || slices.Contains(d.facts.Installed, extra.name)):
			served = append(served, w)
		case !module.OnDisk && d.outlookOf(w.name) != present && d.supplierOf(kernel, w.name) != "":
			lacking = append(lacking, w)
		}
	}
	if len(lacking) > 0 {
		return d.needPackage(Package{Name: extra.name, State: packageAbsent, NeededBy: consumersIn(lacking), forKernel: true})
	}
	if len(served) > 0 {
		d.needPackage(Package{Name: extra.name, State: packagePresent, NeededBy: consumersIn(served), forKernel: true})
	}
	return false
}

// lackingIn returns the required modules that another kernel is known not to have.
func lackingIn(kernel node.Kernel, generic []want) []want {
	return slices.DeleteFunc(namedFor(kernel, generic), func(w want) bool {
		return !w.required || kernel.Modules[w.name].State != node.Absent
	})
}

func (d *Decision) canInstallAll(kernel node.Kernel, wants []want) bool {
	return !slices.ContainsFunc(wants, func(w want) bool { return !d.canInstall(kernel, w.name) })
}

func (d *Decision) checkNextKernel(generic []want) {
	kernels := d.facts.Kernels
	if !kernels.NewerInstalled || d.facts.System.Container != "" {
		return
	}
	next := kernels.Others[0]
	lacking := slices.DeleteFunc(lackingIn(next, generic), func(w want) bool {
		// What the running kernel lacks as well has its finding already.
		return d.outlookOf(w.name) == missing && !d.canInstall(next, w.name)
	})
	if len(lacking) == 0 {
		return
	}
	fix := "install its modules, or remove that kernel, before the next reboot."
	if name := d.supplierOf(next, lacking[0].name); name != "" {
		fix = "before the next reboot, " + d.installAdvice(name)
		d.needPackage(Package{Name: name, State: packageAbsent, NeededBy: consumersIn(lacking), forKernel: true})
	}
	if !d.canInstallAll(next, lacking) {
		d.report(node.NextKernelUnready, next.Release, "kernel "+next.Release+" is likely to boot next and has no "+describe(lacking, "or")+".", fix)
	}
}

func (d *Decision) module(name string) (Module, bool) {
	if i := slices.IndexFunc(d.Modules, func(m Module) bool { return m.Name == name }); i >= 0 {
		return d.Modules[i], true
	}
	return Module{}, false
}
