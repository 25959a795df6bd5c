package finding

import "kube_netprep/modules/kube_netprep/internal/node"

// The findings about changing a firewall, and a node that is in use.
var (
	FirewallUnsaved = Module.declare("firewall_unsaved", node.Error,
		"`manage_firewall` must reload firewalld, and that would discard rules that were added without `--permanent`, or load saved ones that could shut someone out. Nothing was changed.",
		"Save or discard those rules, and run again.")
	FirewallFailed = Module.declare("firewall_failed", node.Error,
		"firewalld or ufw cannot be changed, or rejected the change. Its previous files were put back.",
		"Mend what the message names, and run again.")
	FirewallKept = Module.declare("firewall_kept", node.Info,
		"Kubernetes runs on the host, so firewall rules that are no longer needed stay.",
		"Run with `remove_stale` once nothing depends on them.")
	NodeInUse = Module.declare("node_in_use", node.Error,
		"A reset was asked for while the node has pods, or while kubelet, kube-proxy, k3s, rke2, kubelite, the API server or the cluster's etcd runs.",
		"Drain the node and stop them, or set `force: true`.")
	ModeChange = Module.declare("mode_change", node.Warning,
		"kube-proxy runs in another mode. The message says what will behave differently.",
		"Switch kube-proxy, then run with the same options and `remove_stale: true`.")
)
