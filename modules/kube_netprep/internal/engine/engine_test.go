package engine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/engine"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// world stands for a host. It has named settings, and wants each to be on.
type world struct {
	wanted []string
	on     map[string]bool
	resets bool
	// fate decides what becomes of a step. Without it every step works.
	fate func(name string) engine.Outcome
	// stubborn plans a step again although it has failed, as no real planner may.
	stubborn bool
	// refuses makes any failure an error.
	refuses bool
	tried   []string
	looks   int
}

func newWorld(wanted ...string) *world { return &world{wanted: wanted, on: map[string]bool{}} }

func (w *world) look(attempts node.Attempts) *plan.Plan {
	w.looks++
	p := &plan.Plan{Profile: &profile.Profile{}}
	if w.resets {
		p.Options.State = "absent"
	}
	for _, name := range w.wanted {
		s := stepFor(name)
		_, failed := attempts.Failures.Of(s.Action().Kind, s.Action().Name)
		switch {
		case w.on[s.Action().Name]:
		case failed && w.refuses:
			p.Findings = append(p.Findings, node.Finding{Severity: node.Error})
		case !failed || w.stubborn:
			p.Steps = append(p.Steps, s)
		}
	}
	return p
}

func stepFor(name string) step.Step {
	switch {
	case name == "record":
		return step.RemoveRecord{}
	case strings.HasPrefix(name, "package"):
		return step.InstallPackage{Name: name}
	case strings.HasPrefix(name, "file"):
		return step.PutFile{Path: name, After: new("on")}
	}
	return step.SetSysctl{Name: name, Value: "on"}
}

func (w *world) apply(steps []step.Step) []engine.Outcome {
	return lists.Map(steps, func(s step.Step) engine.Outcome {
		action, outcome := s.Action(), engine.Outcome{Changed: true}
		if file, isFile := s.(step.PutFile); isFile && file.After == nil {
			w.on[action.Name] = false
			return outcome
		}
		w.tried = append(w.tried, action.Name)
		if w.fate != nil {
			outcome = w.fate(action.Name)
		}
		w.on[action.Name] = outcome.Changed
		return outcome
	})
}

func (w *world) engine() engine.Engine {
	return engine.Engine{Look: w.look, Appliers: map[step.Resource]engine.Applier{
		step.Packages: {Apply: w.apply, Batches: true},
		step.Files:    {Apply: w.apply, Batches: true},
		step.Sysctls:  {Apply: w.apply},
		step.Record:   {Apply: w.apply},
	}}
}

func (w *world) converge(t *testing.T) *engine.Run {
	t.Helper()
	run, err := w.engine().Converge()
	require.NoError(t, err)
	return run
}

var failure = engine.Outcome{Failure: &node.Failure{Reason: "no"}}

func failing(names ...string) func(string) engine.Outcome {
	return func(name string) engine.Outcome {
		if slices.Contains(names, name) {
			return failure
		}
		return engine.Outcome{Changed: true}
	}
}

func done(run *engine.Run) []string {
	return lists.Map(run.Done, func(a node.Action) string { return a.Name })
}

func TestARunTakesItsStepsAndLooksAgain(t *testing.T) {
	w := newWorld("a", "b")
	assert.Len(t, w.engine().Check().Last.Steps, 2)
	assert.Empty(t, w.tried, "a check takes no step")

	run := w.converge(t)
	assert.Equal(t, []string{"a", "b"}, done(run))
	assert.Empty(t, run.Last.Steps)
	assert.False(t, run.Unsettled)
	assert.Empty(t, w.converge(t).Done)
}

func TestAPreparationStopsAtAFailureAndAResetGoesOn(t *testing.T) {
	for resets, want := range map[bool][]string{false: {"a"}, true: {"a", "c"}} {
		w := newWorld("a", "b", "c", "record")
		w.fate, w.refuses, w.resets = failing("b"), true, resets
		run := w.converge(t)
		assert.Equal(t, want, done(run), "the record outlives a reset that left something")
		assert.True(t, run.Last.Refused())
	}
}

func TestAFailedStepIsNotTriedAgain(t *testing.T) {
	for _, stubborn := range []bool{false, true} {
		w := newWorld("a", "b")
		w.fate, w.stubborn = failing("b"), stubborn
		assert.Equal(t, stubborn, w.converge(t).Unsettled)
		assert.Equal(t, []string{"a", "b"}, w.tried)
	}
}

func TestAPackageIsFollowedByANewLook(t *testing.T) {
	w := newWorld("package1", "package2", "a")
	looksBefore := map[string]int{}
	w.fate = func(name string) engine.Outcome {
		looksBefore[name] = w.looks
		return engine.Outcome{Changed: true, Installed: name != "a"}
	}
	assert.Equal(t, []string{"package1", "package2"}, w.converge(t).Attempts.Installed)
	assert.Equal(t, map[string]int{"package1": 1, "package2": 1, "a": 2}, looksBefore)
}

func TestAChangeThatDoesNotHoldIsTriedTwice(t *testing.T) {
	w := newWorld("a")
	w.fate = func(string) engine.Outcome { return engine.Outcome{} }
	assert.True(t, w.converge(t).Unsettled)
	assert.Equal(t, []string{"a", "a"}, w.tried)
}

func TestAStepOfAnUnknownKindIsAnErrorBeforeAnyChange(t *testing.T) {
	w := newWorld("a", "package1")
	e := w.engine()
	delete(e.Appliers, step.Packages)
	_, err := e.Converge()
	assert.ErrorContains(t, err, "no applier takes the packages step for package1")
	assert.Empty(t, w.tried)
}

// Steps fail or do not hold at random, other programs undo them, and new needs keep appearing.
func TestEveryRunEnds(t *testing.T) {
	endings := map[string]int{}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		w := newWorld()
		need := func() {
			w.wanted = append(w.wanted, fmt.Sprint([]string{"key", "file", "package"}[random.IntN(3)], len(w.wanted)))
		}
		for range 1 + random.IntN(8) {
			need()
		}
		w.resets, w.stubborn, w.refuses = random.IntN(3) == 0, random.IntN(4) == 0, random.IntN(4) == 0
		trouble, first, failed := 1+random.IntN(6), len(w.wanted), map[string]bool{}
		w.fate = func(name string) engine.Outcome {
			require.False(t, failed[name], "seed %d: %s was tried again", seed, name)
			require.LessOrEqual(t, w.looks, 2*first+9, "seed %d", seed)
			switch random.IntN(2 * trouble) {
			case 0:
				need()
				failed[name] = true
				return failure
			case 1:
				delete(w.on, w.wanted[random.IntN(len(w.wanted))])
				return engine.Outcome{Installed: strings.HasPrefix(name, "package")}
			}
			return engine.Outcome{Changed: true}
		}
		switch run := w.converge(t); {
		case run.Unsettled:
			endings["unsettled"]++
		case run.Last.Refused():
			endings["refused"]++
		default:
			require.Empty(t, run.Last.Steps, "seed %d", seed)
			endings["converged"]++
		}
	}
	assert.Len(t, endings, 3, "each way to end was met")
}
