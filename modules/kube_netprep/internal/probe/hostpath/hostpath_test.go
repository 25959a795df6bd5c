package hostpath

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/molecule/lab"
)

const forwardEverything = "sysctl -w net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.bridge.bridge-nf-call-iptables=1 net.bridge.bridge-nf-call-ip6tables=1"

var (
	podsIPv4, podsIPv6 = netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd00:244::/56")
	nodePorts          = []uint16{6443, 10250}
)

func dualStack(podLink string, bridged bool) podpath.Test {
	return podpath.Test{
		Stacks:    []podpath.Stack{{Pods: podsIPv4, Node: netip.MustParseAddr(lab.NodeIPv4)}, {Pods: podsIPv6, Node: netip.MustParseAddr(lab.NodeIPv6)}},
		NodePorts: nodePorts, PodLink: podLink, Bridged: bridged,
	}
}

var sh = fixture.Sh

func mustRun(t *testing.T, test podpath.Test) node.HostPath {
	t.Helper()
	start := time.Now()
	found, err := Run(test)
	require.NoError(t, err)
	t.Logf("%d losses in %s", len(found.Losses), time.Since(start))
	return found
}

func TestRun(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	sh(t, forwardEverything)
	routed, bridged := dualStack("cali", false), dualStack("cni0", true)
	// under runs a subtest on a host with a fault, and mends the host afterwards.
	under := func(name, fault, mend string, test podpath.Test, check func(*testing.T, node.HostPath)) {
		t.Run(name, func(t *testing.T) {
			sh(t, fault)
			defer sh(t, "nft flush ruleset; "+mend)
			const everything = "ip -o link; ip -o address show scope global; ip route show table all scope link; ip -6 route; ip neigh show nud permanent; nft list tables; ss -Htan"
			before := sh(t, everything)
			check(t, mustRun(t, test))
			assert.Equal(t, before, sh(t, everything))
		})
	}
	passes := func(t *testing.T, found node.HostPath) { assert.Equal(t, node.HostPath{Tested: true}, found) }
	onlyLoss := func(t *testing.T, found node.HostPath) node.Loss {
		require.Len(t, found.Losses, 1)
		return found.Losses[0]
	}

	under("routed pods", "", "", routed, passes)
	under("bridged pods", "", "", bridged, passes)
	under("strict reverse paths", "sysctl -w net.ipv4.conf.all.rp_filter=1", "sysctl -w net.ipv4.conf.all.rp_filter=0", routed, passes)
	under("only the first packet of a connection is accepted", "iptables -A FORWARD -p udp -j ACCEPT; iptables -A FORWARD -p tcp --tcp-flags SYN SYN -j ACCEPT; iptables -P FORWARD DROP", "", bridged,
		func(t *testing.T, found node.HostPath) { assert.True(t, onlyLoss(t, found).Rule.IsPolicy()) })
	under("only UDP is dropped", "iptables -A FORWARD -p udp -j DROP", "", bridged, func(t *testing.T, found node.HostPath) {
		assert.Equal(t, node.UDP, onlyLoss(t, found).Protocol)
		assert.Equal(t, "rule 1 (drop) in chain FORWARD of iptables table filter", onlyLoss(t, found).Rule.String())
	})
	under("neighbour discovery", "ip6tables -A INPUT -p ipv6-icmp -j DROP", "", routed, func(t *testing.T, found node.HostPath) {
		require.Len(t, found.Losses, 5)
		for _, loss := range found.Losses {
			assert.True(t, loss.Discovery)
			assert.Equal(t, "rule 1 (drop) in chain INPUT of ip6tables table filter", loss.Rule.String())
		}
	})
	under("a legacy rule", "iptables-legacy -A FORWARD -p tcp -j REJECT", "iptables-legacy -F", bridged, func(t *testing.T, found node.HostPath) {
		loss := onlyLoss(t, found)
		require.Len(t, loss.Suspects, 1)
		assert.Equal(t, "chain FORWARD of iptables-legacy table filter", loss.Suspects[0].String())
	})
	under("replies from the node's address take another table", "ip route add default via 192.0.2.1 table 7; ip rule add from 192.0.2.10 table 7", "ip rule del table 7", bridged,
		func(t *testing.T, found node.HostPath) {
			require.Len(t, found.Losses, len(nodePorts))
			detour := found.Losses[0].Detour
			assert.Equal(t, &node.Detour{From: bridged.Stacks[0].Node, To: detour.To, Table: 7, Link: "eth0"}, detour)
		})
	under("a bridge left from an earlier cluster", "ip link add cni0 type bridge; ip address add 10.244.0.1/24 dev cni0", "ip link del cni0", bridged,
		func(t *testing.T, found node.HostPath) {
			assert.Equal(t, node.HostPath{Tested: true, PodLinkTaken: true}, found)
		})

	t.Run("another program removes the test's routes", func(t *testing.T) {
		// The rule makes the test wait, so that the other program is always in time.
		sh(t, "iptables-legacy -A FORWARD -j DROP")
		defer sh(t, "iptables-legacy -F")
		pid := sh(t, "while :; do ip route flush root 10.244.0.0/16; sleep 0.05; done >/dev/null 2>&1 </dev/null & echo $!")
		_, err := Run(routed)
		assert.ErrorIs(t, err, errDisturbed)
		sh(t, "kill "+pid)
		assert.NotEmpty(t, mustRun(t, routed).Losses)
	})
	t.Run("another program has the port", func(t *testing.T) {
		serve(t, netip.MustParseAddrPort("[::]:6443"))
		passes(t, mustRun(t, routed))
	})
	t.Run("an address that the host lacks is not called", func(t *testing.T) {
		elsewhere := dualStack("cali", false)
		elsewhere.Stacks[0].Node = netip.MustParseAddr(lab.OutsideIPv4)
		sh(t, "iptables -A FORWARD -o eth0")
		passes(t, mustRun(t, elsewhere))
		assert.Contains(t, sh(t, "iptables -vS FORWARD"), "-o eth0 -c 0 0")
	})
	t.Run("a subnet that is too small", func(t *testing.T) {
		_, err := Run(podpath.Test{Stacks: []podpath.Stack{{Pods: netip.MustParsePrefix("10.244.0.0/31")}}})
		assert.ErrorContains(t, err, "10.244.0.0/31 has no three addresses")
	})
}
