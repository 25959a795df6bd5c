// Package running finds what runs on a node of a cluster: its pods, plugin, tunnels and Services. It asks neither the
// API server nor the container runtime, reads no file of a pod, and loads no module.
package running

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/kubelet"
	"kube_netprep/modules/kube_netprep/internal/host/kubernetes"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/host/network"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const files = hostfs.Host

// Observe looks at the node, which the report calls host.
func Observe(host string) *live.View {
	processes := process.Find(files, slices.Concat(kubernetes.Programs, []string{containerd, crio, kubelet.Resolved})...)
	v := &live.View{Host: host, Programs: programStates(processes)}
	v.Agent = agent(v.Programs)
	v.LacksAPIServer = v.Programs[kubernetes.APIServer] != live.Running && files.First(catalog.APIServerKeys...) != ""
	installer := catalog.InstallerNamed(v.Agent.Installer)
	installer.ConfigFiles = lists.Union(installer.ConfigFiles, v.Agent.KubeletConfig)
	told, member := kubelet.Observe(files, installer, processes), kubelet.ObserveMembership(files, installer, processes)
	v.NodeName = member.NodeName

	seen := network.Observe()
	v.Routing = seen.Routing
	links := readLinks()
	if v.IsNode() {
		v.CNI = readCNI(processes)
		v.Plugin = catalog.Recognise(slices.Concat(links.names(), v.CNI.Programs))
		cache := readCache()
		v.Pods, v.Strays = findPods(cache, links, v.Plugin)
		readWiring(v, links)
		v.Proxies, v.ProxyUnread = readProxies(kubernetes.Observe(processes).ProxyMode, seen)
		if v.ProxyLags = len(v.Proxies) > 0 && kubernetes.ProxyLags(); v.ProxyLags && v.Proxies[0].Mode == node.NFTables {
			v.FatalSets = ruleset.NewerSets()
		}
		v.DNS = readDNS(v, cache, member, told, seen)
		v.Tables = readTables(v)
	}
	for _, link := range seen.Links {
		for _, prefix := range link.Addresses {
			if prefix.Addr().IsGlobalUnicast() && !catalog.MadeByCluster(link.Name) {
				v.Networks = append(v.Networks, live.HostAddress{Prefix: prefix, Link: link.Name})
			}
		}
	}
	v.Addresses = nodeAddresses(v, slices.Concat(told.Addresses, told.NameAddresses, seen.DefaultSources))
	if v.IsNode() {
		v.NotForwarding = notForwarding(v, links)
	}
	return v
}

func programStates(processes []node.Process) map[string]live.ProgramState {
	states := map[string]live.ProgramState{}
	for _, p := range processes {
		if states[p.Name] == live.Running {
			continue
		}
		states[p.Name] = live.Running
		if strings.Contains(files.Text(fmt.Sprintf("/proc/%d/status", p.PID)), "\nState:\tT") {
			states[p.Name] = live.Frozen
		}
	}
	return states
}

// agent prefers what runs to what an earlier installation has left.
func agent(programs map[string]live.ProgramState) catalog.Agent {
	runs := func(a catalog.Agent) bool { return programs[a.Process] != "" }
	joined := lists.Where(catalog.Agents, func(a catalog.Agent) bool { return files.Exists(a.Sign) })
	unusual := lists.Where(catalog.Agents, runs)
	slices.Reverse(unusual)
	found, _ := lists.Find(slices.Concat(lists.Where(joined, runs), unusual, joined), func(catalog.Agent) bool { return true })
	return found
}

// nodeAddresses takes, for each IP stack of the pods, the first of kubelet's choices that the host has.
func nodeAddresses(v *live.View, choices []netip.Addr) (addresses []netip.Addr) {
	own := lists.Map(v.Networks, func(a live.HostAddress) netip.Addr { return a.Prefix.Addr() })
	pods := lists.Map(v.Subnets, netip.Prefix.Addr)
	for _, pod := range v.Pods {
		pods = append(pods, pod.Addresses...)
	}
	choices = slices.Concat(choices, lists.Map(v.Tunnels, func(t live.Tunnel) netip.Addr { return t.Local }), own)
	for _, ipv6 := range []bool{false, true} {
		ofStack := func(a netip.Addr) bool { return a.Is6() == ipv6 }
		address, found := lists.Find(choices, func(a netip.Addr) bool { return ofStack(a) && slices.Contains(own, a) })
		if found && (slices.ContainsFunc(pods, ofStack) || len(pods) == 0 && len(addresses) == 0) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// readDNS believes what the runtime gave a pod before what kubelet would give the next one.
func readDNS(v *live.View, cache []cached, member kubelet.Membership, told node.Kubelet, seen node.Network) live.DNS {
	dns := live.DNS{Domain: member.Domain}
	if len(member.DNS) > 0 {
		dns.Server = member.DNS[0]
	}
	for _, entry := range cache {
		given := entry.CapabilityArgs.DNS
		search, ofCluster := lists.Find(given.Searches, func(domain string) bool { return strings.HasPrefix(domain, "svc.") })
		if ofCluster && len(given.Servers) > 0 && slices.ContainsFunc(v.Pods, func(p live.Pod) bool { return p.Space == entry.space() }) {
			if server, err := netip.ParseAddr(given.Servers[0]); err == nil {
				dns.Server, dns.Domain = server, strings.TrimPrefix(search, "svc.")
				break
			}
		}
	}
	dns.Cached = slices.ContainsFunc(seen.Links, func(link node.Link) bool {
		return !slices.Contains(catalog.ServiceLinks, link.Name) && slices.ContainsFunc(link.Addresses, func(a netip.Prefix) bool { return a.Addr() == dns.Server })
	})
	file := told.Resolver
	if file.Path == "" {
		file = told.HostResolver
		// k3s and RKE2 look past systemd-resolved by themselves.
		if v.Agent.Installer != catalog.Kubeadm.Name && slices.ContainsFunc(file.Servers, netip.Addr.IsLoopback) {
			file = told.Upstream
		}
	}
	dns.Upstreams, dns.UpstreamFile = file.Servers, cmp.Or(file.Path, "/etc/resolv.conf")
	return dns
}
