package lab

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const insideVariable = "KUBE_NETPREP_LAB_INSIDE"

// Inside reports whether this process was started on a host by RunTestBinary.
func Inside() bool {
	_, err := os.Stat(scratchDir)
	return err == nil && os.Getenv(insideVariable) != ""
}

// InNode runs the calling test again on a fresh node, and is true only there:
//
//	if !lab.InNode(t) {
//		return
//	}
func InNode(t testing.TB, options ...Option) bool {
	t.Helper()
	return runInside(t, Node, options)
}

// InVM is InNode for a VM.
func InVM(t testing.TB, options ...Option) bool {
	t.Helper()
	return runInside(t, VM, options)
}

func runInside(t testing.TB, start func(testing.TB, ...Option) *Host, options []Option) bool {
	t.Helper()
	if Inside() {
		return true
	}
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	out := start(t, options...).RunTestBinary(strings.Join(levels, "/"))
	require.Contains(t, out, "--- PASS: "+t.Name()+" (")
	return false
}

// RunTestBinary runs this binary's tests that match the pattern on the host, beside a copy of
// testdata, and returns their output. It fails if any fails or skips, or if none runs.
func (h *Host) RunTestBinary(pattern string, flags ...string) string {
	h.t.Helper()
	const binary = scratchDir + "/test"
	self, err := os.Executable()
	require.NoError(h.t, err)
	h.Put(self, binary)
	if _, err := os.Stat("testdata"); err == nil {
		archive, err := output(exec.Command("tar", "-c", "testdata"))
		require.NoError(h.t, err)
		h.WriteFile(binary+".tar", archive)
		h.Sh("tar -C " + scratchDir + " -xf " + binary + ".tar")
	}

	argv := append([]string{"env", "-C", scratchDir, insideVariable + "=1", binary, "-test.v", "-test.timeout=25m", "-test.run=" + pattern}, flags...)
	printed, err := h.Command(argv...).CombinedOutput()
	out := string(printed)
	// The margin keeps go test from taking these lines for its own.
	h.t.Log("on the host:\n| " + strings.ReplaceAll(out, "\n", "\n| "))
	require.NoError(h.t, err, "the tests failed on the host")
	require.False(h.t, strings.Contains(out, "--- SKIP"), "a test was skipped on the host")
	require.True(h.t, strings.Contains(out, "--- PASS") && !strings.Contains(out, "no tests to run"), "no test matches %s", pattern)
	return out
}
