package advice

import (
	"fmt"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// anotherCluster compares the options with what runs. It speaks only where no interface at all fits them, since a
// cluster may have a second plugin or a second pool of addresses.
func anotherCluster(h host) []node.Finding {
	if h.EtcdOnly && slices.ContainsFunc(h.facts.Kubernetes.Processes, func(p node.Process) bool { return p.Name == "kubelet" }) {
		return one(finding.ClusterDiffers, "node_roles", "node_roles has only etcd, but kubelet runs on this host.", "add worker or control_plane to node_roles.")
	}
	pods := lists.Where(catalog.PodNetworks(h.facts.Network), func(r node.Route) bool { return catalog.AnyPluginMakes(r.Link) })
	if !h.InUse || h.EtcdOnly || len(pods) == 0 {
		return nil
	}
	var findings []node.Finding
	if h.Plugin.Pods.Interface != "" && !slices.ContainsFunc(pods, func(r node.Route) bool { return h.Plugin.Makes(r.Link) }) {
		findings = one(finding.ClusterDiffers, "kube_network_plugin",
			fmt.Sprintf("the host was judged for %s, but its pods are behind %s, which %[1]s does not make.", h.Plugin.Name, pods[0].Link),
			"set kube_network_plugin to the plugin that runs.")
	}
	if subnets := h.Options.PodSubnets; len(subnets) > 0 && !slices.ContainsFunc(pods, func(r node.Route) bool { return slices.ContainsFunc(subnets, r.Destination.Overlaps) }) {
		findings = append(findings, one(finding.ClusterDiffers, "kube_pods_subnet",
			fmt.Sprintf("the pods on %s are in %s, which is outside kube_pods_subnet.", pods[0].Link, node.NetworkText(pods[0].Destination)),
			"set kube_pods_subnet to the cluster's pod subnet.")...)
	}
	return findings
}
