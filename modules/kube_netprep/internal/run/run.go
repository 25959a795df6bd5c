// Package run connects the pure packages to a real host: it gives the engine its observers and appliers, and then runs the probes.
package run

import (
	"runtime/debug"
	"slices"
	"time"

	"kube_netprep/modules/kube_netprep/internal/advice"
	"kube_netprep/modules/kube_netprep/internal/engine"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/host/ufw"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/result"
	"kube_netprep/modules/kube_netprep/internal/timeline"
)

// lockMargin is how long another run may take beyond its package manager's timeout.
const lockMargin = 10 * time.Minute

// Request is one run of the module.
type Request struct {
	Options node.Options
	// Args are the options as the result echoes them. A run that prepares the host records those that were given.
	Args map[string]any
	// Inventory is what the role has read beside the options.
	Inventory node.Inventory
	// Check says that nothing may be changed.
	Check bool
	// Log may be nil.
	Log *timeline.Log
	// OnChange is called before each change, so that the caller can tell after a panic whether the host was touched.
	OnChange func()
}

// Inspect returns what the options mean on this host. It changes nothing and takes no lock.
func Inspect(opts node.Options) (*profile.Profile, *node.Facts) {
	facts := observe(opts, nil)
	facts.ModeAtStart = facts.Record.Mode
	return profile.Make(opts, facts), facts
}

// Do converges or resets the host, or in check mode says what that would take.
func Do(request Request) (result.Run, error) {
	opts := request.Options
	var unlock func()
	var err error
	request.Log.Time(timeline.Wait, state.LockFile, func() { unlock, err = state.Lock(request.Check, packageTimeout(opts)+lockMargin) })
	if err != nil {
		return result.Run{}, err
	}
	defer unlock()

	if !opts.Resets() {
		// A firewall with tens of thousands of rules is held whole. Under the usual soft limit, collecting would then take most of the time.
		debug.SetMemoryLimit(80 << 20)
	}
	h := &host{Request: request}
	e := engine.Engine{Look: h.look, Appliers: h.appliers(), Log: request.Log}
	var course *engine.Run
	if request.Check {
		course = e.Check()
	} else if course, err = e.Converge(); err != nil {
		return result.Run{}, err
	}
	// Recording a change that then failed, and taking the record back, changed nothing.
	if course.Last.Facts.Files[node.StateFile] == h.stateAtStart {
		course.Done = slices.DeleteFunc(course.Done, func(a node.Action) bool { return a.Name == node.StateFile })
	}
	if !request.Check && !opts.Resets() {
		h.recordOptions(course)
	}
	done := result.Run{Run: course, Check: request.Check}
	if course.Unsettled {
		done.Findings = []node.Finding{advice.Unsettled(course.Last.Actions())}
		return done, nil
	}
	return h.probe(done), nil
}

// host is the real machine, for the length of one run.
type host struct {
	Request
	// looked says that the two values after it have been taken from the first look.
	looked       bool
	modeAtStart  node.Mode
	stateAtStart node.File
	// inUseAtStart is the first look at a node in use.
	inUseAtStart *node.Facts
	// packageManager is that of the latest look.
	packageManager string
}

func (h *host) look(attempts node.Attempts) (planned *plan.Plan) {
	defer ufw.HoldStill()()
	facts := observe(h.Options, h.Log)
	if !h.looked {
		h.looked, h.modeAtStart, h.stateAtStart = true, facts.Record.Mode, facts.Files[node.StateFile]
		if facts.Kubernetes.InUse() && !h.Options.Resets() {
			h.inUseAtStart = facts
		}
	}
	facts.Inventory = h.Inventory
	facts.ModeAtStart, facts.Attempts, h.packageManager = h.modeAtStart, attempts, facts.Packages.Manager
	facts.Inert = h.Check
	if h.Options.Resets() || h.Options.RemoveStale {
		h.Log.Time(timeline.Observe, "what refers to kube-proxy's objects", func() { facts.Netfilter.Held = observeHeld(h.Options, facts) })
	}
	if h.Options.RemoveStale && facts.Kubernetes.InUse() {
		h.Log.Time(timeline.Observe, "what depends on this node", func() { observeDependents(facts) })
	}
	if !h.Options.Resets() && !facts.Image {
		h.Log.Time(timeline.Observe, "ports and firewall rules", func() { observeObstacles(profile.Make(h.Options, facts), facts) })
	}
	h.Log.Time(timeline.Plan, "all resources", func() { planned = plan.Make(h.Options, facts) })
	return planned
}

func packageTimeout(opts node.Options) time.Duration {
	return time.Duration(opts.PackageTimeout) * time.Second
}
