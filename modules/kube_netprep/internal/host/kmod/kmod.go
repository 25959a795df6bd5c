// Package kmod tells which modules a host's kernels have and what keeps them from loading, and loads them.
package kmod

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/capability"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Observe returns what each installed kernel has of the modules. Without live it takes the newest installed kernel
// for the current one, and reads nothing of the running one.
func Observe(names []string, live bool) node.Kernels {
	if !live {
		return observeImage(hostfs.Host, names)
	}
	kernels := observeLive(hostfs.Host, runningRelease(), names)
	if kernels.Locked == "" && !kernels.Monolithic && os.Geteuid() == 0 && !capability.Held(unix.CAP_SYS_MODULE) {
		kernels.Locked = "root lacks the capability CAP_SYS_MODULE"
	}
	return kernels
}

// FromConfig returns what a kernel with this configuration has when all of its modules are installed.
func FromConfig(release, config string, names []string) node.Kernel {
	options := parseConfig(strings.NewReader(config))
	kernel := node.Kernel{Release: release, HasTree: true, Modules: map[string]node.Module{}}
	for _, name := range underscoreAll(names) {
		module := options.module(name)
		if options.building(name) == asModule {
			module = node.Module{State: node.Loadable, OnDisk: true}
		}
		kernel.Modules[name] = module
	}
	return kernel
}

func observeLive(root hostfs.Root, release string, names []string) node.Kernels {
	running := observeRunning(root)
	rules := readRules(root, root.Text(commandLine))
	installed := installedReleases(root)
	others := slices.DeleteFunc(bootCandidates(installed, release), func(other string) bool { return other == release })

	kernels := node.Kernels{
		Current:        observeKernel(root, release, running, rules, names),
		Others:         observeInstalled(root, others, rules, names),
		NewerInstalled: len(others) > 0 && flavour(others[0]) == flavour(release) && compareReleases(others[0], release) > 0,
		Monolithic:     running.monolithic,
		Modprobe:       findModprobe(root) != "",
	}
	if strings.TrimSpace(root.Text("/proc/sys/kernel/modules_disabled")) == "1" {
		kernels.Locked = "kernel.modules_disabled is 1"
	}
	return kernels
}

func observeImage(root hostfs.Root, names []string) node.Kernels {
	rules := readRules(root, "")
	kernels := node.Kernels{Modprobe: findModprobe(root) != ""}
	installed := installedReleases(root)
	if len(installed) == 0 {
		kernels.Current = observeKernel(root, "", nil, rules, names)
		return kernels
	}
	newest := installed[max(0, slices.IndexFunc(installed, func(release string) bool { return !isSpecialPurpose(release) }))]
	all := observeInstalled(root, bootCandidates(installed, newest), rules, names)
	kernels.Current, kernels.Others = all[0], all[1:]
	return kernels
}

func observeInstalled(root hostfs.Root, releases []string, rules rules, names []string) []node.Kernel {
	var kernels []node.Kernel
	for _, release := range releases {
		kernels = append(kernels, observeKernel(root, release, nil, rules, names))
	}
	return kernels
}

func runningRelease() string {
	var system unix.Utsname
	if unix.Uname(&system) != nil {
		return ""
	}
	return unix.ByteSliceToString(system.Release[:])
}

// underscore spells a module's name as the kernel does.
func underscore(name string) string { return strings.ReplaceAll(name, "-", "_") }

func underscoreAll(names []string) []string {
	spelled := make([]string, len(names))
	for i, name := range names {
		spelled[i] = underscore(name)
	}
	return spelled
}
