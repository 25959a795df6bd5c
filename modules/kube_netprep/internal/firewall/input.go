// Package firewall judges what firewalld and ufw do to a cluster's traffic, and plans the openings that let it through.
// The same openings are the printed fix and the changes of manage_firewall. It touches no machine.
package firewall

import (
	"net/netip"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Cluster is the traffic that a host must accept, and where it comes from.
type Cluster struct {
	// Flows are those of the host's roles, or of every node. AllFlows adds those of the other roles when the roles are not known.
	Flows, AllFlows []node.Flow
	// Nodes, Pods and Services are empty when nobody gave them. Clients is nil when nobody gave it, and then means anywhere.
	Nodes, Clients, EtcdClients, Pods, Services []netip.Prefix
	IPv4, IPv6                                  bool
	NodePorts                                   node.Ports
	// PodPorts are the TCP ports of the host that pods cannot do without.
	PodPorts node.Ports

	// Addresses are the node's own, and Network is the host's.
	Addresses []netip.Addr
	Network   node.Network
	// PodLinks and TunnelLinks are the plugin's interfaces, with * at the end for any ending. They are empty when not known.
	PodLinks, TunnelLinks []string
	// Tunnelled says that pod traffic between nodes goes through a tunnel, and CrossSubnet that it does so only to another subnet.
	Tunnelled, CrossSubnet bool

	// Mode is kube-proxy's.
	Mode node.Mode
	// PluginAppends and PluginInserts say that the plugin accepts pod traffic in iptables' chain FORWARD, after or before ufw's rules.
	PluginAppends, PluginInserts bool
	// PluginAdmits are the tunnels that it accepts ahead of ufw's rules.
	PluginAdmits []node.Flow
	// PluginBypasses says that it may forward pod traffic past netfilter.
	PluginBypasses bool
	// PluginAdmitsPods says that it usually accepts its pods' traffic to the host ahead of ufw's rules.
	PluginAdmitsPods bool
	// PluginUnknown says that nobody named the plugin or its tunnels, so Flows lacks its ports.
	PluginUnknown bool
	// PodsOnHostNetwork says that Pods may rightly overlap the nodes' own network.
	PodsOnHostNetwork bool
}

// stacks lists the IP stacks that are on. IPv6 is true.
func (c Cluster) stacks() []bool {
	var stacks []bool
	if c.IPv4 {
		stacks = append(stacks, false)
	}
	if c.IPv6 {
		stacks = append(stacks, true)
	}
	return stacks
}

func ofStack(prefixes []netip.Prefix, ipv6 bool) []netip.Prefix {
	var found []netip.Prefix
	for _, prefix := range prefixes {
		if prefix.Addr().Is6() == ipv6 {
			found = append(found, prefix)
		}
	}
	return found
}
