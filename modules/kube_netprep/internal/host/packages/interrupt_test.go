package packages

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// brief is long enough for a manager to start on a busy machine.
const brief = 4 * time.Second

func TestLockIsAwaitedUntilTheTimeout(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(gated(), plain("tool"))
		other := exec.Command("sh", "-c", "exec "+h.install+"gated")
		require.NoError(t, other.Start())
		awaitFile(t, "/run/begun")

		start := time.Now()
		reason := h.mustFail("tool", brief)
		require.GreaterOrEqual(t, time.Since(start), brief)
		require.NotContains(t, reason, "gated", "the holder's command line may hold a password")
		require.Regexp(t, fmt.Sprintf(`^timed out after 4 s while process %d \((?i:%s|zypp).*\) holds /`, other.Process.Pid, h.name), reason)

		// By the time that the lock is free, the other has installed one of the two.
		time.AfterFunc(time.Second, openGate)
		done := make(chan error)
		go func() { done <- other.Wait() }()
		installed, failed := Install(h.name, words("gated tool"), ample)
		require.Empty(t, failed)
		require.Contains(t, installed, "tool")
		require.NoError(t, lab.Receive(t, done))
		require.Empty(t, h.sh(h.audit))
	})
}

func (h *realHost) job(missing string) job {
	return job{manager: managers[slices.IndexFunc(managers, func(m manager) bool { return m.name == h.name })], missing: words(missing)}
}

func TestAnotherDnfLeavesOurDownloadAlone(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(plain("other"), plain("tool"))
		j := h.job("tool")
		require.False(t, j.step(t.Context(), j.download, j.missing).failed())

		h.sh(h.install + "other")
		require.NoError(t, j.commit(nil))
		require.Equal(t, "1-1", h.versionOf("tool"))
	}, "dnf")
}

func TestLocksThatAptDoesNotWaitFor(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		for name, path := range map[string]string{"lists": "/var/lib/apt/lists/lock", "archives": "/var/cache/apt/archives/lock"} {
			h.publish(plain(name))
			lock, err := os.Create(path)
			require.NoError(t, err)
			require.NoError(t, syscall.FcntlFlock(lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}))
			start := time.Now()
			time.AfterFunc(time.Second, func() { _ = lock.Close() })
			h.mustInstall(name)
			require.Greater(t, time.Since(start), time.Second)
		}
	}, "apt")
}

func TestAbandonedLockIsReportedAndLeft(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(plain("tool"))
		h.sh("touch /var/lib/pacman/db.lck")
		require.Contains(t, h.mustFail("tool", brief/2), "you can remove /var/lib/pacman/db.lck")
		require.FileExists(t, "/var/lib/pacman/db.lck")
	}, "pacman")
}

func TestSilentMirrorTimesOutAndLeavesNoLock(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(plain("tool"))
		h.stallOn("tool")
		require.Regexp(t, `^timed out after 2 s; `, h.mustFail("tool", brief/2))

		h.stallOn("")
		h.mustInstall("tool")
		require.Empty(t, h.sh(h.audit))
	}, sample("apt pacman", "dnf zypper")...)
}

func TestTimeoutDoesNotCutTheUnpacking(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(gated())
		// A busy machine may need more than one round to get past the download.
		for timeout := brief / 2; timeout < ample; timeout *= 2 {
			gate := time.AfterFunc(timeout+grace+time.Second/2, openGate)
			start := time.Now()
			if installed, _ := Install(h.name, words("gated"), timeout); len(installed) > 0 {
				require.Greater(t, time.Since(start), timeout+grace)
				break
			}
			gate.Stop()
			require.NoFileExists(t, "/run/begun")
			h.sh("rm -f /run/gate")
		}
		require.FileExists(t, "/run/finished")
		require.Empty(t, h.sh(h.audit))
	}, sample("apt", "dnf zypper pacman")...)
}

func TestOurDeathDoesNotCutTheUnpacking(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(gated(), plain("tool"))
		installer := installerProcess(h.name, "gated")
		installer.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		require.NoError(t, installer.Start())
		awaitFile(t, "/run/begun")

		// A lost connection and a kill both go to the whole process group.
		require.NoError(t, syscall.Kill(-installer.Process.Pid, syscall.SIGHUP))
		require.NoError(t, syscall.Kill(-installer.Process.Pid, syscall.SIGKILL))
		require.Error(t, installer.Wait())
		openGate()

		h.mustInstall("tool")
		require.FileExists(t, "/run/finished")
		require.Equal(t, "1-1", h.versionOf("gated"))
		require.Empty(t, h.sh(h.audit))
	})
}

func TestOurDeathEndsADownload(t *testing.T) {
	onRealManagers(t, func(t *testing.T, h *realHost) {
		h.offer(plain("stuck"), plain("tool"))
		h.stallOn("stuck")
		installer := installerProcess(h.name, "stuck")
		require.NoError(t, installer.Start())
		require.Eventually(t, func() bool { return len(h.served()) > 0 }, ample, 20*time.Millisecond)
		require.NoError(t, installer.Process.Kill())
		require.Error(t, installer.Wait())

		installed, failed := Install(h.name, words("tool"), 3*brief)
		require.Empty(t, failed)
		require.Equal(t, words("tool"), installed)
	}, sample("pacman", "dnf zypper")...)
}
