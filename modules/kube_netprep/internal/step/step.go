// Package step holds the typed changes that planners return and appliers carry out. A step is a plain value.
package step

import (
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Resource says which applier carries a step out.
type Resource string

// The resources. Each has one planner under resource/, apart from the record, which the plan as a whole decides.
const (
	Packages     Resource = "packages"
	Modules      Resource = "modules"
	Sysctls      Resource = "sysctls"
	Files        Resource = "files"
	ProxyObjects Resource = "proxy objects"
	Firewall     Resource = "firewall"
	Daemons      Resource = "daemons"
	Record       Resource = "record"
)

// Step is one change to a host.
type Step interface {
	Resource() Resource
	// Action is the step as the result lists it. Its kind and name identify the step when it fails.
	Action() node.Action
	// Undo is the step that takes this one back. It is nil for a change that stays, such as a loaded module.
	Undo() Step
}

// Pasteable is a step that an operator can also take by hand.
type Pasteable interface {
	Step
	// Command has the same effect when it is pasted into a root shell.
	Command() string
}

// Remedy is the answer to a finding. Its steps are both the commands that the finding prints and the changes that a
// manage_* option makes, so the two cannot differ.
type Remedy struct {
	Text  string
	Steps []Pasteable
}

// String is a finding's fix. It ends with the commands, so that they can be pasted.
func (r Remedy) String() string {
	if len(r.Steps) == 0 {
		return r.Text
	}
	commands := make([]string, len(r.Steps))
	for i, s := range r.Steps {
		commands[i] = s.Command()
	}
	return r.Text + ": " + strings.Join(commands, " && ")
}
