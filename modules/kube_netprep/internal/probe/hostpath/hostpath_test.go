package hostpath

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

const forwardEverything = "sysctl -w net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.bridge.bridge-nf-call-iptables=1 net.bridge.bridge-nf-call-ip6tables=1"

var (
	podsIPv4, podsIPv6 = netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd00:244::/56")
	nodePorts          = []uint16{6443, 10250}
)

func dualStack(podLink string, bridged bool) node.HostPathTest {
	return node.HostPathTest{
		Stacks:    []node.PathStack{{Pods: podsIPv4, Node: netip.MustParseAddr(lab.NodeIPv4)}, {Pods: podsIPv6, Node: netip.MustParseAddr(lab.NodeIPv6)}},
		NodePorts: nodePorts, PodLink: podLink, Bridged: bridged,
	}
}

var sh = fixture.Sh

func mustRun(t *testing.T, test node.HostPathTest) node.HostPath {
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
	appending := bridged
	appending.PluginAppends = true
	// under runs a subtest on a host with a fault, and mends the host afterwards.
	under := func(name, fault, mend string, test node.HostPathTest, check func(*testing.T, node.HostPath)) {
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
	under("Docker's policy, which the plugin overrides", "iptables -P FORWARD DROP", "", appending, passes)
	under("only the first packet of a connection is accepted", "iptables -A FORWARD -p tcp --tcp-flags SYN SYN -j ACCEPT; iptables -P FORWARD DROP", "", bridged,
		func(t *testing.T, found node.HostPath) { assert.True(t, onlyLoss(t, found).Rule.IsPolicy()) })
	under("the answer is rejected before the plugin's rule", "iptables -P FORWARD DROP; iptables -A FORWARD -m conntrack --ctstate ESTABLISHED -j REJECT", "", appending,
		func(t *testing.T, found node.HostPath) {
			assert.Equal(t, "rule 1 (reject) in chain FORWARD of iptables table filter", onlyLoss(t, found).Rule.String())
		})
	under("Docker's policy in a table that cannot be copied",
		"ipset create banned hash:ip; iptables -P FORWARD DROP; iptables -A FORWARD -m set --match-set banned src -j DROP", "", appending, passes)
	under("a table behind Docker's policy", `iptables -P FORWARD DROP; nft -f - <<END
table inet wall {
	counter refused {}
	set trusted { type ipv4_addr; flags interval; elements = { 10.0.0.0/9, 10.128.0.0/10, 172.16.0.0/12 } }
	chain other { meta nfproto ipv4 counter name refused reject comment "last"; }
	chain through { type filter hook forward priority 10; ct state vmap { established : accept, invalid : drop }; ip saddr @trusted accept; goto other; }
}
END`, "", appending, func(t *testing.T, found node.HostPath) {
		loss := onlyLoss(t, found)
		assert.Empty(t, loss.Doubt)
		assert.Regexp(t, `"last" # handle `+fmt.Sprint(loss.Rule.Handle)+`\n`, sh(t, loss.Rule.ListCommand()))
		sh(t, "nft add element inet wall trusted { 10.244.0.0/16 }")
		passes(t, mustRun(t, appending))
	})
	felix := routed
	felix.PluginRules = []string{"cali:*"}
	for comment, isLeftOver := range map[string]bool{"cali:Ab-9_x": true, "site": false} {
		under("a rule with the comment "+comment, "iptables -A FORWARD -i cali+ -m comment --comment "+comment+" -j DROP", "", felix,
			func(t *testing.T, found node.HostPath) { assert.Equal(t, isLeftOver, onlyLoss(t, found).Doubt != "") })
	}
	under("neighbour discovery", "ip6tables -A INPUT -p ipv6-icmp -j DROP", "", routed, func(t *testing.T, found node.HostPath) {
		require.Len(t, found.Losses, 4)
		for _, loss := range found.Losses {
			assert.True(t, loss.Discovery)
			assert.Equal(t, "rule 1 (drop) in chain INPUT of ip6tables table filter", loss.Rule.String())
		}
	})
	under("a legacy rule", "iptables-legacy -A FORWARD -j REJECT; iptables-legacy -P FORWARD DROP", "iptables-legacy -F", appending, func(t *testing.T, found node.HostPath) {
		loss := onlyLoss(t, found)
		assert.Empty(t, loss.Doubt)
		require.Len(t, loss.Suspects, 1)
		assert.Equal(t, "chain FORWARD of iptables-legacy table filter", loss.Suspects[0].String())
	})
	under("a legacy policy", "iptables-legacy -P FORWARD DROP", "iptables-legacy -P FORWARD ACCEPT", appending, func(t *testing.T, found node.HostPath) {
		assert.Contains(t, onlyLoss(t, found).Doubt, "the plugin will accept")
	})
	under("replies from the node's address take another table", "ip route add default via 192.0.2.1 table 7; ip rule add from 192.0.2.10 table 7", "ip rule del table 7", bridged,
		func(t *testing.T, found node.HostPath) {
			require.Len(t, found.Losses, len(nodePorts))
			loss := found.Losses[0]
			assert.Equal(t, &node.Detour{From: loss.To.Addr(), To: loss.From, Table: 7, Link: "eth0"}, loss.Detour)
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
		_, err := Run(node.HostPathTest{Stacks: []node.PathStack{{Pods: netip.MustParsePrefix("10.244.0.0/31")}}})
		assert.ErrorContains(t, err, "10.244.0.0/31 has no three addresses")
	})
}

func TestForesee(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	sh(t, forwardEverything)
	test := dualStack("cni0", true)
	test.Stacks, test.NodePorts = test.Stacks[:1], []uint16{10250}
	const wall = "nft 'table inet wall { chain sub { %s; }; chain in { type filter hook input priority 0; %s; }; }'"
	for script, taker := range map[string]string{
		`iptables -A INPUT -m state --state RELATED,ESTABLISHED -j ACCEPT; iptables -A INPUT -p icmp -j ACCEPT; iptables -A INPUT -i lo -j ACCEPT
		iptables -A INPUT -p tcp -m state --state NEW -m tcp --syn --dport 22 -j ACCEPT; iptables -A INPUT -j LOG; iptables -A INPUT -j REJECT`: "rule 6 (reject) in chain INPUT",
		"iptables -A INPUT -m state --state NEW -j ACCEPT; iptables -A INPUT -m state --state ESTABLISHED -j ACCEPT; iptables -P INPUT DROP": "",
		"iptables -A INPUT -p tcp -m multiport --dports 22,10250 -j ACCEPT; iptables -P INPUT DROP":                                          "",
		fmt.Sprintf(wall, "counter", "policy drop; tcp dport 1-1024 accept; ip saddr 10.0.0.0/9 accept"):                                     "the drop policy of chain in",
		fmt.Sprintf(wall, "counter", "policy drop; tcp dport 10000-11000 accept"):                                                            "",
		fmt.Sprintf(wall, "counter", "policy drop; goto sub; accept"):                                                                        "the drop policy of chain in",
		fmt.Sprintf(wall, "counter", "policy drop; ct state vmap { established : accept, invalid : drop }; tcp dport { 22, 80-443 } accept"): "the drop policy",
		fmt.Sprintf(wall, "counter", "policy drop; tcp dport != { 22, 443 } accept"):                                                         "",
		fmt.Sprintf(wall, "counter", "policy drop; tcp dport { 22, 10000-65535 } accept"):                                                    "",
		fmt.Sprintf(wall, "counter", "policy drop; ip saddr . tcp dport { 10.0.0.0/8 . 10250 } accept"):                                      "",
		fmt.Sprintf(wall, "counter", "goto sub; drop"):                                                                                       "",
		fmt.Sprintf(wall, "meta mark 0 return; drop", "jump sub"):                                                                            "",
		fmt.Sprintf(wall, "meta mark 1 drop; reject", "jump sub"):                                                                            "(reject) in chain sub",
		fmt.Sprintf(wall, "accept", `policy drop; iifname vmap { "cni0" : jump sub }`):                                                       "",
	} {
		sh(t, "nft flush ruleset\n"+script)
		foreseen, found := Foresee(test, netfilter.Observe().BaseChains), slices.DeleteFunc(mustRun(t, test).Losses, func(l node.Loss) bool { return l.Leg == node.NodeToPod })
		if taker == "" {
			assert.Empty(t, foreseen, script)
			assert.Empty(t, found, script)
		} else if assert.Len(t, foreseen, 1, script) && assert.NotEmpty(t, found, script) {
			assert.Contains(t, foreseen[0].Rule.String(), taker)
			assert.Equal(t, found[0].Rule, foreseen[0].Rule)
		}
	}
}
