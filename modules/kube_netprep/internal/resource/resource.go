// Package resource holds what the planners below it share. A planner is a pure function: it takes the needs, and the
// facts with what we own and what has already failed, and changes neither. A reset is the plan for no needs.
package resource

import (
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// Plan is what one planner returns.
type Plan struct {
	// Steps are in the order in which they must be taken. One that has failed, or cannot work, is left out and has a finding.
	Steps    []step.Step
	Findings []node.Finding
	// Checks are what the planner examined, or should have and could not.
	Checks []node.Check
	// Lasting are findings about the steps themselves, which a look at the host afterwards can no longer show.
	Lasting []node.Finding
	// Ahead must be on record before the steps are taken, so that a reset can undo a run that was cut off.
	Ahead node.OwnedList
	// Owned is all that we own of this resource once they have been taken.
	Owned node.OwnedList
}
