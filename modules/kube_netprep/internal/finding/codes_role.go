package finding

import "kube_netprep/modules/kube_netprep/internal/node"

// The findings that the role and the audit add to those of the module.
var (
	ClusterGroupMissing = Role.declare("cluster_group_missing", node.Warning,
		"The inventory has kubespray's groups, but the host is not in `k8s_cluster`. "+
			"Its variables in `group_vars/k8s_cluster` were not read, so the host may have been prepared for the defaults.",
		"Import `kube_netprep.node.groups` before the play, or list the groups under `[k8s_cluster:children]`.")
	ModeDisagreement = Role.declare("mode_disagreement", node.Warning,
		"The host is prepared for one kube-proxy mode, and the installer will start another. "+
			"kubespray reads only the variable `kube_proxy_mode`, and k3s and RKE2 only `kube-proxy-arg`.",
		"Set the mode only where the installer reads it.")
	NodeNotAdmitted = Role.declare("node_not_admitted", node.Warning,
		"With `manage_firewall`, a node outside the play does not admit this host yet. "+
			"It happens when a new node is prepared with `--limit`. It blocks.",
		"Prepare the whole cluster, without `--limit`.")
	PeerNotSeen = Role.declare("peer_not_seen", node.Warning,
		"With `manage_firewall`, a node could not be asked for its addresses, and the inventory may not have them all. "+
			"The firewall keeps every node that it admitted before.",
		"Run again when the node answers, or list the nodes in `cluster_nodes`.")
	ReservedPortsDropped = Role.declare("reserved_ports_dropped", node.Warning,
		"The host reserves ports beside the NodePort range. "+
			"kubespray replaces the live list with that range on every run.",
		"List the ports in `additional_sysctl`, and run `kube_netprep.node.kubespray` after kubespray as well as before it.")
	VariableIgnored = Role.declare("variable_ignored", node.Warning,
		"The inventory sets an option such as `manage_firewall`, `cluster_clients` or `network_dataplane` under a name that the role does not read. "+
			"With a managed firewall, an ignored `cluster_clients` is an error.",
		"Name it `kube_netprep_<option>`, such as `kube_netprep_cluster_clients`.")
	InventoryNotRead = Role.declare("inventory_not_read", node.Warning,
		"The installer takes settings from a place that the role has not read, so the host may be judged for another cluster than will be built. "+
			"It happens on kubespray's inventory without kubespray's defaults, and on that of rancherfederal/rke2-ansible.",
		"Set `kube_netprep_kubespray`, or give the options that the message names.")
	ModeExperimental = Role.declare("mode_experimental", node.Warning,
		"RKE2 has nftables mode only from 1.34.10, 1.35.7 and 1.36.3, and calls it experimental. On those releases it is an info.",
		"Upgrade RKE2, or use iptables mode.")
	ClusterMode = Audit.declare("cluster_mode", node.Warning,
		"Under `auto`, the host would pick one mode alone, and the role would give it the cluster's other mode.",
		"Run `kube_netprep.node.prepare`.")
	NoCommonMode = Audit.declare("no_common_mode", node.Error,
		"Under `auto`, no kube-proxy mode suits every host. The message names the hosts and the reasons.",
		"Mend or remove those hosts, or set `kube_proxy_mode` for the whole cluster.")
	NotExamined = Audit.declare("not_examined", node.Error,
		"The module gave no verdict on the host. Usually a variable is undefined or an option has a bad value. "+
			"The connectivity test also gives it when it could test no pair, or when probes failed on a host that was starved of CPU.",
		"Mend what the message names.")
	Unreachable = Audit.declare("unreachable", node.Error,
		"Ansible could not connect to the host.",
		"Restore the connection, or leave the host out.")
)
