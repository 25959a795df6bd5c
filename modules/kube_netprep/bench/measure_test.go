//go:build bench

// Package bench_test holds the benchmarks. Each prints its figures and fails past its limit.
package bench_test

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const megabyte = 1e6

// program is a command on a host.
type program struct {
	host *lab.Host
	line string
}

// converged prepares a host, and returns the run of the module that then has nothing to change.
func converged(t *testing.T, h *lab.Host, args lab.Args) program {
	t.Helper()
	h.MustApply(args)
	text, err := json.Marshal(args)
	require.NoError(t, err)
	h.WriteFile("/run/args.json", string(text))
	run := program{h, lab.ModulePath + " /run/args.json"}
	result := lab.ParseResult(t, []byte(h.Sh(run.line)))
	require.True(t, result.Ready && !result.Changed, result.Raw)
	return run
}

// elapsed times the program from fork to exit, by the host's own clock.
func (p program) elapsed(t *testing.T) time.Duration {
	t.Helper()
	script := `start=${EPOCHREALTIME/./}; ` + p.line + ` >/dev/null; echo $((${EPOCHREALTIME/./} - start))`
	microseconds, err := strconv.Atoi(p.host.Sh(lab.Quote("bash", "-ec", script)))
	require.NoError(t, err)
	return time.Duration(microseconds) * time.Microsecond
}

// peakMegabytes is the most resident memory of a few runs. It needs GNU time on the host.
func (p program) peakMegabytes(t *testing.T) (peak float64) {
	t.Helper()
	for range 5 {
		kibibytes, err := strconv.ParseFloat(p.host.Sh("/usr/bin/time -f %M "+p.line+" 2>&1 >/dev/null"), 64)
		require.NoError(t, err)
		peak = max(peak, kibibytes*1024/megabyte)
	}
	return peak
}

// inTurns times two programs alternately, so that other load on the machine weighs on both, and returns the medians.
func inTurns(t *testing.T, rounds int, a, b program) (timeA, timeB time.Duration) {
	t.Helper()
	var timesA, timesB []time.Duration
	for range rounds {
		timesA, timesB = append(timesA, a.elapsed(t)), append(timesB, b.elapsed(t))
	}
	return middle(timesA), middle(timesB)
}

func middle(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2].Round(10 * time.Microsecond)
}

func ratio(a, b time.Duration) float64 { return a.Seconds() / b.Seconds() }

// atMost prints a figure and holds it to its limit.
func atMost(t *testing.T, what string, figure, limit float64) {
	t.Helper()
	t.Logf("%s: %.3g (at most %g)", what, figure, limit)
	assert.LessOrEqual(t, figure, limit, what)
}

func atLeast(t *testing.T, what string, figure, limit float64) {
	t.Helper()
	t.Logf("%s: %.3g (at least %g)", what, figure, limit)
	assert.GreaterOrEqual(t, figure, limit, what)
}

func countLines(text, part string) (count int) {
	for line := range strings.Lines(text) {
		if strings.Contains(line, part) {
			count++
		}
	}
	return count
}

func childProcesses(t *testing.T, run program) int {
	t.Helper()
	// Threads are clones too.
	trace := run.host.Sh("strace -f -qq -e signal=none -e trace=execve,execveat,fork,vfork,clone,clone3 " + run.line + " 2>&1 >/dev/null")
	require.Equal(t, 1, countLines(trace, "execve("+`"`+lab.ModulePath), trace)
	return countLines(trace, "fork(") + countLines(trace, "clone(") + countLines(trace, "clone3(") - countLines(trace, "CLONE_THREAD")
}
