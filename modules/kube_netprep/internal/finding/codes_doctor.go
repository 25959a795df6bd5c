package finding

import "kube_netprep/modules/kube_netprep/internal/node"

// The findings about a cluster that runs. The doctor also gives those of the module and of the connectivity test.
var (
	ComponentDown = Doctor.declare("component_down", node.Error,
		"kubelet or kube-proxy does not run on a node of a running cluster. The connectivity test also gives it when kubelet's port does not answer.",
		"Start it, and read its log if it stops again.")
	PodUnreachable = Doctor.declare("pod_unreachable", node.Error,
		"A node cannot reach one of its own pods, or the pod has no way out. Its interface is down, off the bridge or without a route.",
		"Run the commands in the finding, or delete the pod so that it gets a new interface.")
	PodRouteBroken = Doctor.declare("pod_route_broken", node.Error,
		"A node's route, neighbour entry or FDB entry for another node's pods is missing or wrong.",
		"Run the commands in the finding, or restart the network plugin's pod on that node.")
	APIUnreachable = Doctor.declare("api_unreachable", node.Error,
		"Pods or a node cannot connect to the API server, and no rule or route explains it. It is a warning when one API server is down and the others serve.",
		"Look at the API server on the host that is named, and at the network on the way to it.")
	ServiceRulesStale = Doctor.declare("service_rules_stale", node.Error,
		"kube-proxy runs, but a node's rules lack a Service, keep a deleted one, or lead to a pod that is gone. "+
			"It is a warning when every node has the same wrong endpoint, since kube-proxy is then not to blame.",
		"Restart kube-proxy on that node, and read its log.")
	DNSBroken = Doctor.declare("dns_broken", node.Error,
		"A pod's lookups fail. The message names the hop: the node's cache, the Service, a DNS server or its upstream resolver. "+
			"It is a warning when the upstream resolver answers that it cannot resolve outside names either.",
		"Mend the hop that is named.")
	TableFull = Doctor.declare("table_full", node.Error,
		"The conntrack table, a neighbour table or the node's range of pod addresses is full. From 90% it is a warning.",
		"Run the commands in the finding.")
	PluginUnusable = Doctor.declare("plugin_unusable", node.Error,
		"No new pod can get a network on the node: the runtime cannot find the CNI configuration or its programs, or the plugin's own files or rules are wrong.",
		"Run the commands in the finding.")
	PolicyBlocks = Doctor.declare("policy_blocks", node.Info,
		"A NetworkPolicy stopped a test connection. That is no fault, so the doctor tried other pods.",
		"If the connection should work, change the policy.")
	TrafficLost = Doctor.declare("traffic_lost", node.Error,
		"A connection from a pod failed, and no rule, route or setting explains it. The message says where its packets were last seen. "+
			"It is a warning where a NetworkPolicy that cannot be traced may be the cause.",
		"Look at the place that is named.")
)
