package firewall

import (
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

const kubeletPort = 10250

// hostPortChain begins the name of the chain that a pod with a hostPort gets.
const hostPortChain = "CNI-DN-"

// InputOf picks from the needs and the facts what the firewall's plan depends on.
func InputOf(needs *profile.Profile, facts *node.Facts) Input {
	opts := needs.Options
	passed, lost := podpath.ForFirewalls(needs, facts)
	return Input{
		Cluster: clusterOf(needs, facts.Network),
		Manage:  opts.ManageFirewall, PartialNodes: opts.PartialNodes, Reset: opts.Resets(), Retire: needs.Retire,
		InUse: needs.InUse, Force: opts.Force, ProxyRuns: needs.InUse && (needs.Running != "" || needs.Mode != node.NoProxy), Dependents: facts.Dependents,
		RecordedNodePorts: node.PortsIn(facts.Record.NodePorts), RecordLost: facts.RecordError != "" || !facts.Files[node.StateFile].Exists && facts.Files[node.SysctlFile].Exists,
		OperatorsGuard: slices.Contains(facts.Netfilter.Objects, operatorsGuard.table),
		OwnRulesFilter: slices.ContainsFunc(facts.Netfilter.BaseChains, func(c node.FilterChain) bool { return c.Hook == node.Input && c.DropPolicy }),
		Live:           !facts.Image, Boots: facts.Neighbours.Systemd,
		HostPorts: needs.InUse && slices.ContainsFunc(facts.Netfilter.Objects, func(o node.Object) bool { return strings.HasPrefix(o.Name, hostPortChain) }),
		Firewalls: facts.Neighbours.Firewalls, Guard: facts.Neighbours.Guard,
		Packets:  Packets{Passed: passed, Lost: lost},
		Failures: facts.Failures, Recorded: facts.Record.Owned.Of(node.KindFirewallRule),
	}
}

func clusterOf(needs *profile.Profile, network node.Network) Cluster {
	opts, pods := needs.Options, needs.Plugin.Pods
	c := Cluster{
		Flows: needs.Flows, AllFlows: needs.Flows,
		Nodes: opts.ClusterNodes, Clients: opts.ClusterClients, IPv4: opts.IPv4, IPv6: opts.IPv6, NodePorts: opts.NodePorts,
		Pods: opts.PodSubnets, Services: opts.ServiceSubnets, EtcdClients: opts.EtcdClients, CrossSubnet: pods.CrossSubnet,
		PodPorts:  node.Ports{{First: kubeletPort, Last: kubeletPort}},
		Addresses: opts.NodeAddresses, Network: network,
		PodLinks: pods.Links(), TunnelLinks: needs.Plugin.TunnelInterfaces, Tunnelled: len(needs.Tunnels) > 0, Mode: needs.Mode,
		PluginAppends: pods.Forward == catalog.Appended, PluginInserts: pods.Forward == catalog.Inserted,
		PluginBypasses: needs.Plugin.Dataplane == "ebpf" || pods.OnHostNetwork, PluginAdmitsPods: pods.AdmitsPods,
		PluginUnknown: !needs.EtcdOnly && !needs.KnowsPlugin(), PodsOnHostNetwork: pods.OnHostNetwork,
	}
	if len(opts.Roles) == 0 {
		c.AllFlows = needs.FlowsFor([]node.Role{node.ControlPlane, node.Etcd, node.Worker})
	}
	if len(opts.Roles) == 0 || slices.Contains(opts.Roles, node.ControlPlane) {
		c.PodPorts = c.PodPorts.Union(node.Ports{{First: int(opts.APIServerPort), Last: int(opts.APIServerPort)}})
	}
	for _, tunnel := range needs.Tunnels {
		flow := node.Flow{Protocol: tunnel.Protocol, From: node.FromNodes}
		if tunnel.Port != 0 {
			flow.Ports = node.Ports{{First: int(tunnel.Port), Last: int(tunnel.Port)}}
		}
		if pods.AdmitsTunnel {
			c.PluginAdmits = append(c.PluginAdmits, flow)
		}
	}
	return c
}

// Omissions returns what manage_firewall needs and the options lack. The installer may supply the pod subnet.
func Omissions(given node.Options) (problems []node.Problem) {
	if !given.ManageFirewall || given.Resets() {
		return nil
	}
	needs := profile.OnAnyHost(given)
	add := func(option, message string) {
		problems = append(problems, node.Problem{Option: option, Message: message})
	}
	if len(given.ClusterNodes) == 0 && !given.PartialNodes {
		add("cluster_nodes", "manage_firewall needs cluster_nodes, since it opens kubelet, etcd and the tunnel to the nodes alone")
	}
	if slices.ContainsFunc(node.Merge(given.ClusterNodes...), func(p netip.Prefix) bool { return p.Bits() == 0 }) {
		add("cluster_nodes", "cluster_nodes holds every address, so manage_firewall would open kubelet, etcd and the tunnel to everyone")
	}
	if given.EtcdClients != nil && len(given.EtcdClients) == 0 {
		add("etcd_clients", "etcd_clients is empty, so not even the API server could reach etcd; give the control plane and etcd's hosts")
	}
	if slices.ContainsFunc(node.Merge(given.EtcdClients...), func(p netip.Prefix) bool { return p.Bits() == 0 }) {
		add("etcd_clients", "etcd_clients holds every address, so manage_firewall would open etcd to everyone")
	}
	for _, ipv6 := range (Cluster{IPv4: given.IPv4, IPv6: given.IPv6}).stacks() {
		if !needs.EtcdOnly && len(ofStack(needs.Options.PodSubnets, ipv6)) == 0 {
			add("kube_pods_subnet", "manage_firewall needs the IPv"+node.Opening{IPv6: ipv6}.Stack()+" subnet of the pods in kube_pods_subnet")
		}
	}
	return problems
}
