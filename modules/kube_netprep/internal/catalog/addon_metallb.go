package catalog

import "kube_netprep/modules/kube_netprep/internal/node"

// MetalLB is the name of its row.
const MetalLB = "MetalLB"

var metalLB = Component{
	Name: MetalLB, Evidence: Read,
	When: func(c Cluster) bool { return c.MetalLB }, WhenText: "`metallb_enabled`",
	Why:   "Its speakers tell each other which of them are alive.",
	Flows: []Flow{betweenNodes(node.TCP, "7946"), betweenNodes(node.UDP, "7946")},
}
