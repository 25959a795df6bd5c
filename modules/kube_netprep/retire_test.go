package main_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

func TestABadValueInAnotherFileDoesNotStopAReset(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	h.WriteFile("/etc/sysctl.d/50-site.conf", "net.ipv4.tcp_fin_timeout = thirty\n")
	before := h.Fingerprint()
	h.MustApply(lab.Args{"additional_sysctl": map[string]any{"net.ipv4.tcp_fin_timeout": 15}})
	assert.Empty(t, h.MustApply(lab.Args{"state": "absent"}).Findings)
	assert.Equal(t, before, h.Fingerprint())
}

func TestAKeyThatTheKernelWillNotPutBackIsLetGo(t *testing.T) {
	const start, portRange = "net.ipv4.ip_unprivileged_port_start", "net.ipv4.ip_local_port_range"
	h := lab.Node(t, lab.With("tools"))
	h.MustApply(lab.Args{"additional_sysctl": map[string]any{start: 80}})
	// The first may not lie above the second.
	h.Sh("sysctl -w '" + portRange + "=500 60999'")

	r := h.MustApply(nil)
	assert.Equal(t, []string{"sysctl_kept"}, r.Codes("warning"))
	assert.NotContains(t, h.ReadFile(node.SysctlFile), start)
	assert.False(t, h.MustApply(nil).Changed)
}

func TestOnlyAResetSwitchesBridgeNetfilterOff(t *testing.T) {
	const key = "net.bridge.bridge-nf-call-iptables"
	h := lab.Node(t, lab.With("tools"))
	h.Sh("sysctl -w " + key + "=0")
	before := h.Fingerprint()
	h.MustApply(lab.Args{"kube_network_plugin": "flannel"})

	leftAlone := lab.Args{"bridge_netfilter": false}
	assert.Empty(t, h.MustApply(leftAlone).Acted("sysctl"))
	assert.NotContains(t, h.ReadFile(node.SysctlFile), key)
	assert.False(t, h.MustApply(leftAlone).Changed)
	h.MustApply(lab.Args{"state": "absent"})
	assert.Equal(t, before, h.Fingerprint())
}

func TestNoSysctlChangesWithoutARecord(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	h.Sh("mount --bind /var/lib /var/lib; mount -o remount,bind,ro /var/lib")
	r := h.MustApply(lab.Args{"ignore_findings": "write_failed"})
	assert.False(t, r.Ready)
	assert.Empty(t, r.Acted("sysctl"))
	assert.Equal(t, []string{node.ModulesFile}, r.Acted("file"))
}
