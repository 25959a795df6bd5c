package doctor

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

// traces is all that the doctor could leave on a node or in its pods.
func traces(h *lab.Host) string {
	return h.Sh(`nft list tables; ip -brief link; ip route; ss -H0 | wc -l; grep -c kube_netprep /proc/net/unix || true
		grep -l 'connectivity-respon[d]er' /proc/[0-9]*/cmdline 2>/dev/null || true
		for pod in /run/netns/*; do nsenter --net=$pod sh -c 'ip -brief address; ip route; nft list tables; ss -Htuan "sport > 60999 or dport > 60999"'; done`)
}

// watchPayloads counts the packets with data that reach a node's web pod from the doctor's ports, or from anywhere on its own.
func watchPayloads(t *testing.T, c *kube.Cluster, h *lab.Host) (count func() string) {
	pod := c.Pod(h)
	h.Sh("nft " + lab.Quote(`table bridge watch { chain out { type filter hook postrouting priority 0; ip daddr `+pod.Addresses[0]+` jump pod; }
		chain pod { udp dport 8080 counter; tcp dport 8080 tcp flags & psh != 0 counter; }; }`))
	t.Cleanup(func() { h.Sh("nft delete table bridge watch") })
	return func() string { return h.Sh("nft list table bridge watch | grep -oP 'packets \\K\\d+' | paste -sd' '") }
}

func TestAHealthyClusterIsLeftAlone(t *testing.T) {
	c := neverPrepared(t)
	c.Apply(`{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "unserved"}, "spec": {"selector": {"app": "none"}, "clusterIP": "10.96.0.99", "ports": [{"port": 80}]}}`)
	c.Apply(`{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "local"}, "spec": {"selector": {"app": "web"}, "internalTrafficPolicy": "Local", "clusterIP": "10.96.0.98", "ports": [{"port": 8080}]}}`)
	t.Cleanup(func() { c.Kubectl("delete", "service", "unserved", "local") })
	// After an earlier test has stopped the API server, CoreDNS and kube-proxy take a while to follow it again.
	newest := []string{kube.TCP("10.96.0.98", "8080")}
	for server := range strings.FieldsSeq(c.Kubectl("-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-dns", "-o", "jsonpath={.items[*].status.podIP}")) {
		newest = append(newest, strings.Replace(kube.Lookup("local.default.svc.cluster.local"), kube.DNS, server, 1))
	}
	for _, h := range c.Nodes {
		pod := c.Pod(h)
		require.EventuallyWithT(t, func(try *assert.CollectT) { assert.Empty(try, pod.Call(kube.Briefly, newest...)) }, lab.Patience, time.Second/4)
	}
	one, two := c.Nodes[0], c.Nodes[1]
	before := traces(one)

	stop := c.Pod(two).Steady(t, kube.TCP(kube.WebIPv4, "80"), kube.UDP(kube.WebIPv4, "80"), kube.Lookup("web.default.svc.cluster.local"))
	r := consult(t, c)
	for _, tally := range stop() {
		assert.Zero(t, tally.Failed, tally)
		assert.NotZero(t, tally.Calls, tally)
	}
	assert.Empty(t, r.Findings)
	assert.Empty(t, r.Untested)
	assert.Equal(t, "The cluster's network works.", r.Summary)
	assert.Equal(t, []any{"kubeadm", "flannel", "nftables", 3, 5}, []any{r.Judged.Installer, r.Judged.Plugin, r.Judged.Mode, r.Judged.Nodes, r.Judged.Pods})
	assert.Equal(t, before, traces(one))

	t.Run("one connection on request, which carries no payload", func(t *testing.T) {
		payloads, pod := watchPayloads(t, c, two), "default/"+c.Pod(one).Name
		asked := consult(t, c, "-e", "kube_netprep_doctor_pod="+pod+" kube_netprep_doctor_target="+c.Pod(two).Addresses[0]+":8080").isQuiet()
		assert.Equal(t, node.Passed, asked.outcome("target"))
		assert.Equal(t, "0 0", payloads())
		require.Empty(t, c.Pod(one).Call(kube.Patiently, kube.UDP(c.Pod(two).Addresses[0], "8080")))
		assert.NotEqual(t, "0 0", payloads(), "the counters see a real call")
	})
	t.Run("one node alone", func(t *testing.T) {
		ask := func(target string) report {
			return consultAlone(t, two, "pod=default/"+c.Pod(two).Name, "target="+target)
		}
		alone := ask("web:80").isQuiet()
		assert.Equal(t, []node.CheckOutcome{node.Passed, node.Passed, node.Untested}, []node.CheckOutcome{alone.outcome("target"), alone.outcome("dns/service"), alone.outcome("pods/other-nodes")})
		assert.Contains(t, ask("unserved.default:80").only(finding.TrafficLost, "node2").Message, "kube-proxy refuses")
		nftFault(two, "output", "icmp type destination-unreachable drop")
		assert.Contains(t, ask("unserved.default:80").only(finding.TrafficLost, "node2").Message, "kube-proxy refuses", "although the pod is not told")
		two.Sh("nft delete table inet fault")
		assert.Contains(t, ask("nonesuch:80").only(finding.DNSBroken, "node2").Message, "NXDOMAIN")
		assert.Contains(t, ask(c.Pod(two).Addresses[0]+":81").only(finding.TrafficLost, "node2").Message, "nothing listens")
		assert.Equal(t, finding.NotExamined, consultAlone(t, two, "pod=default/nonesuch", "target=web:80").Findings[0].Code)
	})
	t.Run("a rule on the far node that stops the requested connection alone", func(t *testing.T) {
		t.Cleanup(c.Mend)
		nftFault(two, "forward", "tcp dport 8080 drop")
		asked := consult(t, c, "-e", "kube_netprep_doctor_pod=default/"+c.Pod(one).Name+" kube_netprep_doctor_target="+c.Pod(two).Addresses[0]+":8080")
		assert.Contains(t, asked.only(finding.FirewallBlocks, "node2").Message, "(drop) in chain forward of nft table inet fault")
		assert.Contains(t, asked.Summary, "fails: see firewall_blocks on node2")
	})
}

func TestNothingIsLeftAfterAKill(t *testing.T) {
	c := neverPrepared(t)
	one, two := c.Nodes[0], c.Nodes[1]
	before := []string{traces(one), traces(two)}
	const responder = `grep -l 'connectivity-respon[d]er' /proc/[0-9]*/cmdline 2>/dev/null`

	// The fault keeps the last visit from ending before the kill.
	t.Cleanup(c.Switch.DropTo(c.Nodes[2], "udp dport 8472"))
	play := c.PlaybookCommand(context.Background(), playbook, "-e", "kube_netprep_doctor_deadline=20")
	play.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, play.Start())
	for _, h := range []*lab.Host{one, two} {
		h.Sh(lab.Until("nft list tables | grep -q kube_netprep_trace"))
	}
	require.NoError(t, syscall.Kill(-play.Process.Pid, syscall.SIGKILL))
	require.Error(t, play.Wait())
	require.NotEqual(t, before[0], traces(one), "the responder outlives the controller")

	two.Sh("kill -KILL " + strings.Split(two.Sh(responder+" || true"), "/")[2])
	for i, h := range []*lab.Host{one, two} {
		require.EventuallyWithT(t, func(try *assert.CollectT) { assert.Equal(try, before[i], traces(h)) }, lab.Patience, time.Second)
	}
}
