// Package plantest describes hosts for the tests of the pure stages, above all those that no test machine can be.
package plantest

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/spec"
	"kube_netprep/modules/kube_netprep/internal/supply"
)

// Args are a task's arguments.
type Args = map[string]any

// Trait changes a host.
type Trait func(*node.Facts)

// EL10Release is the running kernel of an EnterpriseLinux10 host.
const EL10Release = "6.12.0-55.el10.x86_64"

// The states that a module can be given.
var (
	Loadable = node.Module{State: node.Loadable, OnDisk: true}
	Loaded   = node.Module{State: node.Loaded, OnDisk: true}
	Builtin  = node.Module{State: node.Builtin}
	Absent   = node.Module{State: node.Absent}
	NotBuilt = node.Module{State: node.Absent, NotBuilt: true}
	Unknown  = node.Module{State: node.Unknown}
)

// Options parses arguments that must be good.
func Options(t testing.TB, args Args) node.Options {
	t.Helper()
	opts, _, problems := spec.Parse(args)
	require.Empty(t, problems)
	return opts
}

// Kernel has every module of a current kernel on disk.
func Kernel(release string) node.Kernel {
	kernel := node.Kernel{Release: release, HasTree: true, Modules: map[string]node.Module{}}
	extras := node.Options{Scheduler: "rr", Modules: []string{"ip_vs_sh", "sctp", "wireguard"}}
	for _, name := range supply.ModuleNames(extras) {
		kernel.Modules[name] = Loadable
	}
	for _, name := range []string{
		"ipt_MASQUERADE", "ip6t_MASQUERADE", "nft_chain_nat_ipv4", "nft_chain_nat_ipv6", "nf_conntrack_ipv4", "nf_conntrack_ipv6",
		"nft_masq_ipv4", "nft_masq_ipv6", "nft_counter",
	} {
		kernel.Modules[name] = NotBuilt
	}
	return kernel
}

// Host is a fresh Debian 13 with nothing loaded and none of the tools, changed by the traits.
func Host(traits ...Trait) *node.Facts {
	facts := &node.Facts{
		System:   node.System{Privileged: true, Distro: node.Distro{ID: "debian", VersionID: "13"}},
		Kernels:  node.Kernels{Current: Kernel("6.12.48+deb13-amd64"), Modprobe: true},
		Packages: node.Packages{Manager: "apt", InstallCommand: "apt-get install", Tools: map[string]bool{}},
		Network: node.Network{Links: []node.Link{{Name: "eth0", Type: "device"}}, Routing: node.Routing{Routes: []node.TableRoute{
			{Table: node.MainTable, Destination: netip.MustParsePrefix("0.0.0.0/0"), Kind: node.Unicast, Link: "eth0"},
			{Table: node.MainTable, Destination: netip.MustParsePrefix("::/0"), Kind: node.Unicast, Link: "eth0"},
		}}},
		Kubelet: node.Kubelet{HostResolver: node.ResolverFile{Path: "/etc/resolv.conf", Servers: []netip.Addr{netip.MustParseAddr("192.0.2.53")}}},
		Sysctls: map[string]node.LiveSysctl{},
		Files:   map[string]node.File{},
		Record:  node.Record{Version: node.RecordVersion},
	}
	for _, name := range []string{sysctlconf.ForwardIPv4, sysctlconf.ForwardIPv6, sysctlconf.ForwardIPv6Default} {
		Sysctl(name, "0")(facts)
	}
	Sysctl(sysctlconf.ReservedPorts, "")(facts)
	for _, trait := range traits {
		trait(facts)
	}
	return facts
}

// Sysctl gives a key a live value.
func Sysctl(name, value string) Trait {
	return func(f *node.Facts) { f.Sysctls[name] = node.LiveSysctl{Value: value, Writable: true} }
}

// Set gives a state to the modules of a kernel that have one of the names. A name may end in a star.
func Set(kernel node.Kernel, state node.Module, names ...string) node.Kernel {
	for _, known := range slices.Collect(maps.Keys(kernel.Modules)) {
		matches := slices.ContainsFunc(names, func(name string) bool {
			prefix, isPattern := strings.CutSuffix(name, "*")
			return known == name || isPattern && strings.HasPrefix(known, prefix) && !kernel.Modules[known].NotBuilt
		})
		if matches {
			kernel.Modules[known] = state
		}
	}
	return kernel
}

// Modules is Set for the running kernel.
func Modules(state node.Module, names ...string) Trait {
	return func(f *node.Facts) { Set(f.Kernels.Current, state, names...) }
}

// Distro sets the distribution and the running kernel's release.
func Distro(id, versionID, release string) Trait {
	return func(f *node.Facts) {
		f.System.Distro, f.Kernels.Current.Release = node.Distro{ID: id, VersionID: versionID}, release
	}
}

// BaseKernelOfEL10 lacks the extra modules.
func BaseKernelOfEL10(release string) node.Kernel {
	return Set(Kernel(release), Absent, "br_netfilter", "nft_compat", "xt_*", "ip_set*", "ipt_*", "ip6t*", "ip_tables", "ip6_tables", "iptable_*")
}

// EnterpriseLinux10 is a cloud image.
func EnterpriseLinux10(f *node.Facts) {
	f.System.Distro = node.Distro{ID: "rocky", VersionID: "10.0", PlatformID: "platform:el10"}
	f.Kernels.Current = BaseKernelOfEL10(EL10Release)
	f.Packages.Manager, f.Packages.InstallCommand = "dnf", "dnf install"
}

// Newer installs a kernel that has not booted yet.
func Newer(kernel node.Kernel) Trait {
	return func(f *node.Facts) { f.Kernels.Others, f.Kernels.NewerInstalled = []node.Kernel{kernel}, true }
}

// Running puts the node in use. An empty mode is a kube-proxy that cannot be asked.
func Running(mode node.Mode) Trait {
	return func(f *node.Facts) {
		f.Kubernetes.ProxyMode = mode
		f.Kubernetes.Processes = []node.Process{{PID: 700, Name: "kubelet"}, {PID: 800, Name: "kube-proxy"}}
	}
}

// Failed says that an action of this run had no effect.
func Failed(kind node.Kind, name string, failure node.Failure) Trait {
	return func(f *node.Facts) {
		if f.Failures == nil {
			f.Failures = node.Failures{}
		}
		f.Failures[node.Target{Kind: kind, Name: name}] = failure
	}
}
