// Command kube_netprep is an Ansible module that makes a Linux host ready for Kubernetes networking.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/result"
	"kube_netprep/modules/kube_netprep/internal/run"
	"kube_netprep/modules/kube_netprep/internal/spec"
	"kube_netprep/modules/kube_netprep/internal/timeline"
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
		r := respond(argument)
		if err := ansible.Write(os.Stdout, r); err != nil || r.Failed {
			os.Exit(1)
		}
	}
}

// traceVerbosity is that of -vvv.
const traceVerbosity = 3

func respond(argumentsFile string) result.Result {
	request, err := ansible.ReadRequest(argumentsFile)
	if err != nil {
		return result.Failure(err.Error(), nil)
	}
	return perform(request)
}

// perform turns even a panic into a result, since Ansible shows anything else as a bare "MODULE FAILURE".
func perform(request ansible.Request) (r result.Result) {
	var moduleArgs map[string]any
	touched := false
	fail := func(msg string) result.Result {
		failure := result.Failure(msg, moduleArgs)
		failure.Changed = touched
		return failure
	}
	defer func() {
		if cause := recover(); cause != nil {
			r = fail(fmt.Sprintf("kube_netprep %s has a bug: %v\n%s", version, cause, debug.Stack()))
		}
	}()

	opts, moduleArgs, err := run.Parse(request.Args)
	if err != nil {
		return fail(err.Error())
	}
	var log *timeline.Log
	if request.Verbosity >= traceVerbosity {
		log = &timeline.Log{}
	}
	done, err := run.Do(run.Request{Options: opts, Check: request.CheckMode, Log: log, OnChange: func() { touched = true }})
	if err != nil {
		return fail(err.Error())
	}
	r = result.Of(done, request.Diff)
	r.Invocation.ModuleArgs, r.Trace = moduleArgs, log.Entries()
	return r
}
