// Package command is kube_netprep as an operator runs it on a node: --check, --apply and --reset.
package command

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/result"
)

// Verb is what the command is asked to do.
type Verb string

// The verbs are the flags that ask for them.
const (
	Check Verb = "--check"
	Apply Verb = "--apply"
	Reset Verb = "--reset"
)

// Line is a command line that was understood.
type Line struct {
	Verb Verb
	// JSON asks for the module's result in place of text.
	JSON bool
	// Options are laid over the recorded ones. Their values are text, as in an ad-hoc command of Ansible's.
	Options map[string]any
}

// Parse reads the words after the program's name, in any order.
func Parse(arguments []string) (Line, error) {
	line := Line{Options: map[string]any{}}
	for _, word := range arguments {
		name, value, isOption := strings.Cut(word, "=")
		switch verb := Verb(word); {
		case word == "--json":
			line.JSON = true
		case (verb == Check || verb == Apply || verb == Reset) && line.Verb != "":
			return Line{}, fmt.Errorf("%s and %s cannot be given together; for a dry run of a reset, use --check state=absent", line.Verb, verb)
		case verb == Check || verb == Apply || verb == Reset:
			line.Verb = verb
		case !isOption || strings.HasPrefix(word, "-"):
			return Line{}, fmt.Errorf("%.80q is neither a flag nor an option such as kube_proxy_mode=nftables", word)
		case line.Options[name] != nil:
			return Line{}, fmt.Errorf("%.80q is given twice", name)
		default:
			line.Options[name] = value
		}
	}
	switch {
	case line.Verb == "":
		return Line{}, errors.New("one of --check, --apply and --reset is needed")
	case line.Verb == Reset && line.Options["state"] != nil:
		return Line{}, errors.New("--reset takes no state")
	}
	return line, nil
}

// Request lays the line over the options that were last applied. recorded says whether there were any.
func (l Line) Request() (request ansible.Request, recorded bool, err error) {
	args, err := state.ReadOptions()
	switch {
	case errors.Is(err, fs.ErrPermission):
		return request, false, fmt.Errorf("only root may read the options in %s; run this with sudo", node.OptionsFile)
	case err != nil:
		return request, false, fmt.Errorf("%s cannot be used (%w); remove it, and prepare the host again with all its options", node.OptionsFile, err)
	case args == nil && l.Verb == Apply && state.IsPrepared() && l.Options["state"] != "absent" && !l.describesHost():
		// The defaults would retire whatever the unknown options had asked for.
		return request, false, errors.New("this host was prepared, but its options are not on record; give them all as key=value, without remove_stale, or run the playbook once")
	}
	request = ansible.Request{Args: map[string]any{}, CheckMode: l.Verb == Check}
	maps.Copy(request.Args, args)
	maps.Copy(request.Args, l.Options)
	if l.Verb == Reset {
		request.Args["state"] = "absent"
	}
	return request, args != nil, nil
}

// describesHost reports whether the line says what the host needs, and does not ask to strip a node that is in use.
func (l Line) describesHost() bool {
	needs := lists.Where(slices.Collect(maps.Keys(l.Options)), func(name string) bool { return !slices.Contains(node.OptionsOfOneRun, name) })
	return len(needs) > 0 && l.Options["remove_stale"] == nil
}

// Succeeded reports whether the exit code is 0: the host is ready, or nothing is left to reset.
func (l Line) Succeeded(r result.Result) bool {
	if r.Failed || r.Outcome == nil {
		return false
	}
	pending := l.Verb == Check && r.Changed
	return r.Ready || r.Invocation.ModuleArgs["state"] == "absent" && !finding.Block(r.Findings) && !pending
}
