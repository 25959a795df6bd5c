package running

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/live"
)

const (
	cacheDirectory = "/var/lib/cni/results"
	// mostEntries bounds the work on a node whose runtime never cleans up. A node has at most some hundreds of pods.
	mostEntries = 10_000
)

// cached is what libcni keeps of one attachment. The pod may be long gone.
type cached struct {
	CNIArgs        [][2]string
	NetNS          string
	CapabilityArgs struct {
		DNS struct{ Servers, Searches []string }
	}
	Result struct{ Interfaces []struct{ Sandbox string } }
}

func readCache() (entries []cached) {
	names := files.List(cacheDirectory)
	for _, name := range names[:min(len(names), mostEntries)] {
		var entry cached
		if json.Unmarshal([]byte(files.Text(cacheDirectory+"/"+name)), &entry) == nil && entry.name() != "" && entry.space() != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (c cached) name() string {
	value := func(key string) string {
		arg, _ := lists.Find(c.CNIArgs, func(arg [2]string) bool { return arg[0] == key })
		return arg[1]
	}
	if value("K8S_POD_NAMESPACE") == "" {
		return ""
	}
	return value("K8S_POD_NAMESPACE") + "/" + value("K8S_POD_NAME")
}

func (c cached) space() string {
	space := c.NetNS
	for _, link := range c.Result.Interfaces {
		space = cmp.Or(space, link.Sandbox)
	}
	return space
}

// findPods trusts the kernel: a pod is a namespace with an interface to this node. The cache only gives it a name.
// It also returns how many of the plugin's interfaces lead to no pod that was found.
func findPods(cache []cached, all links, plugin catalog.Running) (pods []live.Pod, strays int) {
	wiring, indexed := plugin.Row().Pods, all.byIndex()
	ofPlugin := func(link *netlink.LinkAttrs) bool {
		if master := indexed[link.MasterIndex]; wiring.Bridged {
			return master != nil && master.Name == wiring.Interface
		}
		return wiring.Interface != "" && strings.HasPrefix(link.Name, wiring.Interface)
	}
	candidates := lists.Map(cache, func(c cached) live.Pod { return live.Pod{Name: c.name(), Space: c.space()} })
	for _, name := range files.List("/run/netns") {
		candidates = append(candidates, live.Pod{Space: "/run/netns/" + name})
	}
	tried, found := map[uint64]bool{}, map[string]bool{}
	for _, pod := range candidates {
		info := files.Stat(pod.Space)
		if info == nil || !info.Mode().IsRegular() || tried[info.Sys().(*syscall.Stat_t).Ino] {
			continue
		}
		tried[info.Sys().(*syscall.Stat_t).Ino] = true
		outside := attach(&pod, indexed)
		if outside == nil || pod.Name == "" && (!ofPlugin(outside) || plugin.Switched) {
			continue
		}
		switch {
		case !isUp(outside):
			pod.Flaw = live.LinkDown
		case wiring.Bridged && !plugin.Switched && !ofPlugin(outside):
			pod.Flaw = live.OffBridge
		}
		pod.Link, found[outside.Name] = outside.Name, true
		pods = append(pods, pod)
	}
	for _, link := range all {
		if link.Type() == "veth" && ofPlugin(link.Attrs()) && !found[link.Attrs().Name] && !slices.Contains(plugin.Helpers, link.Attrs().Name) {
			strays++
		}
	}
	slices.SortFunc(pods, func(a, b live.Pod) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Addresses[0].Compare(b.Addresses[0]))
	})
	return pods, strays
}

// inside calls look in the pod's namespace, unless the pod has ended.
func inside(pod live.Pod, look func()) {
	if space, err := netns.Open(pod.Space); err == nil {
		defer space.Close()
		_ = space.Do(func() error { look(); return nil })
	}
}

// attach fills in what the pod's namespace shows, and returns the host's end of its interface. That is nil if it has none.
func attach(pod *live.Pod, hostLinks map[int]*netlink.LinkAttrs) (outside *netlink.LinkAttrs) {
	inside(*pod, func() {
		addresses := addressesByLink()
		for _, link := range readLinks() {
			own := link.Attrs()
			peer := hostLinks[own.ParentIndex]
			if peer == nil || peer.ParentIndex != own.Index || peer.NetNsID < 0 || len(addresses[own.Index]) == 0 {
				continue
			}
			outside = peer
			for _, prefix := range addresses[own.Index] {
				if !pod.Address(prefix.Addr().Is6()).IsValid() {
					pod.Addresses = append(pod.Addresses, prefix.Addr())
				}
			}
			hasDefault := slices.ContainsFunc(mainRoutes(), func(r netlink.Route) bool { return prefixOf(r.Dst).Bits() <= 1 })
			switch {
			case !isUp(own):
				pod.Flaw = live.DownIn
			case !hasDefault:
				pod.Flaw = live.NoWayOut
			}
			return
		}
	})
	return outside
}

// IsPlain reports whether a socket in the pod's namespace meets the network as it is. A service mesh redirects such a
// socket to its sidecar, and a pod in a virtual machine does not use the namespace's sockets.
func IsPlain(pod live.Pod) (plain bool) {
	inside(pod, func() {
		plain = !slices.ContainsFunc(readLinks(), func(link netlink.Link) bool { return link.Type() == "tuntap" })
		for _, list := range []string{"ip_tables_names", "ip6_tables_names"} {
			tables, _ := os.ReadFile("/proc/thread-self/net/" + list)
			plain = plain && !strings.Contains(string(tables), "nat")
		}
		if rules, err := ruleset.Open(); err == nil {
			defer rules.Close()
			chains, err := rules.BaseChains()
			plain = plain && err == nil && len(chains) == 0
		}
	})
	return plain
}

// HasEnded reports whether the pod has lost its namespace or its interface.
func HasEnded(pod live.Pod) bool {
	_, err := netlink.LinkByName(pod.Link)
	return err != nil || !files.Exists(pod.Space)
}
