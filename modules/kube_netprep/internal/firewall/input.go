// Package firewall owns the question "would this packet pass?", and plans the openings that let the cluster's traffic through.
//
// It holds the only list of questions (questions.go), the only list of openings (openings.go) and the wording
// (findings.go). Saved files, the kernel's rules and test packets are sources of evidence. The packages below it are the
// dialects, which read evidence and print openings. It touches no machine.
package firewall

import (
	"net/netip"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Cluster is the traffic that a host must accept, and where it comes from.
type Cluster struct {
	// Flows are those of the host's roles, or of every node. AllFlows adds those of the other roles when the roles are not known.
	Flows, AllFlows []node.Flow
	// FlowsOfEveryRole are what this host may have to send, FlowsOfWorker those that every node takes, and TunnelFlows the plugin's tunnels.
	FlowsOfEveryRole, FlowsOfWorker, TunnelFlows []node.Flow
	// Roles is empty when they are not known.
	Roles    []node.Role
	EtcdOnly bool
	// Nodes, Pods and Services are empty when nobody gave them. Clients is nil when nobody gave it, and then means anywhere.
	Nodes, Clients, EtcdClients, Pods, Services []netip.Prefix
	IPv4, IPv6                                  bool
	NodePorts                                   node.Ports
	// PodPorts are the TCP ports of the host that pods cannot do without.
	PodPorts      []uint16
	APIServerPort uint16

	// Addresses are the node's own, and Network is the host's.
	Addresses []netip.Addr
	Network   node.Network
	// Mode is kube-proxy's.
	Mode   node.Mode
	Plugin catalog.Component
	// LegacyIPTables says that the plugin and kube-proxy will write to the legacy back end.
	LegacyIPTables bool
	// PluginUnknown says that nobody named the plugin or its tunnels, so Flows lacks its ports.
	PluginUnknown bool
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
