package main

// visitVariables are those of an entry point that visits each host three times.
func visitVariables(prefix string) []entryVariable {
	return []entryVariable{
		{prefix + "_json", "path", "A file on the controller that gets the report as JSON.", nil},
		{prefix + "_markdown", "path", "A file on the controller that gets the report as Markdown.", nil},
		{prefix + "_fail", "bool", "After the report, fail the play if it has any error.", true},
		{prefix + "_timeout", "raw", "How many seconds a probe waits for its answer, from 1 to 60.", 4},
		{prefix + "_deadline", "raw", "After how many seconds a responder ends by itself. " +
			"With 0, that is worked out from the number of hosts and forks.", 0},
	}
}

var (
	connectivityVariables = visitVariables("kube_netprep_connectivity")
	doctorVariables       = append(visitVariables("kube_netprep_doctor"),
		entryVariable{"kube_netprep_doctor_pod", "str", "A pod as NAMESPACE/NAME, from which to try `kube_netprep_doctor_target`.", nil},
		entryVariable{"kube_netprep_doctor_target", "str", "A TCP port as HOST:PORT, to which that pod makes one handshake.", nil})
)
