package finding

import "kube_netprep/modules/kube_netprep/internal/node"

// The findings about the firewall's verdicts and the host path test.
var (
	FirewallBlocks = Module.declare("firewall_blocks", node.Warning,
		"firewalld, ufw or a rule of your own stops cluster traffic. It blocks when that is certain.",
		"Run the commands in the finding.")
	IPTablesIncompatible = Module.declare("iptables_incompatible", node.Warning,
		"One of iptables' tables holds a rule that was written with nft, so iptables cannot list the table. It blocks when iptables cannot check a rule there either.",
		"Move the rule to a table of its own.")
	NFTIncompatible = Module.declare("nft_incompatible", node.Warning,
		"A named nft set that a newer nft wrote crashes the nft in kube-proxy's image, so that no Service works in nftables mode. It blocks when `kube_version` names a release without the fix.",
		"Use Kubernetes 1.33.11, 1.34.7, 1.35.4, 1.36 or later, or declare the set with `typeof`.")
	HostPathFailed = Module.declare("host_path_failed", node.Warning,
		"A connection of the [host path test](host-path-test.md) failed, and neither a firewall rule nor a route explains it. It blocks when the plugin and the pod subnets are known.",
		"Look for packet marks, address translation, traffic control or IPsec policies.")
	HostPathUntested = Module.declare("host_path_untested", node.Info,
		"The [host path test](host-path-test.md) could not run, or the host has changed since it last ran.",
		"Give the option that is named, or run without check mode.")
	RulesetFlushed = Module.declare("ruleset_flushed", node.Warning,
		"A restart of `nftables.service`, or a reload of firewalld or ufw, deletes the rules of Kubernetes.",
		"Run the commands in the finding.")
	IPTablesBackendsMixed = Module.declare("iptables_backends_mixed", node.Warning,
		"Both the legacy and the nft back end of iptables hold rules.",
		"Move every program to one back end, and reboot.")
	PodRouteCaptured = Module.declare("pod_route_captured", node.Warning,
		"A routing rule, often a VPN's, wins over the routes to pods. It blocks when `kube_pods_subnet` is known.",
		"Add the rule in the finding.")
	NotChecked = Module.declare("not_checked", node.Warning,
		"A file or the firewall's rules could not be read in full, so a problem there would be missed. It is info when the module does not run as root, and when it could not tell what a rule does to the cluster's traffic.",
		"Run as root, or mend what the message names.")
	VerifyFailed = Module.declare("verify_failed", node.Error,
		"The kernel refused a step of the packet test, or a change did not hold. In check mode it is a warning that the last test failed, and `ready` is false.",
		"Look at the step and the module that are named.")
	VerifySkipped = Module.declare("verify_skipped", node.Info,
		"No network namespace can be made here, so the packet test did not run.",
		"Run as root outside a restricted container.")
	StaleProxyState = Module.declare("stale_proxy_state", node.Warning,
		"Another kube-proxy mode left objects behind. It blocks on a node in use when their rules come before those of the running mode.",
		"Run with the same options and `remove_stale: true` once the chosen mode runs, or reset a node that is not in use.")
)
