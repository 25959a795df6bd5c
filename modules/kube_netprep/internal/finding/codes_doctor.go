package finding

import "kube_netprep/modules/kube_netprep/internal/node"

// The findings about a cluster that runs. The doctor also gives those of the module and of the connectivity test.
var (
	ComponentDown = Doctor.declare("component_down", node.Error,
		"kubelet or kube-proxy does not run on a node of a running cluster. The connectivity test also gives it when kubelet's port does not answer.",
		"Start it, and read its log if it stops again.")
)
