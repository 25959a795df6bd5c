package main

// switchVariables are those of the switch_mode entry point.
var switchVariables = []entryVariable{
	{"kube_netprep_switch_batch", "raw", "How many workers move at once after the first: a number, or a share of the nodes.", "10%"},
	{"kube_netprep_switch_drain", "bool", "Drain each node before it moves.", false},
	{"kube_netprep_switch_timeout", "raw", "How many seconds kube-proxy may take to restart and write its rules, from 1 to 900.", 30},
	{"kube_proxy_nodeport_addresses", "raw", "The networks for kube-proxy's `nodePortAddresses`, if its ConfigMap has none.", nil},
}
