package advice

import (
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

// DoctorsTopic is what only the doctor tests. It gets a sentence of its own in the last line of a report.
const DoctorsTopic = "pods and Services"

// examinations each say how one subject was examined, or why it was not.
var examinations = []func(host) []node.Check{checksOfVerdicts, proxysNFT, runningCluster}

// Checks returns the checks that belong to no planner. A reset has none.
func Checks(needs *profile.Profile, facts *node.Facts) (checks []node.Check) {
	if needs.Options.Resets() {
		return nil
	}
	for _, examine := range examinations {
		checks = append(checks, examine(host{needs, facts})...)
	}
	return checks
}

func runningCluster(h host) []node.Check {
	if !h.InUse || h.EtcdOnly {
		return nil
	}
	return []node.Check{{
		Name: "cluster/pods-and-services", Outcome: node.Untested, Topic: DoctorsTopic,
		Reason: "the node is in use, and only the doctor tests the pods and Services that run on it",
	}}
}
