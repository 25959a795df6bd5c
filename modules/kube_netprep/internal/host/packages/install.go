package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// plainName keeps out what a manager would take for an option, a file, a glob or, with apt's
// trailing minus, a removal.
const plainName pattern = `\A[A-Za-z0-9](?:[\w.+~-]*[A-Za-z0-9])?\z`

// Install adds the missing packages in one transaction that alters no other and brings no kernel.
// The timeout covers locks, one refresh and the download; unpacking runs to its end.
//
// When live repositories lack some of the names, nothing is installed, and only those have failed, as Unavailable.
// Otherwise each name that is still missing has failed. A name that was installed before is in neither result.
func Install(managerName string, names []string, timeout time.Duration) (installed []string, failed map[string]node.Failure) {
	index := slices.IndexFunc(managers, func(m manager) bool { return m.name == managerName })
	if index < 0 {
		return nil, failAll(names, node.Failure{Reason: "the host has no known package manager"})
	}
	if odd := without(names, plainName.matches); len(odd) > 0 {
		return nil, failAll(odd, node.Failure{Reason: "no package can have this name", Unavailable: true})
	}

	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	j := job{manager: managers[index], missing: unique(names)}
	err := j.converge(ctx)
	if err == nil {
		return j.installed, nil
	}
	if lacking, ok := errors.AsType[notOffered](err); ok && j.refreshed && j.refreshErr == nil {
		return j.installed, failAll(lacking.names, node.Failure{Reason: err.Error(), Unavailable: true})
	}
	return j.installed, failAll(j.missing, node.Failure{Reason: j.explain(err, timeout), Partial: j.partial})
}

// job is one call of Install.
type job struct {
	manager
	missing, installed []string
	// refreshed says that the one refresh is spent, and refreshErr how it went.
	refreshed  bool
	refreshErr error
	// lockErr is the last time that the manager was locked out.
	lockErr error
	// listing is the database as last read, and partial says that an install step changed it.
	listing string
	partial bool
}

// The ways in which a step can fail that decide what comes next.
type (
	lockedOut  struct{ error }
	timedOut   struct{ error }
	notOffered struct {
		error
		names []string
	}
	// final is a failure that newer package lists would not mend.
	final struct{ error }
)

// converge tries until the packages are there, waiting for locks and refreshing at most once.
func (j *job) converge(ctx context.Context) error {
	err := j.attempt(ctx)
	for err != nil {
		switch {
		case is[lockedOut](err):
			j.lockErr = err
			if awaitLock(ctx, j.locks); ctx.Err() != nil {
				return timedOut{err}
			}
		case is[final](err), is[timedOut](err), j.refreshed:
			return err
		default:
			if err = j.refreshLists(ctx); err != nil {
				continue
			}
		}
		err = j.attempt(ctx)
	}
	return nil
}

// refreshLists returns only what keeps the refresh from having happened. A repository that it
// missed may be one that we do not need.
func (j *job) refreshLists(ctx context.Context) error {
	result := j.step(ctx, j.refresh)
	err := j.judge(ctx, result)
	if is[lockedOut](err) || is[timedOut](err) {
		return err
	}
	j.refreshed = true
	if result.failed() || j.unreachable.matches(result.output) {
		j.refreshErr = errors.New(result.String())
	}
	return nil
}

// attempt starts from the database each time, since whoever had the lock may have changed it.
func (j *job) attempt(ctx context.Context) error {
	present, err := j.present(ctx)
	if err != nil {
		return err
	}
	if j.missing = without(j.missing, present); len(j.missing) == 0 {
		return nil
	}
	steering, err := j.resolve(ctx, present)
	if err != nil {
		return err
	}
	if j.preview != nil && j.download != nil {
		if err := j.judge(ctx, j.step(ctx, j.download, steering, j.missing)); err != nil {
			return err
		}
	}
	return j.commit(steering)
}

// resolve finds a transaction that only adds, and returns the options that lead to it.
func (j *job) resolve(ctx context.Context, present func(string) bool) ([]string, error) {
	spared, refusal := []string(nil), error(nil)
	for steering := []string(nil); ; steering = j.spare(spared) {
		result := j.step(ctx, j.planningStep(), steering, j.missing)
		if err := j.judge(ctx, result); err != nil {
			if refusal != nil && !is[lockedOut](err) && !is[timedOut](err) {
				return nil, refusal
			}
			return nil, err
		}
		planned := j.read(result.output)
		if planned.unreadable {
			return nil, final{fmt.Errorf("the list of changes that %s would make could not be read, so nothing was installed (%s)", j.program(), result)}
		}
		altered, kernels := j.sideEffects(planned, present)
		if len(altered)+len(kernels) == 0 {
			return steering, nil
		}
		if refusal == nil {
			refusal = j.refusal(altered, kernels)
		}
		more := unique(slices.Concat(spared, altered, kernels))
		if j.spare == nil || len(more) == len(spared) {
			return nil, refusal
		}
		spared = more
	}
}

