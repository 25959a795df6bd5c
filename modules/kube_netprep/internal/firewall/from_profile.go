package firewall

import (
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

// hostPortChain begins the name of the chain that a pod with a hostPort gets.
const hostPortChain = "CNI-DN-"

// InputOf picks from the needs and the facts what the firewall's plan depends on.
func InputOf(needs *profile.Profile, facts *node.Facts) Input {
	opts := needs.Options
	return Input{
		Cluster: ClusterOf(needs, facts),
		Manage:  opts.ManageFirewall, PartialNodes: opts.PartialNodes, Reset: opts.Resets(), Retire: needs.Retire,
		InUse: needs.InUse, Force: opts.Force, ProxyRuns: needs.InUse && (needs.Running != "" || needs.Mode != node.NoProxy), Dependents: facts.Dependents,
		RecordedNodePorts: node.PortsIn(facts.Record.NodePorts), RecordLost: facts.RecordError != "" || !facts.Files[node.StateFile].Exists && facts.Files[node.SysctlFile].Exists,
		OperatorsGuard: slices.Contains(facts.Netfilter.Objects, operatorsGuard.table),
		Live:           !facts.Image, Boots: facts.Neighbours.Systemd,
		HostPorts: needs.InUse && slices.ContainsFunc(facts.Netfilter.Objects, func(o node.Object) bool { return strings.HasPrefix(o.Name, hostPortChain) }),
		Firewalls: facts.Neighbours.Firewalls, Guard: facts.Neighbours.Guard,
		Rules: facts.Rules, RulesUnread: facts.Netfilter.Unreadable, Packets: facts.HostPath,
		Failures: facts.Failures, Recorded: facts.Record.Owned.Of(node.KindFirewallRule),
	}
}

// ClusterOf picks from the needs and the facts what the questions depend on.
func ClusterOf(needs *profile.Profile, facts *node.Facts) Cluster {
	opts := needs.Options
	c := Cluster{
		Flows: needs.Flows, AllFlows: needs.Flows, Roles: opts.Roles, EtcdOnly: needs.EtcdOnly,
		FlowsOfEveryRole: needs.FlowsFor([]node.Role{node.ControlPlane, node.Etcd, node.Worker}), FlowsOfWorker: needs.FlowsFor([]node.Role{node.Worker}),
		Nodes: opts.ClusterNodes, Clients: opts.ClusterClients, EtcdClients: opts.EtcdClients, Pods: opts.PodSubnets, Services: opts.ServiceSubnets,
		IPv4: opts.IPv4, IPv6: opts.IPv6, NodePorts: opts.NodePorts, PodPorts: podpath.NodePorts(needs), APIServerPort: opts.APIServerPort,
		Addresses: opts.NodeAddresses, Network: facts.Network, Mode: needs.Mode,
		Plugin: needs.Plugin, PluginUnknown: !needs.EtcdOnly && !needs.KnowsPlugin(), LegacyIPTables: needs.Supply.LegacyIPTables(),
	}
	// firewalld checks all its rules anew for each interface that a zone names, and drops new connections meanwhile.
	c.Plugin.TunnelInterfaces = c.Plugin.TunnelInterfacesOf(needs.Tunnels, opts.IPv6, facts.Network)
	if len(opts.Roles) == 0 {
		c.AllFlows = c.FlowsOfEveryRole
	}
	for _, ipv6 := range c.stacks() {
		// A host without a default route has a node address all the same.
		c.Addresses = lists.Union(c.Addresses, podpath.NodeAddress(needs, facts, ipv6))
	}
	c.Addresses = lists.Where(c.Addresses, netip.Addr.IsValid)
	for _, tunnel := range needs.Tunnels {
		flow := node.Flow{Protocol: tunnel.Protocol, From: node.FromNodes}
		if tunnel.Port != 0 {
			flow.Ports = node.Ports{{First: int(tunnel.Port), Last: int(tunnel.Port)}}
		}
		c.TunnelFlows = append(c.TunnelFlows, flow)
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
