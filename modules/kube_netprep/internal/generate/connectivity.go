package main

// connectivityVariables are those of the connectivity entry point.
var connectivityVariables = []entryVariable{
	{"kube_netprep_connectivity_json", "path", "A file on the controller that gets the report as JSON.", nil},
	{"kube_netprep_connectivity_markdown", "path", "A file on the controller that gets the report as Markdown.", nil},
	{"kube_netprep_connectivity_fail", "bool", "After the report, fail the play if it has any error.", true},
	{"kube_netprep_connectivity_timeout", "raw", "How many seconds a probe waits for its answer, from 1 to 60.", 4},
	{"kube_netprep_connectivity_deadline", "raw", "After how many seconds a responder ends by itself. " +
		"With 0, that is worked out from the number of hosts and forks.", 0},
}