func (j *job) planningStep() []string {
	if j.preview != nil {
		return j.preview
	}
	return j.download
}

// sideEffects returns the installed packages that a transaction would alter, and the kernels that it would bring.
func (j *job) sideEffects(planned transaction, present func(string) bool) (altered, kernels []string) {
	for _, name := range planned.added {
		switch {
		case j.hidesUpgrades && present(name):
			planned.altered = append(planned.altered, name)
		case kernelImage.matches(name):
			kernels = append(kernels, name)
		}
	}
	return unique(planned.altered), unique(kernels)
}

func (j *job) refusal(altered, kernels []string) error {
	var effects []string
	if len(altered) > 0 {
		effects = append(effects, "upgrade, replace or remove "+strings.Join(altered, ", "))
	}
	if len(kernels) > 0 {
		effects = append(effects, "install a kernel ("+strings.Join(kernels, ", ")+")")
	}
	return final{fmt.Errorf("%s would also %s, so nothing was installed", j.program(), strings.Join(effects, " and "))}
}

// commit runs the install step, which nothing interrupts, and judges it by the database.
func (j *job) commit(steering []string) error {
	before := j.listing
	result := j.step(context.Background(), j.install, steering, j.missing)

	const inventoryTimeout = 2 * time.Minute
	ctx, cancel := context.WithTimeout(context.Background(), inventoryTimeout)
	defer cancel()
	present, err := j.present(ctx)
	if err != nil {
		return final{err}
	}
	// A manager that was locked out did nothing: what changed meanwhile is the holder's doing.
	locked := j.busy.matches(result.output)
	j.partial = j.partial || !locked && j.listing != before
	j.installed = append(j.installed, without(j.missing, func(name string) bool { return !present(name) })...)
	j.missing = without(j.missing, present)

	switch err := errors.New(result.String()); {
	case len(j.missing) == 0:
		return nil
	case locked:
		return lockedOut{err}
	case j.download == nil:
		// This step was the download too, which old lists can fail.
		return err
	default:
		return final{err}
	}
}

// present reads the package database.
func (j *job) present(ctx context.Context) (func(name string) bool, error) {
	result := j.run(ctx, j.inventory)
	if result.failed() {
		if err := j.judge(ctx, result); is[lockedOut](err) || is[timedOut](err) {
			return nil, err
		}
		return nil, final{fmt.Errorf("the package database cannot be read: %s", result)}
	}
	j.listing = result.output
	names := j.listed.captures(result.output)
	return func(name string) bool { return slices.Contains(names, name) }, nil
}

func (j *job) step(ctx context.Context, arguments ...[]string) outcome {
	return j.run(ctx, slices.Concat([]string{j.program()}, j.options, slices.Concat(arguments...)))
}

// judge says how a step failed, if it did.
func (j *job) judge(ctx context.Context, result outcome) error {
	err, failed := errors.New(result.String()), result.failed(j.harmless...)
	// yum and tdnf pass over an unknown name and exit with 0.
	lacking := without(j.unknown.captures(result.output), func(name string) bool { return !slices.Contains(j.missing, name) })
	switch {
	case failed && ctx.Err() != nil:
		return timedOut{err}
	case failed && j.busy.matches(result.output):
		return lockedOut{err}
	case len(lacking) > 0:
		return notOffered{err, lacking}
	case failed:
		return err
	}
	return nil
}

// explain puts the likeliest cause of a failure first.
func (j *job) explain(err error, timeout time.Duration) string {
	switch {
	case is[timedOut](err):
		cause := fmt.Sprintf("timed out after %g s", timeout.Seconds())
		if h, seen := findHolder(j.locks); seen {
			cause += " while " + h.String()
		}
		cause += "; " + err.Error()
		// The time may have run out in a step that was only being tried again.
		if earlier := cmp.Or(j.lockErr, j.refreshErr); earlier != nil && earlier.Error() != err.Error() {
			cause += "; before that, " + earlier.Error()
		}
		return cause
	case j.refreshErr != nil && !is[final](err):
		return fmt.Sprintf("a repository could not be refreshed (%v); then %v", j.refreshErr, err)
	}
	return err.Error()
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func without(names []string, drop func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(names), drop)
}

func unique(names []string) []string {
	var kept []string
	for _, name := range names {
		if !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}

func failAll(names []string, failure node.Failure) map[string]node.Failure {
	failed := make(map[string]node.Failure, len(names))
	for _, name := range names {
		failed[name] = failure
	}
	return failed
}
