package finding

import "kube_netprep/modules/kube_netprep/internal/node"

// The findings of a switch of kube-proxy's mode.
var (
	SwitchUnsafe = Switch.declare("switch_unsafe", node.Error,
		"Something that this cluster uses would stop working in the new mode, such as a NodePort on localhost or on a second address. "+
			"The message has the evidence. Nothing was changed.",
		"Do what the finding says, or accept the loss with `-e kube_netprep_ignore_findings=switch_unsafe`.")
)
