//go:build vm && full

package vmtest

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestFaultsOnTheKernelCommandLine(t *testing.T) {
	h := lab.VM(t, lab.With("tools"), lab.Cmdline("ipv6.disable=1 module_blacklist=ip_set modprobe.blacklist=dummy"))
	before := h.Fingerprint()
	r := faultRefusal(t, h, faultIPVS, "module_blocked", "module_blocked")
	assert.Contains(t, r.Msg, "module_blacklist=ip_set")
	assert.Contains(t, r.Msg, "modprobe.blacklist=dummy")
	r = faultRefusal(t, h, faultNFTables.With(lab.Args{"ipv6_stack": true}), "ipv6_disabled")
	assert.Contains(t, r.Finding("ipv6_disabled").Message, "ipv6.disable=1")
	assert.Equal(t, before, h.Fingerprint())

	_, err := h.Try("modprobe xt_set")
	assert.Error(t, err, "the kernel's blacklist stops a dependant")

	for _, args := range []lab.Args{faultNFTables, faultIPTables} {
		assert.True(t, h.MustApply(args).Verified, "IPv4 does without IPv6")
		faultSettled(t, h, args)
	}
}

func TestARouteFromRouterAdvertisementsSurvivesAReboot(t *testing.T) {
	h := lab.VM(t, lab.With("tools"))
	hasRoute := func() bool { return strings.Contains(h.Sh("ip -6 route show default"), "proto ra") }
	awaitRoute := func() {
		for deadline := time.Now().Add(30 * time.Second); !hasRoute(); time.Sleep(time.Second) {
			require.True(t, time.Now().Before(deadline), "no default route was learned")
		}
	}
	args := faultNFTables.With(lab.Args{"ipv6_stack": true})
	awaitRoute()
	h.MustApply(args)
	assert.True(t, hasRoute())

	h.Reboot()
	awaitRoute()
	assert.Equal(t, "1", h.Sh("sysctl -n net.ipv6.conf.all.forwarding"))
	faultSettled(t, h, args)
}

func TestTheFixForALockedKernelWorks(t *testing.T) {
	h := lab.VM(t, lab.With("tools"))
	// systemd applies the sysctls after it has loaded the modules.
	h.WriteFile("/etc/sysctl.d/99-lock.conf", "kernel.modules_disabled = 1\n")
	h.Sh("sysctl -p /etc/sysctl.d/99-lock.conf")
	args := faultIPTables.With(lab.Args{"kube_network_plugin": "calico"})
	_, command, _ := strings.Cut(faultRefusal(t, h, args, "modules_locked").Finding("modules_locked").Fix, ": ")
	h.Sh(command)

	h.Reboot()
	require.Equal(t, "1", h.Sh("sysctl -n kernel.modules_disabled"))
	r := h.MustApply(args)
	assert.True(t, r.Verified)
	assert.Empty(t, r.Warnings, "the fix must bring the optional modules too")
}

func TestAModuleThatTheKernelRefuses(t *testing.T) {
	h := lab.VM(t, lab.With("tools"))
	h.Sh(`file=$(modinfo -n nft_numgen); xz -dc $file >/tmp/module; echo damaged >$file`)
	r := h.Apply(faultNFTables)
	require.Equal(t, []string{"module_failed"}, r.Codes("error"), r.Raw)
	assert.False(t, r.Ready)

	// Cutting off the end of a module takes its signature away.
	h.Sh(`head -c -1 /tmp/module | xz --check=crc32 >$(modinfo -n nft_numgen); echo 1 >/sys/module/module/parameters/sig_enforce`)
	r = h.Apply(faultNFTables)
	require.Equal(t, []string{"modules_locked"}, r.Codes("error"), r.Raw)
	assert.Equal(t, "nft_numgen", r.Finding("modules_locked").Subject)
}

func TestAnImageBuildLoadsNothingOnTheBuilder(t *testing.T) {
	h := lab.VM(t, lab.With("tools"))
	const liveState = "cut -d' ' -f1 /proc/modules; sysctl net.ipv4.conf net.ipv6.conf net.ipv4.ip_local_reserved_ports 2>/dev/null"
	before := h.Sh(liveState)
	assert.True(t, h.MustApply(faultIPVS.With(lab.Args{"live": false, "ipv6_stack": true})).Changed)
	assert.Equal(t, before, h.Sh(liveState))
}

func TestAnImageBootsWithNothingLeftToChange(t *testing.T) {
	builder := lab.Node(t, lab.With("kernel"))
	args := faultIPVS.With(lab.Args{"kube_network_plugin": "flannel"})
	const liveState = "sysctl net.ipv4 net.ipv6.conf net.bridge; ip -o link"
	before := builder.Sh(liveState)
	r := builder.MustApply(args.With(lab.Args{"live": false}))
	assert.Contains(t, r.Acted("package"), "ipvsadm")
	assert.Empty(t, r.Warnings)
	assert.Equal(t, before, builder.Sh(liveState))

	h := lab.VM(t, lab.RootOf(builder))
	r = h.MustApply(args)
	assert.Empty(t, r.Actions)
	assert.Empty(t, r.Warnings)
	assert.True(t, r.Verified)
}
