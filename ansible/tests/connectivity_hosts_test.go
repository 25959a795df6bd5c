package tests_test

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestRespondersEndWhenTheControllerIsKilled(t *testing.T) {
	t.Parallel()
	network := lab.NewSwitch(t, lab.With("tools"))
	nodes := network.Nodes("a", "b")
	c := installed(t, newest, nodes...).grouped("[kube_control_plane]\na\n[kube_node]\nb\n[all:vars]\nkube_network_plugin=flannel")
	files, state := nodes[0].Fingerprint(), networkState(nodes[0])

	interrupt := func(deadline string) {
		// The fault keeps the last visit from ending before the kill.
		defer network.DropFrom(nodes[1], lab.Everything)()
		cmd := exec.Command(filepath.Join(c.bin, "ansible-playbook"), slices.Concat(c.inventoryArgs(), []string{
			"-e", "kube_netprep_connectivity_deadline=" + deadline, connectivityPlaybook,
		})...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = c.home, c.with("RECORD_FILE=/dev/null").env, &syscall.SysProcAttr{Setpgid: true}
		require.NoError(t, cmd.Start())
		for _, h := range nodes {
			h.Sh(lab.Until("ss -Hltn | grep -q :10250"))
		}
		require.NoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
		require.Error(t, cmd.Wait())
		require.NotEqual(t, state, networkState(nodes[0]), "the responder outlives the controller")
	}

	interrupt("600")
	report := c.testNetwork()
	assert.Empty(t, report.Findings, report.Output)
	assert.Equal(t, 2, report.Pairs)
	assert.Equal(t, state, networkState(nodes[0]))

	interrupt("30")
	for _, h := range nodes {
		require.Eventually(t, func() bool { return !strings.Contains(networkState(h), "cmdline") }, time.Minute, time.Second)
	}
	require.EventuallyWithT(t, func(try *assert.CollectT) { assert.Equal(try, state, networkState(nodes[0])) }, lab.Patience, time.Second)
	assert.Equal(t, files, nodes[0].Fingerprint())
}
