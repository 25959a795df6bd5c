package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/command"
	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/probe/peer"
)

const (
	doctorFlag = "--doctor"
	// doctorTimeout is the default of the playbook too.
	doctorTimeout = 4 * time.Second
)

// asDoctor is the part of the doctor that one node can do alone.
func asDoctor(arguments []string) (exitCode int) {
	request, asJSON, err := parseDoctor(arguments)
	if err != nil {
		fmt.Fprintf(os.Stderr, "kube_netprep: %v\n\n%s", err, usage)
		return 2
	}
	diagnosis, err := peer.Consult(request, doctorTimeout)
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, "kube_netprep:", err)
	case asJSON:
		err = ansible.Write(os.Stdout, diagnosis)
	default:
		_, err = fmt.Print(command.DoctorText(diagnosis))
	}
	if err != nil || !diagnosis.OK {
		return 1
	}
	return 0
}

func parseDoctor(arguments []string) (request live.Request, asJSON bool, err error) {
	for _, word := range arguments {
		switch name, value, _ := strings.Cut(word, "="); {
		case word == doctorFlag:
		case word == "--json":
			asJSON = true
		case name == "pod":
			request.Pod = value
		case name == "target":
			request.Target = value
		default:
			return request, false, fmt.Errorf("%s takes only pod=NAMESPACE/NAME, target=HOST:PORT and --json, got: %.80q", doctorFlag, word)
		}
	}
	return request, asJSON, request.Validate()
}
