//go:build vm && full

package main_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/molecule/lab"
)

// The packet test's namespace would hold on to modules for a while after each run.
var crashIPVS = lab.Args{
	"kube_proxy_mode": "ipvs", "kube_network_plugin": "bridge", "verify": "never",
	"kube_vip_enabled": true, "kube_vip_lb_enable": true, "kube_vip_address": "192.0.2.10",
}

const guestFilesAndSysctls = `find /etc/sysctl.d /etc/modules-load.d /var/lib -maxdepth 2 -path '*kube_netprep*' -print -type f -exec cat {} +
grep -rs --exclude=nf_conntrack_count '' /proc/sys/net || true
`

// guest is the VM in which this process runs. A tracer cannot reach into one from outside.
type guest struct{ t *testing.T }

// enterGuest runs the calling test again in a fresh VM that has the module, and is true only there.
func enterGuest(t *testing.T) (guest, bool) {
	if !lab.Inside() {
		t.Parallel()
		h := lab.VM(t, lab.With("tools"))
		h.InstallModule()
		h.RunTestBinary("^" + t.Name() + "$")
	}
	return guest{t}, lab.Inside()
}

func (g guest) sh(script string) string {
	g.t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	require.NoError(g.t, err, "%s\n%s", script, out)
	return string(out)
}

func (g guest) module(args lab.Args) *exec.Cmd {
	g.t.Helper()
	text, err := json.Marshal(args)
	require.NoError(g.t, err)
	file := filepath.Join(g.t.TempDir(), "args")
	require.NoError(g.t, os.WriteFile(file, text, 0o600))
	return exec.Command(lab.ModulePath, file)
}

func (g guest) mustApply(args lab.Args) {
	g.t.Helper()
	out, err := g.module(args).CombinedOutput()
	require.NoError(g.t, err, "%s", out)
	var result lab.Result
	require.NoError(g.t, json.Unmarshal(out, &result), "%s", out)
	require.False(g.t, result.Failed, "%s", out)
}

func TestVMKilledWhileLoadingModules(t *testing.T) {
	g, inside := enterGuest(t)
	if !inside {
		return
	}
	const modules = "cut -d' ' -f1 /proc/modules"
	snapshot := func() string { return g.sh(guestFilesAndSysctls + modules + " | sort") }
	g.sh(modules + " >/run/at-boot")
	original := snapshot()
	// A reset leaves modules loaded, and the next step needs a kernel without them.
	undo := func() {
		g.mustApply(crashReset)
		g.sh(modules + " | grep -vxFf /run/at-boot | xargs rmmod")
		requireSameHost(t, original, snapshot(), "after the reset")
	}

	steps := lab.KillAtStep(t, g.module(crashIPVS), 0)
	require.Contains(t, steps, lab.Loading+"ip_vs.ko.xz")
	undisturbed := snapshot()
	undo()

	for i, step := range steps {
		t.Logf("killing before step %d: %s", i+1, step)
		require.Equal(t, steps[:i+1], lab.KillAtStep(t, g.module(crashIPVS), i+1))
		g.mustApply(crashIPVS)
		requireSameHost(t, undisturbed, snapshot(), "after the next run")
		undo()
	}
}

func TestVMKilledWhileRemovingIPVSServices(t *testing.T) {
	g, inside := enterGuest(t)
	if !inside {
		return
	}
	snapshot := func() string {
		return g.sh(guestFilesAndSysctls + "ipvsadm --save -n; ipset list -n; nft list ruleset | grep -i kube- | grep -v KUBE-FIREWALL || true; ls /sys/class/net")
	}
	const ours = "ipvsadm -A -u 10.0.2.15:30053 -s rr; ipvsadm -A -t 192.0.2.10:6443 -s rr"
	prepare := func() {
		g.mustApply(crashIPVS)
		g.sh(strings.Join([]string{netfiltertest.IPv4.IPVSModeServices(2), netfiltertest.IPv4.IPVSModeRules("nft", 2), ours}, "\n"))
	}
	g.sh("ipvsadm -A -t 203.0.113.1:80 -s rr")
	// Modules stay, and bring keys of their own.
	prepare()
	g.mustApply(crashReset)
	original := snapshot()
	require.Equal(t, "-A -t 203.0.113.1:80 -s rr\n", g.sh("ipvsadm --save -n"))

	prepare()
	steps := lab.KillAtStep(t, g.module(crashReset), 0)
	require.Equal(t, "print the result", steps[len(steps)-1])
	requireSameHost(t, original, snapshot(), "without any kill")

	for i, step := range steps {
		t.Logf("killing before step %d: %s", i+1, step)
		prepare()
		require.Equal(t, steps[:i+1], lab.KillAtStep(t, g.module(crashReset), i+1))
		g.mustApply(crashReset)
		requireSameHost(t, original, snapshot(), "after the next reset")
	}
}
