package main

// connectivityVariables are those of the connectivity entry point.
var connectivityVariables = []entryVariable{
	{"kube_netprep_connectivity_json", "path", "A file on the controller that gets the report as JSON.", nil},
	{"kube_netprep_connectivity_markdown", "path", "A file on the controller that gets the report as Markdown.", nil},
	{"kube_netprep_connectivity_fail", "bool", "After the report, fail the play if it has any error.", true},
	{"kube_netprep_connectivity_timeout", "raw", "How many seconds a probe waits for its answer, from 1 to 60.", 4},
	{"kube_netprep_connectivity_deadline", "raw", "After how many seconds a responder ends by itself. " +
		"With 0, that is worked out from the number of hosts and forks.", 0},
}

var connectivityFindings = []collectionFinding{
	{"duplicate_identity", "Error", "Several hosts have the same node address, MAC address, product UUID or host name.",
		"Give each host its own. For a shared address, set `ip` or `node_address` to one that the other nodes can reach."},
	{"flow_blocked", "Error", "A peer answers, but not on a port or protocol that its roles need. The message says whether a " +
		"host's own firewall or the network loses the packets, and names the rule where it can.",
		"Allow the flow between the node addresses, at the place that the message names."},
	{"mtu_black_hole", "Error", "The path loses packets that are smaller than the interfaces' MTU, and sends no ICMP error.",
		"Raise the MTU of the network. Or lower that of the interfaces to `path_mtu`, and give the plugin `pod_mtu`."},
	{"mtu_mismatch", "Warning", "The nodes' interfaces have unequal MTUs, or a router reports a smaller MTU than they have.",
		"Give every node the same MTU, or give the plugin `pod_mtu`."},
	{"not_tested", "Info", "Something could not be tested, for example on a host that is not prepared yet or is in use.",
		"The finding says what would make the test possible."},
	{"peer_unreachable", "Error", "A peer answers nothing at its node address, not even a ping, or no interface has that address.",
		"Check the node address, and then the VLAN, the routes and the security group."},
	{"tunnel_broken", "Error", "Packets reach the tunnel's port, but UDP, TCP or a large transfer fails inside the tunnel. " +
		"For a plugin without a tunnel, the network drops packets that have pod addresses.",
		"Turn off the NIC's tunnel offload with the command in the finding. Without a tunnel, turn off the network's check of source and destination addresses."},
}
