package catalog

import (
	"net/netip"

	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Kubernetes is what every node needs, whatever its plugin and mode.
var Kubernetes = Component{
	Name: "kubernetes", Evidence: Tested, WhenText: "Every host, unless it runs only etcd outside the cluster",
	Why:     "The host routes for its pods, and kubelet, the API server and the NodePorts must be reachable.",
	Sysctls: []string{sysctlconf.ForwardIPv4, sysctlconf.ForwardIPv6, sysctlconf.ForwardIPv6Default},
	Flows: []Flow{
		betweenNodes(node.TCP, "10250"),
		{Protocol: node.TCP, Ports: NodePorts, From: node.FromClients},
		{Protocol: node.UDP, Ports: NodePorts, From: node.FromClients},
		{Protocol: node.AnyProtocol, From: node.FromPods},
		{Protocol: node.TCP, Ports: APIServerPort, From: node.FromClients, Role: node.ControlPlane},
		betweenNodes(node.TCP, APIServerPort).on(node.ControlPlane),
	},
}

// Etcd is all that a host needs for the role of that name.
var Etcd = Component{
	Name: "etcd", Evidence: Read, WhenText: "`node_roles` has `etcd`",
	Why:   "Serves the API servers on one port, and its peers on another.",
	Flows: []Flow{betweenNodes(node.TCP, "2379-2380").on(node.Etcd)},
}

var etcdAddOns = []Component{{
	Name: Etcd.Name, Variant: "events cluster", Evidence: Read,
	When: func(c Cluster) bool { return c.EtcdEvents }, WhenText: "`etcd_events_cluster_enabled`",
	Why:   "kubespray can keep events in a second etcd cluster on the same hosts.",
	Flows: []Flow{betweenNodes(node.TCP, "2382-2383").on(node.Etcd)},
}}

// IsEtcdPort reports whether some etcd of a cluster serves on the port.
func IsEtcdPort(port uint16) bool { return 2379 <= port && port <= 2383 }

// KubeadmServices is the Service network of a cluster that kubeadm was told nothing about.
var KubeadmServices = netip.MustParsePrefix("10.96.0.0/12")
