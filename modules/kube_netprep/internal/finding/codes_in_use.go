package finding

import "kube_netprep/modules/kube_netprep/internal/node"

// The findings about changing a firewall, and a node that is in use.
var (
	WouldDisrupt = Module.declare("would_disrupt", node.Error,
		"The node is in use, and the run would close or retire something that a tunnel, a pod, a peer or a listener depends on. Nothing was changed.",
		"Correct the option that left it out. If it is really meant to go, set `force: true`.")
	ClusterDiffers = Module.declare("cluster_differs", node.Warning,
		"The node is in use, and its interfaces show another plugin, pod subnet or role than the options give. The host keeps what it had, and is prepared for both.",
		"Correct the option. During a planned move, waive the finding.", WouldDisrupt)
	ClientsNotEnforced = Module.declare("clients_not_enforced", node.Warning,
		"`cluster_clients` is set, but others can still reach the API server or the NodePorts. The host has no firewall, or one of your own rules admits them.",
		"Turn firewalld or ufw on and set `manage_firewall`, or remove the rule that is named.", FirewallBlocks)
	FirewallUnsaved = Module.declare("firewall_unsaved", node.Error,
		"`manage_firewall` must reload firewalld, and that would discard settings that are loaded and not saved, or load saved ones that could shut someone out. Nothing was changed.",
		"Save or discard those rules, and run again.")
	FirewallFailed = Module.declare("firewall_failed", node.Error,
		"firewalld or ufw cannot be changed, or rejected the change. Its previous files were put back.",
		"Mend what the message names, and run again.")
	FirewallKept = Module.declare("firewall_kept", node.Info,
		"Kubernetes runs on the host, so firewall rules that are no longer needed stay.",
		"Run with the same options and `remove_stale` once nothing depends on them.")
	NodeInUse = Module.declare("node_in_use", node.Error,
		"A reset was asked for while the node has pods, or while kubelet, kube-proxy, k3s, rke2, kubelite, the API server or the cluster's etcd runs.",
		"Drain the node and stop them, or set `force: true`.")
	ModeChange = Module.declare("mode_change", node.Warning,
		"kube-proxy runs in another mode. The message says what will behave differently.",
		"Switch kube-proxy, then run with the same options and `remove_stale: true`.")
)
