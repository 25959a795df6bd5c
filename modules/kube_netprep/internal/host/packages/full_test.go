//go:build full

package packages

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func init() { full = true }

// The install step has no timeout, and another program may take the lock just before it.
func TestDnf5GivesWayInTheInstallStep(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(gated(), plain("tool"))
		j := h.job("tool")
		require.False(t, j.step(t.Context(), j.download, j.missing).failed())
		require.NoError(t, exec.Command("sh", "-c", "exec "+h.install+"gated").Start())
		awaitFile(t, "/run/begun")

		outcome := make(chan error, 1)
		go func() { outcome <- j.commit(nil) }()
		require.ErrorAs(t, lab.Receive(t, outcome), new(lockedOut))
		openGate()
		h.mustInstall("tool")
	}, "dnf5")
}
