package lab

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
)

// Args are a task's options.
type Args map[string]any

// With returns a copy that has more options, or other values.
func (a Args) With(more Args) Args {
	merged := Args{}
	maps.Copy(merged, a)
	maps.Copy(merged, more)
	return merged
}

// ModuleBinary is the module under test, which is built once for each test process.
var ModuleBinary = sync.OnceValues(func() ([]byte, error) {
	// Another build, such as an earlier release, shows whether a new test would have caught an old fault.
	if other := os.Getenv("KUBE_NETPREP_BINARY"); other != "" {
		return os.ReadFile(other)
	}
	root, err := RepoRoot()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "kube_netprep-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	binary := filepath.Join(dir, "kube_netprep")
	if _, err := output(exec.Command(filepath.Join(root, "scripts/build"), binary)); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
})

// InstallModule puts the module at ModulePath.
func (h *Host) InstallModule() {
	h.t.Helper()
	binary, err := ModuleBinary()
	require.NoError(h.t, err)
	h.installed.Do(func() { err = h.upload(bytes.NewReader(binary), ModulePath, "755") })
	require.NoError(h.t, err)
}

var argsFiles atomic.Int64

// ModuleCommand prepares a run of the module on a file of arguments, as Ansible starts it. The
// wrapper, if any, is a command such as env or strace that runs the words after it.
func (h *Host) ModuleCommand(args Args, wrapper ...string) *exec.Cmd {
	h.t.Helper()
	h.InstallModule()
	text, err := json.Marshal(Args{"_ansible_module_name": "kube_netprep", "_ansible_check_mode": false, "_ansible_diff": true}.With(args))
	require.NoError(h.t, err)
	file := fmt.Sprintf("/dev/shm/args-%d", argsFiles.Add(1))
	cmd := h.Command("sh", "-ec", fmt.Sprintf("cat >%s; exec %s %s %[1]s </dev/null", file, Quote(wrapper...), ModulePath))
	cmd.Stdin = bytes.NewReader(text)
	return cmd
}

// Apply runs the module. A failed task is a result like any other: see MustApply.
func (h *Host) Apply(args Args, wrapper ...string) Result {
	h.t.Helper()
	// As over SSH, both streams are one, and the exit code counts for nothing.
	var out bytes.Buffer
	cmd := h.ModuleCommand(args, wrapper...)
	cmd.Stdout, cmd.Stderr = &out, &out
	err := runLimited(cmd)
	require.NotZero(h.t, out.Len(), "the module printed nothing: %v", err)
	return ParseResult(h.t, out.Bytes())
}

// MustApply is Apply for a task that must succeed.
func (h *Host) MustApply(args Args) Result {
	h.t.Helper()
	result := h.Apply(args)
	require.False(h.t, result.Failed, "the task failed: %s\n%+v", result.Msg, result.Findings)
	return result
}

// Check runs the module in check mode.
func (h *Host) Check(args Args, wrapper ...string) Result {
	h.t.Helper()
	return h.Apply(args.With(Args{"_ansible_check_mode": true}), wrapper...)
}
