//go:build vm && full

package lab_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

func TestVM(t *testing.T) {
	h := lab.VM(t)
	assert.Equal(t, "running", h.Sh("systemctl is-system-running --wait"))
	t.Run("fingerprint", func(t *testing.T) { checkFingerprint(t, h.For(t)) })
	t.Run("ansible", func(t *testing.T) { checkAnsible(t, h.For(t)) })
	t.Run("reboot", func(t *testing.T) {
		h := h.For(t)
		h.WriteFile("/etc/modules-load.d/test.conf", "ip_vs\n")
		h.Cmdline = "lab.marker"
		checkReboot(t, h)
		assert.Contains(t, h.Fingerprint(), "\nmodule ip_vs\n")
		assert.Contains(t, h.ReadFile("/proc/cmdline"), "lab.marker")
	})
}

func TestVMRunsATestInside(t *testing.T) {
	if lab.InVM(t) {
		assert.FileExists(t, "/proc/modules")
	}
}

func TestVMBootsFromANodesFiles(t *testing.T) {
	node := lab.Node(t, lab.With("kernel"))
	node.WriteFile("/etc/modules-load.d/test.conf", "dummy\n")
	fingerprint := lab.VM(t, lab.RootOf(node)).Fingerprint()
	assert.Contains(t, fingerprint, "file /etc/modules-load.d/test.conf f 644")
	assert.Contains(t, fingerprint, "\nmodule dummy\n")
}
