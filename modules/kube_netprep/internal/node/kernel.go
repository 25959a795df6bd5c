package node

// ModuleState says whether a kernel has a module.
type ModuleState string

// The states of the result's modules. Only a plan can tell that one is Installable.
const (
	Loaded      ModuleState = "loaded"
	Builtin     ModuleState = "builtin"
	Loadable    ModuleState = "loadable"
	Installable ModuleState = "installable"
	Blocked     ModuleState = "blocked"
	Absent      ModuleState = "absent"
	Unknown     ModuleState = "unknown"
)

// Kernels are the kernels of a host.
type Kernels struct {
	// Current is the running kernel, or in an image the newest installed one. Its Release is empty in an image without a kernel.
	Current Kernel
	// Others are the other installed kernels: those of the same flavour, newest first, then the rest likewise. A debug
	// kernel is not one, nor is a module folder that a removed kernel left behind.
	Others []Kernel
	// NewerInstalled says that Others[0] is of the same flavour as Current and newer, and so likely to boot next.
	NewerInstalled bool
	// Monolithic says that the running kernel has no module support.
	Monolithic bool
	// Locked says why no module can be loaded now, such as "kernel.modules_disabled is 1"; it is empty when they can.
	Locked string
	// Modprobe says that the host has the modprobe program.
	Modprobe bool
}

// Kernel is what one kernel release has of the modules that were asked about.
type Kernel struct {
	Release string
	// HasTree says that its module folder and index are on disk.
	HasTree bool
	// Modules has an entry for every name asked about, spelled with underscores.
	Modules map[string]Module
}

// Module is one module of one kernel.
type Module struct {
	// State is Blocked only for a module that is on disk, not loaded and has Blocks.
	State ModuleState
	// OnDisk says that its file and those of its dependencies are there, so a boot can load it.
	OnDisk bool
	// NotBuilt says that the kernel's configuration leaves it out, so no package can supply it.
	NotBuilt bool
	// Blocks keep a boot from loading it. A loaded or an absent module can have them too, a built-in one never.
	Blocks []Block
}

// Block is a directive that keeps a module from loading.
type Block struct {
	// Module is the one that the directive names: the blocked module or a dependency.
	Module string
	// File is a modprobe.d file, or /proc/cmdline with Line 0.
	File string
	Line int
	// Directive is the text, such as "install xt_set /bin/true" or "module_blacklist=xt_set".
	Directive string
}
