package lab

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// RunAnsible runs a command to its end. The Outcome has events if the command loads the tests' callback plugin.
func RunAnsible(t testing.TB, cmd *exec.Cmd) Outcome {
	t.Helper()
	record := filepath.Join(t.TempDir(), "record")
	cmd.Env = append(slices.Clip(cmd.Env), "RECORD_FILE="+record)
	out, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, err)
	o := Outcome{t: t, Output: string(out), Status: cmd.ProcessState.ExitCode()}
	lines, _ := os.ReadFile(record) // Only a run of tasks leaves one.
	for line := range bytes.Lines(lines) {
		var event Event
		require.NoError(t, json.Unmarshal(line, &event))
		o.Events = append(o.Events, event)
	}
	return o
}

// Outcome is how a playbook ended.
type Outcome struct {
	Output string
	Status int
	Events []Event

	t testing.TB
}

// Event is a task's result on a host. Its status is ok, changed, failed, skipped or unreachable.
type Event struct {
	Task, Host, Status string
	Result             json.RawMessage
}

// Succeeded requires that no task failed.
func (o Outcome) Succeeded() Outcome {
	o.t.Helper()
	require.Zero(o.t, o.Status, o.Output)
	return o
}

// Failed requires that a task failed, and that the output has each text.
func (o Outcome) Failed(texts ...string) Outcome {
	o.t.Helper()
	require.Equal(o.t, 2, o.Status, o.Output)
	for _, text := range texts {
		require.Contains(o.t, o.Output, text)
	}
	return o
}

// Prose is the output without the line breaks that older versions put into warnings.
func (o Outcome) Prose() string { return strings.Join(strings.Fields(o.Output), " ") }

// Of returns the events of a task, in order. An ad-hoc task has the empty name.
func (o Outcome) Of(task string) []Event {
	return slices.DeleteFunc(slices.Clone(o.Events), func(e Event) bool { return e.Task != task })
}

// Statuses returns how the task last ended on each host.
func (o Outcome) Statuses(task string) map[string]string {
	statuses := map[string]string{}
	for _, event := range o.Of(task) {
		statuses[event.Host] = event.Status
	}
	return statuses
}

// Changes names a task once for each host that it changed.
func (o Outcome) Changes() (tasks []string) {
	for _, event := range o.Events {
		if event.Status == "changed" {
			tasks = append(tasks, event.Task)
		}
	}
	return tasks
}

// Result returns the module's last result in a task on a host.
func (o Outcome) Result(task, host string) (result Result) {
	o.t.Helper()
	o.Decode(task, host, &result)
	return result
}

// Decode reads a task's last result on a host.
func (o Outcome) Decode(task, host string, into any) {
	o.t.Helper()
	for _, event := range slices.Backward(o.Of(task)) {
		if event.Host == host {
			require.NoError(o.t, json.Unmarshal(event.Result, into), string(event.Result))
			return
		}
	}
	require.FailNow(o.t, "the task did not run", "%q on %s:\n%s", task, host, o.Output)
}

// Fact reads the value that a fact was last given on any host.
func (o Outcome) Fact(name string, into any) {
	o.t.Helper()
	for _, event := range slices.Backward(o.Events) {
		var result struct {
			Facts map[string]json.RawMessage `json:"ansible_facts"`
		}
		if json.Unmarshal(event.Result, &result) == nil && result.Facts[name] != nil {
			require.NoError(o.t, json.Unmarshal(result.Facts[name], into))
			return
		}
	}
	require.FailNow(o.t, "the fact was not set", "%s:\n%s", name, o.Output)
}
