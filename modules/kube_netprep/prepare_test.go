package main_test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

var flannelOnNFTables = lab.Args{"kube_proxy_mode": "nftables", "kube_network_plugin": "flannel", "ipv6_stack": true}

func TestCheckModePredictsAFreshNodesRun(t *testing.T) {
	h := lab.Node(t)
	before := h.Fingerprint()
	planned := h.Check(flannelOnNFTables)
	assert.True(t, planned.Changed)
	assert.False(t, planned.Ready || planned.Verified)
	require.Equal(t, before, h.Fingerprint())

	done := h.MustApply(flannelOnNFTables)
	assert.Equal(t, planned.Actions, done.Actions)
	assert.Equal(t, []string{"nftables", "iptables"}, done.Acted("package"))
	assert.True(t, done.Ready && done.Verified)
	assert.Empty(t, done.Warnings)
	assert.Equal(t, "1\n1\n1", h.Sh("nft --version >/dev/null; sysctl -n net.ipv4.ip_forward net.ipv6.conf.all.forwarding net.ipv6.conf.default.forwarding"))

	again := h.MustApply(flannelOnNFTables)
	assert.False(t, again.Changed || again.Verified, "a pass is on record")
	assert.True(t, again.Ready && h.Check(flannelOnNFTables).Ready)
	assert.True(t, h.MustApply(flannelOnNFTables.With(lab.Args{"verify": "always"})).Verified)
}

func TestDriftIsFoundAndRepaired(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	h.MustApply(flannelOnNFTables)
	prepared := h.Fingerprint()
	for drift, repaired := range map[string]string{
		"sysctl -w net.ipv4.ip_forward=0":                              "net.ipv4.ip_forward",
		"sysctl -w net.ipv4.ip_local_reserved_ports=30000":             "net.ipv4.ip_local_reserved_ports",
		"sed -i 's/ip_forward = 1/ip_forward = 0/' " + node.SysctlFile: node.SysctlFile,
		"chmod 666 " + node.SysctlFile:                                 node.SysctlFile,
		"rm " + node.ModulesFile:                                       node.ModulesFile,
		"ln -sf /dev/null " + node.ModulesFile:                         node.ModulesFile,
	} {
		h.Sh(drift)
		planned := h.Check(flannelOnNFTables)
		require.Len(t, planned.Actions, 1, drift)
		assert.Equal(t, repaired, planned.Actions[0].Name, drift)
		assert.Equal(t, planned.Actions, h.MustApply(flannelOnNFTables).Actions, drift)
		assert.Equal(t, prepared, h.Fingerprint(), drift)
	}
}

func TestARejectedValueIsNeverPersisted(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	before := h.Fingerprint()
	bad := lab.Args{"additional_sysctl": map[string]any{"net.ipv4.tcp_syn_retries": "never"}}
	r := h.Apply(bad)
	assert.Equal(t, []string{"sysctl_rejected"}, r.Codes("error"))
	assert.True(t, r.Changed, "forwarding was set before it")
	h.Sh("test ! -e " + node.SysctlFile)

	waived := bad.With(lab.Args{"ignore_findings": "sysctl_rejected"})
	assert.False(t, h.MustApply(waived).Ready)
	assert.NotContains(t, h.ReadFile(node.SysctlFile), "tcp_syn_retries")
	assert.False(t, h.MustApply(waived).Changed)

	h.MustApply(lab.Args{"state": "absent"})
	assert.Equal(t, before, h.Fingerprint())
}

func TestAWaivedModuleErrorLetsTheRestHappenOnce(t *testing.T) {
	h := lab.Node(t, lab.With("tools"), lab.With("kernel"))
	h.WriteFile("/etc/modprobe.d/cis.conf", "install xt_mark /bin/true\n")
	image := lab.Args{"live": false, "kube_proxy_mode": "iptables"}
	require.Equal(t, []string{"module_blocked"}, h.Apply(image).Codes("error"))

	waived := image.With(lab.Args{"ignore_findings": "module_blocked"})
	r := h.MustApply(waived)
	assert.True(t, r.Changed)
	assert.False(t, r.Ready)
	assert.Equal(t, []string{"module_blocked"}, r.Codes("info"))
	assert.Contains(t, h.ReadFile(node.ModulesFile), "xt_comment\n")
	assert.NotContains(t, h.ReadFile(node.ModulesFile), "xt_mark\n")
	assert.False(t, h.MustApply(waived).Changed)
}

