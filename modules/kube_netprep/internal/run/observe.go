package run

import (
	"fmt"
	"maps"
	"runtime/debug"
	"sync"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/kmod"
	"kube_netprep/modules/kube_netprep/internal/host/kubelet"
	"kube_netprep/modules/kube_netprep/internal/host/kubernetes"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/network"
	"kube_netprep/modules/kube_netprep/internal/host/osinfo"
	"kube_netprep/modules/kube_netprep/internal/host/packages"
	"kube_netprep/modules/kube_netprep/internal/host/plugin"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/host/sysctl"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource/proxy"
	"kube_netprep/modules/kube_netprep/internal/resource/sysctls"
	"kube_netprep/modules/kube_netprep/internal/supply"
	"kube_netprep/modules/kube_netprep/internal/timeline"
)

// observe looks at the host and changes nothing.
func observe(opts node.Options, log *timeline.Log) *node.Facts {
	facts := &node.Facts{System: osinfo.Observe()}
	defer func() { facts.Unread = hostfs.TakeGaps() }()
	facts.Image = !opts.Live || facts.System.Chroot
	timed := func(subject string, observer func()) func() {
		return func() { log.Time(timeline.Observe, subject, observer) }
	}

	observers := []func(){
		timed("our files", func() { facts.Files, facts.Record, facts.RecordError = state.Observe() }),
		timed("kernels and modules", func() { facts.Kernels = kmod.Observe(supply.ModuleNames(opts), !facts.Image) }),
		timed("tools and sysctl files", func() { facts.Packages, facts.SysctlConfig = packages.Observe(catalog.Tools), sysctl.ReadConfig() }),
	}
	if facts.Image {
		together(observers...)
		facts.Neighbours = observeNeighbours(true, nil, node.Netfilter{})
		if !facts.System.Chroot {
			// live: false on a node in use must not strip its boot files either.
			facts.Kubernetes.Processes = process.Find(hostfs.Host, kubernetes.Programs...)
		}
		// The builder may be a container, but the image will boot a kernel of its own.
		facts.System.Container, facts.System.GuestNetwork = "", false
		return facts
	}

	processes := sync.OnceValue(findProcesses)
	together(append(observers,
		timed("Kubernetes", func() { facts.Kubernetes = kubernetes.Observe(processes()) }),
		timed("kubelet's settings, the resolver and the plugins' files", func() {
			facts.PluginFiles = plugin.Observe(hostfs.Host)
			facts.Kubelet = kubelet.Observe(hostfs.Host, catalog.InstallerNamed(opts.Installer), processes())
		}),
		timed("netfilter, firewalls and network managers", func() {
			facts.Netfilter = netfilter.Observe()
			facts.Neighbours = observeNeighbours(false, processes(), facts.Netfilter)
		}),
		timed("interfaces, routes and sysctls", func() {
			facts.Network = network.Observe()
			facts.Sysctls = sysctl.Observe(sysctls.Names(opts, facts.Network))
		}),
	)...)
	facts.Kubernetes.Processes = append(facts.Kubernetes.Processes, kubernetes.EtcdMembers(processes(), opts.Roles, facts.Record)...)
	facts.Kubernetes.Pods = catalog.PodLinks(facts.Network)
	maps.Copy(facts.Sysctls, sysctl.Observe(sysctls.FurtherNames(opts, facts)))
	return facts
}

// observeHeld finds what would keep an object from being removed, so that the run can refuse before any change.
func observeHeld(opts node.Options, facts *node.Facts) map[node.Object]string {
	doomed := proxy.Doomed(profile.Make(opts, facts), facts)
	if len(doomed) == 0 {
		return nil
	}
	held := map[node.Object]string{}
	for object, cause := range netfilter.Held(lists.Map(doomed, func(o *node.Object) node.Object { return *o })) {
		held[object] = cause.Error()
	}
	return held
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
