//go:build full

package switching_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

func TestAFailureInALaterBatchTakesEveryNodeBack(t *testing.T) {
	c := kube.Shared(t, usual)
	barNFTables(t, c.Nodes[0])
	before := objects(c)
	o := to(c, "nftables").Playbook(playbook).Failed("node2: now in nftables mode", "node3: now in nftables mode", "On node1: kube-proxy exited")
	assert.Len(t, summaryOf(o).Nodes, 3)
	assertEndsIn(t, c, "iptables", before)
}

func TestTheDoctorIsTheGate(t *testing.T) {
	c := kube.Shared(t, usual)
	before := objects(c)
	loseRoute := "ip route delete " + c.Kubectl("get", "node", "node3", "-o", "jsonpath={.spec.podCIDR}")
	c.Nodes[1].Sh(loseRoute)
	t.Cleanup(c.StartPlugin)
	to(c, "nftables").Playbook(playbook).Failed("The switch is refused", "pod_route_broken")
	assert.Equal(t, before, objects(c))

	// The same fault, once the canary has moved.
	c.StartPlugin()
	out := runUntil(t, to(c, "nftables"), "Wait until kube-proxy has written its rules", 1, func(int) { c.Nodes[1].Sh(loseRoute) })
	assert.Contains(t, out, "After node2 moved: The doctor found pod_route_broken")
	c.StartPlugin()
	assertEndsIn(t, c, "iptables", before)
}

func TestWhatIsNotOursToSwitchIsRefused(t *testing.T) {
	c := kube.Shared(t, usual)
	before := objects(c)
	to(c, "nftables").Playbook(playbook, "--limit", "node1,node2").Failed("no host that answers for node3")
	to(c, "auto").Playbook(playbook).Failed("Set kube_proxy_mode to one of")
	to(c, "nftables").Playbook(playbook, "-e", "kube_netprep_switch_batch=0").Failed("kube_netprep_switch_batch must be")
	to(c, "ipvs").Playbook(playbook).Failed("The switch is refused", "ip_vs")
	c.Kubectl("-n", "kube-system", "label", "daemonset", "kube-proxy", "addonmanager.kubernetes.io/mode=Reconcile")
	to(c, "nftables").Playbook(playbook).Failed("This is not the kube-proxy that kubeadm installs", "addonmanager")
	c.Kubectl("-n", "kube-system", "label", "daemonset", "kube-proxy", "addonmanager.kubernetes.io/mode-")
	assert.Equal(t, before, objects(c))
}

// runUntil runs the switch, and calls then with its process group when a task begins for the nth time.
func runUntil(t *testing.T, c *kube.Cluster, task string, nth int, then func(group int)) string {
	cmd := c.PlaybookCommand(t.Context(), playbook)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	printed, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	var out strings.Builder
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		fmt.Fprintln(&out, lines.Text())
		if strings.HasPrefix(lines.Text(), "TASK") && strings.Contains(lines.Text(), task+"]") {
			if nth--; nth == 0 {
				then(cmd.Process.Pid)
			}
		}
	}
	_ = cmd.Wait()
	require.LessOrEqual(t, nth, 0, "the task did not begin:\n%s", &out)
	return out.String()
}

