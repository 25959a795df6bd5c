package main

import "fmt"

// collectionFinding explains a code that the collection's plugins give, and the module never does.
type collectionFinding struct{ code, severity, when, fix string }

// collectionFindings holds those codes by the part of the collection that gives them.
var collectionFindings = []struct {
	title, introduction string
	findings            []collectionFinding
}{
	{
		"Findings of the role",
		"The role adds these to the module's result. `ignore_findings` in `kube_netprep_options` waives them.",
		[]collectionFinding{
			{"cluster_group_missing", "Warning", "The inventory has kubespray's groups, but the host is not in `k8s_cluster`. " +
				"Its variables in `group_vars/k8s_cluster` were not read, so the host may have been prepared for the defaults.",
				"Import `kube_netprep.node.groups` before the play, or list the groups under `[k8s_cluster:children]`."},
			{"mode_disagreement", "Warning", "The host is prepared for one kube-proxy mode, and the installer will start another. " +
				"kubespray reads only the variable `kube_proxy_mode`, and k3s and RKE2 only `kube-proxy-arg`.",
				"Set the mode only where the installer reads it."},
			{"node_not_admitted", "Warning that blocks", "With `manage_firewall`, a node outside the play does not admit this host yet. " +
				"It happens when a new node is prepared with `--limit`.", "Prepare the whole cluster, without `--limit`."},
			{"peer_not_seen", "Warning", "With `manage_firewall`, a node has no address in the inventory and could not be asked for one. " +
				"The firewall keeps every node that it admitted before.",
				"Run again when the node answers, or give it the inventory variable `ip`."},
			{"reserved_ports_dropped", "Warning", "The host reserves ports beside the NodePort range. " +
				"kubespray replaces the live list with that range on every run.",
				"List the ports in `additional_sysctl`, and run `kube_netprep.node.kubespray` after kubespray as well as before it."},
		},
	},
	{
		"Findings of the audit",
		"These appear only in the audit's report, and cannot be waived.",
		[]collectionFinding{
			{"cluster_mode", "Warning", "Under `auto`, the host would pick one mode alone, and the role would give it the cluster's other mode.",
				"Run `kube_netprep.node.prepare`."},
			{"no_common_mode", "Error", "Under `auto`, no kube-proxy mode suits every host. The message names the hosts and the reasons.",
				"Mend or remove those hosts, or set `kube_proxy_mode` for the whole cluster."},
			{"not_examined", "Error", "The module gave no verdict on the host. Usually a variable is undefined or an option has a bad value. " +
				"The connectivity test also gives it when it could test no pair, or when probes failed on a host that was starved of CPU.",
				"Mend what the message names."},
			{"unreachable", "Error", "Ansible could not connect to the host.", "Restore the connection, or leave the host out."},
		},
	},
	{
		"Findings of the connectivity test",
		"These appear only in the report of the [connectivity test](connectivity.md), and cannot be waived. " +
			"It also gives the audit's `not_examined` and `unreachable`.",
		connectivityFindings,
	},
}

func addCollectionFindings(p *page) {
	for _, part := range collectionFindings {
		p.add("# "+part.title, part.introduction)
		for _, finding := range part.findings {
			p.add("## "+finding.code, fmt.Sprintf("**%s.** %s", finding.severity, finding.when), "Fix: "+finding.fix)
		}
	}
}
