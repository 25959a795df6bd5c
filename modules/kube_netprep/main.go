// Command kube_netprep is an Ansible module that makes a Linux host ready for Kubernetes networking.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/spec"
)

// version is set by the linker, from galaxy.yml.
var version = "unreleased"

const usage = `kube_netprep makes this host ready for Kubernetes networking. It is an Ansible module:

  ansible all -b -m kube_netprep -a 'kube_proxy_mode=nftables'

Usage: kube_netprep FILE | --help | --version

FILE holds the options as one JSON object. Add "_ansible_check_mode": true to change nothing.
The result is one line of JSON. The exit code is 1 when the task failed, and 2 on a wrong command line.
`

func main() {
	// Most runs end before a first collection would pay off; the soft limit is for resetting a node with a huge ruleset.
	debug.SetGCPercent(200)
	debug.SetMemoryLimit(40 << 20)

	argument := ""
	if len(os.Args) == 2 {
		argument = os.Args[1]
	}
	switch {
	case argument == "--help" || argument == "-h":
		fmt.Print(usage, "\n", spec.Usage())
	case argument == "--version":
		fmt.Println("kube_netprep", version)
	case argument == "" || strings.HasPrefix(argument, "-"):
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	default:
		result := respond(argument)
		if err := ansible.Write(os.Stdout, result); err != nil || result.Failed {
			os.Exit(1)
		}
	}
}

// respond turns even a panic into a result, since Ansible shows anything else as a bare "MODULE FAILURE".
func respond(argumentsFile string) (r result) {
	var j job
	defer func() {
		if cause := recover(); cause != nil {
			r = failure(fmt.Sprintf("kube_netprep %s has a bug: %v\n%s", version, cause, debug.Stack()), j.moduleArgs)
			r.Changed = j.touched
		}
	}()
	return j.run(argumentsFile)
}
