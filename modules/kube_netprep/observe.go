package main

import (
	"fmt"
	"maps"
	"runtime/debug"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/host/firewall"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/kmod"
	"kube_netprep/modules/kube_netprep/internal/host/kubernetes"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/netmanager"
	"kube_netprep/modules/kube_netprep/internal/host/network"
	"kube_netprep/modules/kube_netprep/internal/host/nftservice"
	"kube_netprep/modules/kube_netprep/internal/host/osinfo"
	"kube_netprep/modules/kube_netprep/internal/host/packages"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/host/sysctl"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/policy"
)

// observe looks at the host and changes nothing.
func observe(opts node.Options) *node.Facts {
	facts := &node.Facts{System: osinfo.Observe()}
	defer func() { facts.Unread = hostfs.TakeGaps() }()
	facts.Image = !opts.Live || facts.System.Chroot

	observers := []func(){
		func() { facts.Files, facts.State, facts.StateError = state.Observe() },
		func() { facts.Kernels = kmod.Observe(policy.ModuleNames(opts), !facts.Image) },
		func() { facts.Packages, facts.SysctlConfig = packages.Observe(policy.Tools), sysctl.ReadConfig() },
	}
	if facts.Image {
		together(observers...)
		if !facts.System.Chroot {
			// live: false on a node in use must not strip its boot files either.
			facts.Kubernetes.Processes = process.Find(hostfs.Host, kubernetes.Programs...)
		}
		// The builder may be a container, but the image will boot a kernel of its own.
		facts.System.Container, facts.System.GuestNetwork = "", false
		return facts
	}

	together(append(observers,
		func() { facts.Kubernetes, facts.Neighbours = running() },
		func() { facts.Netfilter = netfilter.Observe() },
		func() {
			facts.Network = network.Observe()
			facts.Sysctls = sysctl.Observe(policy.SysctlNames(opts, facts.Network))
		},
	)...)
	maps.Copy(facts.Sysctls, sysctl.Observe(plan.SysctlNames(opts, facts)))
	return facts
}

// running describes Kubernetes and the other managers of the network, from one look at the processes.
func running() (node.Kubernetes, node.Neighbours) {
	host := hostfs.Host
	processes := process.Find(host, slices.Concat(kubernetes.Programs, netmanager.Programs, []string{"firewalld"})...)
	neighbours := node.Neighbours{UFW: firewall.UFW(host), RulesetFlush: nftservice.Observe(host)}
	if process.Runs(processes, "firewalld") {
		neighbours.Firewalld = firewall.Firewalld(host)
	}
	neighbours.NetworkManager, neighbours.NetworkdRemovesForeign = netmanager.Observe(host, processes)
	return kubernetes.Observe(processes), neighbours
}

// together runs tasks side by side, and hands a panic to the caller's goroutine, where it becomes a result.
func together(tasks ...func()) {
	panics := make(chan string, len(tasks))
	for _, task := range tasks {
		go func() {
			defer func() {
				trace := ""
				if cause := recover(); cause != nil {
					trace = fmt.Sprintf("%v\n%s", cause, debug.Stack())
				}
				panics <- trace
			}()
			task()
		}()
	}
	for range tasks {
		if trace := <-panics; trace != "" {
			panic(trace)
		}
	}
}