func TestForwardingStaysOnForDocker(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	h.MustApply(nil)
	h.Sh("ip link add docker0 type bridge")
	r := h.MustApply(lab.Args{"state": "absent"})
	assert.Contains(t, r.Finding("forwarding_kept").Message, "docker0")
	assert.Equal(t, "1", h.Sh("sysctl -n net.ipv4.ip_forward net.ipv4.ip_local_reserved_ports"))
}

// Each folder under testdata/formats holds the three files of one format, for the options in storedWith.
func TestStoredFormatsOpenWhole(t *testing.T) {
	storedWith := flannelOnNFTables.With(lab.Args{"additional_sysctl": map[string]any{"net.ipv4.tcp_syn_retries": 3}})
	formats, err := filepath.Glob("testdata/formats/*")
	require.NoError(t, err)
	require.Len(t, formats, node.RecordVersion)
	for _, format := range formats {
		h := lab.Node(t, lab.With("tools"))
		h.Sh("sysctl -w net.ipv4.conf.all.accept_redirects=0")
		before := h.Fingerprint()
		for _, file := range []string{node.StateFile, node.ModulesFile, node.SysctlFile} {
			content, err := os.ReadFile(filepath.Join(format, filepath.Base(file)))
			require.NoError(t, err)
			h.WriteFile(file, string(content))
		}
		h.Sh("sysctl -p " + node.SysctlFile)

		remembered := h.Check(lab.Args{"ipv6_stack": true, "additional_sysctl": storedWith["additional_sysctl"]})
		assert.Equal(t, "nftables", remembered.ProxyMode, format)
		assert.Contains(t, remembered.Need("vxlan").NeededBy, "flannel", format)
		assert.Empty(t, remembered.Acted("sysctl"), format)

		h.MustApply(lab.Args{"state": "absent"})
		assert.Equal(t, before, h.Fingerprint(), format)
	}
}

func TestLinksThatDoNotFollowTheHostsForwarding(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	h.WriteFile("/etc/sysctl.d/10-k8s.conf", "net.ipv4.ip_forward = 1\n")
	h.WriteFile("/etc/sysctl.d/99-hardening.conf", "net.ipv4.conf.default.forwarding = 0\n")
	h.MustApply(nil)
	h.Reboot()
	assert.False(t, h.MustApply(nil).Changed)
	h.Sh("ip link add up0 type veth peer pod0; ip link set up0 up; ip route replace default dev up0")
	assert.Equal(t, "1", h.Sh("sysctl -n net.ipv4.conf.pod0.forwarding"))
	assert.Empty(t, h.MustApply(nil).Warnings)

	h.Sh("sysctl -w net.ipv4.conf.up0.forwarding=0")
	assert.Equal(t, []string{"link_not_forwarding"}, h.MustApply(nil).Codes("warning"))
	assert.Empty(t, h.MustApply(lab.Args{"additional_sysctl": map[string]any{"net.ipv4.conf.up0.forwarding": 1}}).Warnings)
}

func TestAMaskedBootServiceIsRefused(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	h.Sh("systemctl mask " + node.SysctlUnit + " " + node.ModulesUnit)
	r := h.Apply(nil)
	require.Contains(t, r.Codes("error"), "boot_service_masked")
	assert.False(t, r.Changed)
	for _, finding := range r.Findings {
		h.Sh(finding.Fix)
	}
	assert.True(t, h.MustApply(nil).Ready)
}

func TestTheModuleStaysUnderSixteenMegabytes(t *testing.T) {
	h := lab.Node(t)
	h.InstallModule()
	size, err := strconv.Atoi(h.Sh("stat -c %s " + lab.ModulePath))
	require.NoError(t, err)
	assert.Less(t, size, 16_000_000)
}

func TestCheckModeRemembersAFailedPacketTest(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	h.MustApply(nil)
	h.Sh(`sed -i 's/"kernel_test": {/& "failed_step": "xt_nat target",/' ` + node.StateFile)
	r := h.Check(nil)
	assert.False(t, r.Ready || r.Failed || r.Changed)
	assert.Contains(t, r.Finding("verify_failed").Message, "xt_nat target")
	assert.False(t, h.Check(lab.Args{"ignore_findings": "verify_failed"}).Ready, "a real run would not be ready either")

	assert.True(t, h.MustApply(nil).Verified)
	assert.True(t, h.Check(nil).Ready)
}
