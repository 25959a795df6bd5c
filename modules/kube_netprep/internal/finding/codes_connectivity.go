package finding

import "kube_netprep/modules/kube_netprep/internal/node"

// The findings of the tests between nodes.
var (
	DuplicateIdentity = Connectivity.declare("duplicate_identity", node.Error,
		"Several hosts have the same node address, MAC address, product UUID or host name.",
		"Give each host its own. For a shared address, set `ip` or `node_address` to one that the other nodes can reach.")
	FlowBlocked = Connectivity.declare("flow_blocked", node.Error,
		"A peer answers, but not on a port or protocol that its roles need. The message says whether a "+
			"host's own firewall or the network loses the packets, and names the rule where it can.",
		"Allow the flow between the node addresses, at the place that the message names.")
	MTUBlackHole = Connectivity.declare("mtu_black_hole", node.Error,
		"The path loses packets that are smaller than the interfaces' MTU, and sends no ICMP error.",
		"Raise the MTU of the network. Or lower that of the interfaces to `path_mtu`, and give the plugin `pod_mtu`.")
	MTUMismatch = Connectivity.declare("mtu_mismatch", node.Warning,
		"The nodes' interfaces have unequal MTUs, or a router reports a smaller MTU than they have.",
		"Give every node the same MTU, or give the plugin `pod_mtu`.")
	NotTested = Connectivity.declare("not_tested", node.Info,
		"Something could not be tested, for example on a host that is not prepared yet or is in use.",
		"The finding says what would make the test possible.")
	PeerUnreachable = Connectivity.declare("peer_unreachable", node.Error,
		"A peer answers nothing at its node address, not even a ping, or no interface has that address.",
		"Check the node address, and then the VLAN, the routes and the security group.")
	TunnelBroken = Connectivity.declare("tunnel_broken", node.Error,
		"Packets reach the tunnel's port, but UDP, TCP or a large transfer fails inside the tunnel. "+
			"For a plugin without a tunnel, the network drops packets that have pod addresses.",
		"Turn off the NIC's tunnel offload with the command in the finding. Without a tunnel, turn off the network's check of source and destination addresses.")
)