func TestAKilledSwitchIsFinishedOrUndone(t *testing.T) {
	c := kube.Shared(t, usual)
	before, current, random := objects(c), c.ProxyMode(c.Nodes[0]), rand.New(rand.NewPCG(1, 2))
	other := map[string]string{"iptables": "nftables", "nftables": "iptables"}
	for _, point := range []struct {
		task string
		nth  int
		// unmoved says that node3 is sure to be in the old mode still.
		finish, unmoved bool
	}{
		{"Prepare each node for the new mode", 1, false, false},
		{"Let the two modes run side by side", 1, true, false},
		{"Restart kube-proxy in the other mode", 1, false, true},
		{"Wait until kube-proxy has written its rules", 1, true, true},
		{"Wait until kube-proxy has written its rules", 2, false, false},
		{"Hold new connections to Services", 3, true, false},
		{"Write the new mode into kube-proxy's ConfigMap", 1, false, false},
		{"Restore kube-proxy's DaemonSet", 1, true, false},
		{"Restore kube-proxy's DaemonSet", 1, false, false},
		{"Remove what the other mode has left", 1, true, false},
		{"Remove the switch's own objects", 1, false, false},
	} {
		passed := t.Run(fmt.Sprintf("%s %d, finish %v", point.task, point.nth, point.finish), func(t *testing.T) {
			c := c.For(t)
			// A hold then has a deadline of 95 seconds.
			runUntil(t, c.With(lab.Args{"kube_proxy_mode": other[current]}), point.task, point.nth, func(group int) {
				time.Sleep(time.Duration(random.IntN(400)) * time.Millisecond)
				require.NoError(t, syscall.Kill(-group, syscall.SIGKILL))
			})
			if unmoved := c.Nodes[2]; point.unmoved {
				c.Kubectl("-n", "kube-system", "delete", proxyPod(c, unmoved))
				require.Eventually(t, func() bool { return c.ProxyMode(unmoved) != "" }, lab.Patience, time.Second)
				assert.Equal(t, current, c.ProxyMode(unmoved))
				require.Eventually(t, func() bool { return holds(c.Nodes[1]) == "" }, lab.Patience, time.Second)
			}
			c.Works()
			if point.finish {
				current = other[current]
			}
			to(c, current).Playbook(playbook).Succeeded()
			assertEndsIn(t, c, current, before)
		})
		require.True(t, passed)
	}
	to(c, "iptables").Playbook(playbook).Succeeded()
}

func TestADrainAndALaterJoinBehindFirewalld(t *testing.T) {
	c := kube.Start(t, kube.Options{Firewall: kube.Firewalld, Mode: "iptables", Later: []string{"node3"}})
	c.Apply(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "mover"}, "spec": {"selector": {"matchLabels": {"app": "mover"}},
		"template": {"metadata": {"labels": {"app": "mover"}}, "spec": {"terminationGracePeriodSeconds": 1, "containers": [{"name": "shell", "image": "lab.test/shell:1"}]}}}}`)
	c.Kubectl("rollout", "status", "deployment", "mover")
	mover := c.Kubectl("get", "pods", "-l", "app=mover", "-o", "name")
	before := objects(c)

	to(c, "nftables").With(lab.Args{"kube_netprep_switch_drain": true}).Playbook(playbook, "--limit", "node1,node2").Succeeded()
	assert.NotContains(t, c.Kubectl("get", "pods", "-o", "name"), mover)
	assertEndsIn(t, c, "nftables", before)

	to(c, "nftables").Join(c.Nodes[2])
	assert.Equal(t, "nftables", c.ProxyMode(c.Nodes[2]))
}

func TestThereAndBackBehindFirewalld(t *testing.T) {
	thereAndBack(t, kube.Start(t, kube.Options{Firewall: kube.Firewalld, Mode: "iptables"}))
}

func TestLeavingNFTablesOpensNoNodePortOnASecondNetwork(t *testing.T) {
	c := kube.Start(t, kube.Options{Unprepared: true})
	second := c.SecondNIC(c.Nodes[1], false)
	reaches := func() bool {
		return len(kube.On(c.Switch.Host).Call(kube.Briefly, kube.TCP(second, kube.NodePort))) == 0
	}
	require.False(t, reaches())

	// Nothing of ours has run on this cluster, and the inventory says nothing but the mode.
	to(c.Bare(), "iptables").Playbook(playbook).Succeeded()
	assert.Equal(t, everywhere(c, "iptables"), modes(c))
	assert.False(t, reaches())
	assert.Empty(t, kube.On(c.Switch.Host).Call(kube.Patiently, kube.TCP(c.Nodes[1].IPv4(), kube.NodePort)))

	// With the default mode, the switch only writes it down.
	before := objects(c)
	c.Nodes[0].Sh(`kubectl -n kube-system get configmap kube-proxy -o yaml | sed 's/^    mode: .*/    mode: ""/' | kubectl replace -f -`)
	assert.Contains(t, to(c.Bare(), "iptables").Playbook(playbook).Succeeded().Output, "runs in iptables mode by default")
	assertEndsIn(t, c, "iptables", before)

	manual := to(c, "nftables").With(lab.Args{"kube_netprep_kube_installer": "k3s", "kube_netprep_ignore_findings": "port_in_use"}).Playbook(playbook, "--check").Succeeded()
	assert.Contains(t, manual.Output, `/etc/rancher/k3s/config.yaml on every node: ["proxy-mode=nftables"`)
	assert.NotContains(t, manual.Output, "node-ip")
	assert.Empty(t, manual.Changes())
}
