package advice

import (
	"fmt"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Unsettled says that these actions were taken and are needed again.
func Unsettled(actions []node.Action) node.Finding {
	first := actions[0]
	return finding.New(finding.VerifyFailed, first.Name,
		fmt.Sprintf("%s %s is still wrong after two rounds of changes, so something else on this host undoes them (pending actions: %d).", first.Kind, first.Name, len(actions)),
		"stop the program that manages "+first.Name+", and run again.")
}
