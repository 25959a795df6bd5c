// Command kube_netprep is an Ansible module that makes a Linux host ready for Kubernetes networking.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/command"
	"kube_netprep/modules/kube_netprep/internal/host/modeswitch"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/peer"
	"kube_netprep/modules/kube_netprep/internal/result"
	"kube_netprep/modules/kube_netprep/internal/run"
	"kube_netprep/modules/kube_netprep/internal/spec"
	"kube_netprep/modules/kube_netprep/internal/timeline"
)

// version is set by the linker, from galaxy.yml.
var version = "unreleased"

const usage = `kube_netprep makes this host ready for Kubernetes networking.

Usage: kube_netprep --check | --apply | --reset  [OPTION=VALUE...] [--json]
       kube_netprep --doctor  [pod=NAMESPACE/NAME target=HOST:PORT] [--json]
       kube_netprep FILE | --help | --version

  --check  Compare the host with the options that were last applied. It changes nothing.
  --apply  Make the host ready.
  --reset  Undo the preparation, and remove what kube-proxy left behind.
  --doctor Say why this node's pods, Services or DNS fail. It changes nothing, and exits 1 when it finds a cause.
  --json   Print the module's result in place of text.

OPTION=VALUE is laid over the options that were last applied, and OPTION= unsets one.
The exit code is 0 when the host is ready or was reset, 1 when not, and 2 on a wrong command line.

With FILE it is an Ansible module. FILE holds the options as one JSON object, to which you can add
"_ansible_check_mode": true. The result is one line of JSON, and the exit code is 1 when the task failed.
A FILE of - is standard input.
`

func main() {
	// Most runs end before a first collection would pay off; the soft limit is for resetting a node with a huge ruleset.
	debug.SetGCPercent(200)
	debug.SetMemoryLimit(40 << 20)

	switch arguments := os.Args[1:]; {
	case slices.Contains(arguments, "--help") || slices.Contains(arguments, "-h"):
		fmt.Print(usage, "\nOptions:\n", spec.Usage())
	case slices.Equal(arguments, []string{"--version"}):
		fmt.Println("kube_netprep", version)
	case slices.Contains(arguments, doctorFlag):
		os.Exit(asDoctor(arguments))
	case slices.Equal(arguments, []string{peer.ResponderFlag}):
		serveConnectivity()
	case slices.Equal(arguments, []string{modeswitch.HolderFlag}):
		holdForSwitch()
	case slices.Equal(arguments, []string{ansible.StandardInput}),
		len(arguments) == 1 && arguments[0] != "" && !strings.HasPrefix(arguments[0], "-"):
		os.Exit(asModule(arguments[0]))
	default:
		os.Exit(asCommand(arguments))
	}
}

func asModule(argumentsFile string) (exitCode int) {
	spec.CompileAhead("options.json", "state.json")
	r, failed := respond(argumentsFile)
	if err := ansible.Write(os.Stdout, r); err != nil || failed {
		return 1
	}
	return 0
}

func asCommand(arguments []string) (exitCode int) {
	line, err := command.Parse(arguments)
	if err != nil {
		fmt.Fprintf(os.Stderr, "kube_netprep: %v\n\n%s", err, usage)
		return 2
	}
	var r result.Result
	request, recorded, err := line.Request()
	if err != nil {
		r = result.Failure(err.Error(), nil)
	} else {
		r = perform(request, run.ParseComplete)
	}
	if line.JSON {
		err = ansible.Write(os.Stdout, r)
	} else {
		_, err = fmt.Print(line.Text(r, recorded))
	}
	if err != nil || !line.Succeeded(r) {
		return 1
	}
	return 0
}

// traceVerbosity is that of -vvv.
const traceVerbosity = 3

func respond(argumentsFile string) (r any, failed bool) {
	request, err := ansible.ReadRequest(argumentsFile)
	if err != nil {
		return result.Failure(err.Error(), nil), true
	}
	if _, isVisit := request.Args[peer.Key]; isVisit {
		answer := visit(request)
		return answer, answer.Failed
	}
	if _, isVisit := request.Args[modeswitch.Key]; isVisit {
		answer := visitForSwitch(request)
		return answer, answer.Failed
	}
	done := perform(request, run.Parse)
	return done, done.Failed
}

func bug(cause any) string {
	return fmt.Sprintf("kube_netprep %s has a bug: %v\n%s", version, cause, debug.Stack())
}

// perform turns even a panic into a result, since Ansible shows anything else as a bare "MODULE FAILURE".
func perform(request ansible.Request, parse func(map[string]any) (node.Options, map[string]any, error)) (r result.Result) {
	var moduleArgs map[string]any
	touched := false
	fail := func(msg string) result.Result {
		failure := result.Failure(msg, moduleArgs)
		failure.Changed = touched
		return failure
	}
	defer func() {
		if cause := recover(); cause != nil {
			r = fail(bug(cause))
		}
	}()

	opts, moduleArgs, err := parse(request.Args)
	if err != nil {
		return fail(err.Error())
	}
	var log *timeline.Log
	if request.Verbosity >= traceVerbosity {
		log = &timeline.Log{}
	}
	done, err := run.Do(run.Request{Options: opts, Args: moduleArgs, Inventory: request.Inventory, Check: request.CheckMode, Log: log, OnChange: func() { touched = true }})
	if err != nil {
		return fail(err.Error())
	}
	r = result.Of(done, request.Diff)
	r.Invocation.ModuleArgs, r.Trace = moduleArgs, log.Entries()
	return r
}
