package live

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

const prepare = "kube_netprep.node.prepare"

// The cluster is the tutorial's: firewalld, and kube-proxy in nftables mode.
func TestARunningClusterComesToNoHarm(t *testing.T) {
	exercise(t, kube.Start(t, kube.Options{Firewall: kube.Firewalld}), 1, 16)
}

// exercise puts a cluster that works through all that an operator may do to it. Its last node has left it afterwards.
func exercise(t *testing.T, c *kube.Cluster, seed uint64, runs int) {
	t.Run("a right run changes nothing", func(t *testing.T) { requireQuiet(t, c.For(t)) })
	t.Run("random options", func(t *testing.T) { runAtRandom(t, c.For(t), seed, runs) })
	t.Run("a node leaves", func(t *testing.T) { removeLastNode(t, c.For(t)) })
}

func requireQuiet(t *testing.T, c *kube.Cluster) {
	t.Helper()
	outcome := c.Playbook(prepare, "-e", "kube_netprep_remove_stale=true").Succeeded()
	assert.Empty(t, outcome.Changes())
	assert.NotContains(t, outcome.Output, "WARNING")
}

func removeLastNode(t *testing.T, c *kube.Cluster) {
	last, rest := c.Nodes[2], *c
	rest.Nodes = c.Nodes[:2]
	reachesKubelet := func() bool { return kube.On(last).Connects(c.Nodes[0].IPv4(), "10250", kube.Briefly) }

	early := rest.Playbook(prepare, "-e", "kube_netprep_remove_stale=true").Failed("would_disrupt", last.IPv4())
	assert.Empty(t, early.Changes())
	require.True(t, reachesKubelet())

	c.Leave(last)
	// The pods that kubeadm could not stop would go with the machine.
	last.Sh("pkill -x kube-proxy || true")
	c.Nodes[0].Sh(lab.Until("! ss -Htn state established dst " + last.IPv4() + " sport 6443 | grep -q ."))
	rest.Playbook(prepare, "-e", "kube_netprep_remove_stale=true").Succeeded()
	assert.False(t, reachesKubelet())
	rest.Works()
	requireQuiet(t, &rest)
}

// reachedByOutsider lists what answers the outsider on a node, which it also uses as its router to the cluster's networks.
func reachedByOutsider(c *kube.Cluster, h *lab.Host) []string {
	c.Switch.Sh(fmt.Sprintf("ip route replace %s via %s; ip route replace %s via %[2]s", kube.ServicesIPv4, h.IPv4(), kube.PodsIPv4))
	script := ""
	for name, target := range map[string]string{
		"API server": h.IPv4() + ":6443", "NodePort": h.IPv4() + ":" + kube.NodePort, "health check": h.IPv4() + ":10256", "ClusterIP": kube.WebIPv4 + ":80",
		"kubelet": h.IPv4() + ":10250", "etcd": h.IPv4() + ":2379", "pod": c.Pod(h).Addresses[0] + ":8080",
	} {
		script += fmt.Sprintf("{ socat -u /dev/null TCP:%s,connect-timeout=1 2>/dev/null && echo %s; } &\n", target, name)
	}
	return slices.DeleteFunc(strings.Split(c.Outsider.Sh(script+"wait"), "\n"), func(line string) bool { return line == "" })
}

var forClients = []string{"API server", "NodePort", "health check", "ClusterIP"}

// wasApplied reports whether a module's result is that of a run which was not refused.
func wasApplied(raw []byte) bool {
	var result struct{ Findings *[]lab.Finding }
	return json.Unmarshal(raw, &result) == nil && result.Findings != nil &&
		!slices.ContainsFunc(*result.Findings, func(f lab.Finding) bool { return f.Severity == "error" })
}
