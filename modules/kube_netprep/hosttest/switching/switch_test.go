package switching_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

func TestThereAndBackLosesNoCall(t *testing.T) { thereAndBack(t, kube.Shared(t, usual)) }

func thereAndBack(t *testing.T, c *kube.Cluster) {
	published(t, c)
	before := objects(c)
	for _, mode := range []string{"nftables", "iptables"} {
		assertNoCallFails(t, c, func() {
			o := to(c, mode).Playbook(playbook).Succeeded()
			assert.NotContains(t, o.Output, "WARNING")
			assert.Contains(t, o.Output, "kube_proxy_mode: "+mode)
			assert.Len(t, summaryOf(o).Nodes, 3)
		})
		assertEndsIn(t, c, mode, before)
		if mode == "nftables" {
			assert.NotContains(t, c.Nodes[1].Sh("iptables-save"), "KUBE-SVC")
			again := to(c, mode).Playbook(playbook).Succeeded()
			assert.Empty(t, again.Changes())
			assert.Equal(t, "unchanged", summaryOf(again).Outcome)
		}
	}
}

func TestACanaryThatFailsGoesBack(t *testing.T) {
	c := kube.Shared(t, usual)
	canary := c.Nodes[1]
	barNFTables(t, canary)
	before, others := objects(c), proxyPod(c, c.Nodes[0])+proxyPod(c, c.Nodes[2])

	stop := c.Pod(canary).Steady(t, kube.TCP(kube.WebIPv4, "80"))
	o := to(c, "nftables").Playbook(playbook).Failed("On node2: kube-proxy exited after its start in nftables mode", "Operation not permitted")
	tally := stop()[0]
	t.Logf("on the canary: %+v", tally)
	assert.Less(t, tally.Failed, tally.Calls)
	assert.Equal(t, "went_back", summaryOf(o).Outcome)
	// A call began every 100 ms, so this is how long the node had no Services.
	assert.Less(t, time.Duration(tally.Failed)*100*time.Millisecond+tally.Slowest, time.Minute)
	assert.Equal(t, others, proxyPod(c, c.Nodes[0])+proxyPod(c, c.Nodes[2]))
	assertEndsIn(t, c, "iptables", before)
}

// forgetCalls clears the evidence of calls to NodePorts: conntrack's entries, and kube-proxy's counter for localhost.
const forgetCalls = `conntrack -D -p tcp --dport 30080 >/dev/null 2>&1 || true
python3 -c '
import socket, struct
accounting = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)
accounting.send(struct.pack("IHHIII", 20, 7 << 8 | 2, 0x301, 0, 0, 0))  # NFNL_MSG_ACCT_GET_CTRZERO, as a dump
accounting.recv(65536)'`

func TestLossesAreRefusedAndCheckModeChangesNothing(t *testing.T) {
	c := kube.Shared(t, usual)
	const second = "203.0.113.12"
	worker := c.Nodes[1]
	worker.Sh("ip address add " + second + "/32 dev eth0")
	t.Cleanup(func() { worker.Sh("ip address delete " + second + "/32 dev eth0\n" + forgetCalls) })
	state := func() string {
		return objects(c) + proxyPod(c, worker) + worker.Sh("nft list tables; md5sum /var/lib/kube_netprep/state.json /etc/modules-load.d/*")
	}
	before := state()

	// An address that nobody calls is no loss.
	planned := to(c, "nftables").Playbook(playbook, "--check").Succeeded()
	assert.Contains(t, planned.Output, "Plan: switch kube-proxy from iptables to nftables mode on 3 nodes.")
	assert.Contains(t, planned.Output, "Order: node2, then node3, then node1.")
	assert.Equal(t, before, state())

	require.Empty(t, kube.On(worker).Call(kube.Patiently, kube.TCP(second, kube.NodePort), kube.TCP("127.0.0.1", kube.NodePort)))
	to(c, "nftables").Playbook(playbook).Failed("On node2: switch_unsafe: NodePorts are used on localhost (",
		"NodePorts are used on "+second+" (1 connection to 30080 of default/web)")
	assert.Equal(t, before, state())

	mended := to(c, "nftables").With(lab.Args{"kube_proxy_nodeport_addresses": []string{"0.0.0.0/0"}, "kube_netprep_ignore_findings": "switch_unsafe"})
	out := mended.Playbook(playbook, "--check").Succeeded().Output
	assert.Contains(t, out, `nodePortAddresses: ["0.0.0.0/0"]`)
	assert.Contains(t, out, "Accepted on node2: NodePorts are used on localhost")
	assert.NotContains(t, out, second)
}
