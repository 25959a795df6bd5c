package hostpath_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

// Each of these hosts was once called ready. Its twin differs in as little as possible, and the pasted fix makes a second one.
func TestRulesThatTakeNeededTraffic(t *testing.T) {
	const secondPeer = "192.0.2.77"
	const closedInput = `-A INPUT -i lo -j ACCEPT\n-A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT\n-A INPUT -s 10.244.0.0/16 -j ACCEPT\n`
	bans := func(program string, count int) string {
		return fmt.Sprintf(`{ printf '*filter\n:INPUT DROP\n%s'; for i in $(seq %d); do echo "-A INPUT -s 100.64.$((i / 250)).$((i %% 250)) -j DROP"; done; echo COMMIT; } | %s-restore`,
			closedInput, count, program)
	}
	fromNodes := []string{"firewall/input/10250-tcp", "firewall/input/2379-2380-tcp", "firewall/input/6443-tcp", "firewall/input/8472-udp"}
	forwarded := []string{"pods/forward/tcp", "pods/forward/udp", "pods/to-other-nodes/tcp"}
	nodes := flannel.With(lab.Args{"node_roles": "control_plane,etcd", "cluster_nodes": []string{lab.NodeIPv4, lab.OutsideIPv4, secondPeer}})
	// The real connections. Each asserts that it works, or that it does not.
	type connection func(h host, works bool)
	expect := func(h host, works bool, from, address string, port int, options ...string) {
		if works {
			h.connects(from, address, port, options...)
		} else {
			h.cannotConnect(from, address, port, options...)
		}
	}
	toHost := func(source string, port int) connection {
		return func(h host, works bool) {
			defer h.listen("", "socat", port)()
			expect(host{h.Outside(), h.t}, works, fromHost, lab.NodeIPv4, port, ",bind="+source)
		}
	}
	betweenPods := func(address string) connection {
		return func(h host, works bool) { h.withPods("bridge", func() { expect(h, works, fromPod, address, 8080) }) }
	}
	lookup := func(h host, works bool) {
		h.withPods("bridge", func() {
			pid := h.Sh("ip netns exec two socat UDP-RECVFROM:53,fork PIPE </dev/null >/dev/null 2>&1 & echo $!\n" + lab.Until("ss -N two -Hlun | grep -q :53"))
			defer h.Sh("kill " + pid)
			answer, _ := h.Try(fmt.Sprintf("echo query | %s socat -t%d - UDP:%s:53,readbytes=6", fromPod, map[bool]int{true: 20, false: 1}[works], podIPv4))
			assert.Equal(h.t, works, answer == "query")
		})
	}

	for name, c := range map[string]struct {
		// twin turns the broken host into its healthy twin, and plugin is what the plugin adds when it starts.
		broken, twin, plugin string
		args                 lab.Args
		failed               []string
		real                 connection
	}{
		"the second port of a range": {
			broken: "iptables -A INPUT -p tcp --dport 2380 -j DROP", twin: "iptables -R INPUT 1 -p tcp --dport 2381 -j DROP",
			failed: []string{"firewall/input/2379-2380-tcp"}, real: toHost(lab.OutsideIPv4, 2380),
		},
		"only the second peer": {
			broken: "nft 'table ip wall { chain in { type filter hook input priority 0; ip saddr " + secondPeer + " tcp dport 10250 drop; }; }'",
			twin:   "nft flush chain ip wall in; nft add rule ip wall in ip saddr " + secondPeer + " tcp dport 2379-2380 drop",
			failed: []string{"firewall/input/10250-tcp"}, real: toHost(secondPeer, 10250),
		},
		"a closed input chain with a named set": {
			broken: `nft 'table inet filter { set admins { type ipv4_addr; elements = { 198.51.100.7 }; }; chain input { type filter hook input priority 0; policy drop
				iif lo accept; ct state established accept; ip saddr 10.244.0.0/16 accept; ip saddr @admins accept; }; }'`,
			twin: "nft add element inet filter admins { " + lab.OutsideIPv4 + ", " + secondPeer + " }", failed: fromNodes, real: toHost(secondPeer, 10250),
		},
		"a closed input chain with 2,100 rules": {
			broken: bans("iptables", 2100), twin: "iptables -A INPUT -s 192.0.2.0/24 -j ACCEPT", failed: fromNodes, real: toHost(secondPeer, 10250),
		},
		"a closed legacy input chain": {
			broken: bans("iptables-legacy", 1), twin: "iptables-legacy -A INPUT -s 192.0.2.0/24 -j ACCEPT", failed: fromNodes, real: toHost(secondPeer, 10250),
		},
		"forwarded UDP": {
			broken: "iptables -A FORWARD -p udp -j DROP", twin: "iptables -R FORWARD 1 -p udp --dport 69 -j DROP", failed: []string{"pods/forward/udp"}, real: lookup,
		},
		"ICMPv6 between bridged pods": {
			broken: "ip6tables -A FORWARD -p ipv6-icmp -j DROP", twin: "ip6tables -R FORWARD 1 -p ipv6-icmp --icmpv6-type echo-request -j DROP",
			args: lab.Args{"ipv6_stack": true}, failed: []string{"pods/forward/icmpv6"}, real: betweenPods(podIPv6),
		},
		"a RETURN that skips the plugin's rule": {
			broken: "iptables -P FORWARD DROP; iptables -A FORWARD -j RETURN", twin: "iptables -R FORWARD 1 -i docker0 -j RETURN", plugin: flannelsRules,
			failed: forwarded, real: betweenPods(podIPv4),
		},
		"the policy of the other back end": {
			broken: "iptables-legacy -P FORWARD DROP", twin: "iptables-legacy -P FORWARD ACCEPT; iptables -P FORWARD DROP", plugin: flannelsRules,
			args: lab.Args{"ignore_findings": "iptables_backends_mixed"}, failed: append([]string{"pods/forward/nodeports"}, forwarded...), real: betweenPods(podIPv4),
		},
	} {
		t.Run(name, func(t *testing.T) {
			h, args := newHost(t), nodes.With(c.args)
			h.Outside().Sh("ip address add " + secondPeer + "/24 dev eth0")
			h.Sh(c.broken)
			var result lab.Result
			for _, result = range []lab.Result{h.Check(args), h.Apply(args)} {
				h.blocked(result, "firewall_blocks")
				assert.Equal(t, c.failed, checksWith(result, "failed"))
			}
			h.Sh(c.plugin)
			c.real(h, false)
			h.paste(result.Finding("firewall_blocks"))
			c.real(h, true)
			assert.True(t, h.MustApply(args).Ready)

			h.Sh("nft flush ruleset; iptables-legacy -F; " + c.broken + "\n" + c.twin + "\n" + c.plugin)
			twin := h.MustApply(args)
			assert.True(t, twin.Ready, twin.Msg)
			assert.Empty(t, twin.Warnings)
			c.real(h, true)
		})
	}
}

func TestANodePortIsInputOnlyInIPVSMode(t *testing.T) {
	h := newHost(t)
	h.Sh("iptables -A INPUT -p tcp --dport 30080 -j DROP")
	assert.Equal(t, "failed", h.Check(withPeers.With(lab.Args{"kube_proxy_mode": "ipvs"})).Outcome("firewall/input/30000-32767-tcp"))
	h.ready(withPeers)
}

// felix is the frame of Calico's rules, with a NetworkPolicy that keeps everyone from port 8081 of the pods.
const felix = `iptables-restore --noflush <<END
*filter
:cali-FORWARD -
:cali-INPUT -
:cali-wl-to-host -
-I FORWARD -m comment --comment cali:1 -j cali-FORWARD
-A cali-FORWARD -p tcp --dport 8081 -j DROP
-A cali-FORWARD -i cali+ -j MARK --or-mark 0x10000
-A cali-FORWARD -o cali+ -j MARK --or-mark 0x10000
-A FORWARD -m comment --comment cali:2 -m mark --mark 0x10000/0x10000 -j ACCEPT
-I INPUT -m comment --comment cali:3 -j cali-INPUT
-A cali-INPUT -i cali+ -g cali-wl-to-host
-A cali-wl-to-host -m comment --comment cali:4 -j ACCEPT
COMMIT
END
`

// calicoPods are one at 10.244.0.2 and two at 10.244.0.3. The outside stands for another node, with a pod at 10.244.9.9.
func (h host) calicoPods() {
	h.Sh(`sysctl -qw net.ipv4.ip_forward=1; n=2; for pod in one two; do ip netns add $pod; ip link add cali$n up type veth peer name eth0 netns $pod
		ip address add 169.254.1.1/32 dev cali$n; ip route add 10.244.0.$n dev cali$n; ip -n $pod link set eth0 up; ip -n $pod address add 10.244.0.$n/32 dev eth0
		ip -n $pod route add default via 169.254.1.1 dev eth0 onlink; n=3; done`)
	h.listen("ip netns exec two", "socat", 8080)
	h.listen("ip netns exec two", "socat", 8081)
}

func TestTheFixOverrulesNoNetworkPolicy(t *testing.T) {
	h := newHost(t)
	args := withPeers.With(lab.Args{"kube_network_plugin": "calico"})
	h.MustApply(args)
	h.calicoPods()
	h.listen("", "kubelet", 10250)
	h.Sh("iptables -A FORWARD -j REJECT\n" + felix)
	h.cannotConnect(fromPod, podIPv4, 8080)
	h.paste(h.blocked(h.Check(args), "firewall_blocks"))
	h.connects(fromPod, podIPv4, 8080)
	h.cannotConnect(fromPod, podIPv4, 8081)
	assert.Empty(t, h.Check(args).Warnings)
}

func TestCalicoThatAcceptsItsPodsTrafficToTheHost(t *testing.T) {
	h := hostWith(t, "tools", "ufw")
	args := withPeers.With(lab.Args{"kube_network_plugin": "calico"})
	h.Sh("ufw allow from 192.0.2.0/24; ufw --force enable")
	assert.True(t, h.MustApply(args).Ready, "before the install nothing is certain")
	h.calicoPods()
	h.listen("", "kubelet", 10250)
	h.Sh(felix)
	h.connects(fromPod, lab.NodeIPv4, 10250)
	result := h.Check(args)
	assert.Empty(t, result.Warnings)
	assert.Equal(t, "passed", result.Outcome("pods/to-node/10250-tcp"))

	h.Sh("iptables -R cali-wl-to-host 1 -m comment --comment cali:4 -j RETURN")
	h.cannotConnect(fromPod, lab.NodeIPv4, 10250)
	assert.Equal(t, "failed", h.Check(args).Outcome("pods/to-node/10250-tcp"))
}

func TestNodePortsToAnotherNodesPodUnderCalicoAndNFTablesMode(t *testing.T) {
	h := newHost(t)
	outside := host{h.Outside(), t}
	args := withPeers.With(lab.Args{"kube_network_plugin": "calico", "kube_proxy_mode": "nftables"})
	h.Sh("iptables -P FORWARD DROP")
	assert.True(t, h.MustApply(args.With(lab.Args{"kube_proxy_mode": "iptables"})).Ready)
	assert.True(t, h.MustApply(args.With(lab.Args{"kube_network_plugin": "flannel", "network_dataplane": "iptables"})).Ready)
	args["network_dataplane"] = "iptables"
	result := h.Apply(args)
	assert.Equal(t, []string{"pods/forward/nodeports"}, checksWith(result, "failed"))

	// The other node's pod is behind an interface with the tunnel's name.
	h.Sh(felix + `ip netns add far; ip link add vxlan.calico up type veth peer name eth0 netns far; ip address add 10.244.9.1/24 dev vxlan.calico
		ip -n far link set eth0 up; ip -n far address add 10.244.9.9/24 dev eth0; ip -n far route add default via 10.244.9.1
		nft 'table ip kube-proxy { chain nodeports { type nat hook prerouting priority dstnat; tcp dport 30080 dnat to 10.244.9.9:8080; }; }'`)
	h.listen("ip netns exec far", "socat", 8080)
	outside.cannotConnect(fromHost, lab.NodeIPv4, 30080)
	h.paste(h.blocked(result, "firewall_blocks"))
	outside.connects(fromHost, lab.NodeIPv4, 30080)
}

func TestStaleRulesBlockWhenTheyComeFirst(t *testing.T) {
	h := newHost(t)
	h.MustApply(flannel)
	h.listen("", "kubelet", 10250)
	h.WriteFile("/run/answer", "HTTP/1.0 200 OK\r\n\r\niptables")
	h.Sh("cp /usr/bin/socat /tmp/kube-proxy; /tmp/kube-proxy TCP-LISTEN:10249,bind=127.0.0.1,fork,reuseaddr 'SYSTEM:read request; cat /run/answer' </dev/null >/dev/null 2>&1 &\n" +
		lab.Until("ss -Hltn | grep -q :10249"))
	// Only the running mode's endpoint answers.
	const running = `iptables -t nat -N KUBE-SVC-WEB; iptables -t nat -A OUTPUT -d 10.96.0.80 -j KUBE-SVC-WEB
		iptables -t nat -A KUBE-SVC-WEB -p tcp -j DNAT --to ` + lab.NodeIPv4 + ":10250\n"
	const stale = "nft 'table ip kube-proxy { chain out { type nat hook output priority -100; ip daddr 10.96.0.80 tcp dport 80 dnat to " + lab.NodeIPv4 + ":9; }; }'\n"

	h.Sh(stale + running)
	h.connects(fromHost, "10.96.0.80", 80)
	behind := h.Check(flannel)
	assert.Equal(t, []string{"stale_proxy_state"}, behind.Codes("warning"))
	assert.True(t, behind.Ready)

	h.Sh("nft flush ruleset\n" + running + stale)
	h.cannotConnect(fromHost, "10.96.0.80", 80)
	h.blocked(h.Check(flannel), "stale_proxy_state")
	assert.True(t, h.MustApply(flannel.With(lab.Args{"remove_stale": true})).Ready)
	h.connects(fromHost, "10.96.0.80", 80)
}

func TestNoReportEndsInPlainReadyWhileSomethingIsUntested(t *testing.T) {
	h := newHost(t)
	tested := h.MustApply(withPeers)
	assert.Empty(t, tested.Untested)
	for _, check := range tested.Checks {
		assert.Equal(t, "passed", check.Outcome, check)
	}
	assert.Empty(t, h.Check(withPeers).Untested, "check mode stands on the record")

	incomplete := func(result lab.Result, check string) {
		t.Helper()
		assert.True(t, result.Ready, result.Msg)
		assert.Equal(t, "untested", result.Outcome(check))
		assert.NotEmpty(t, result.Untested)
		assert.True(t, strings.HasSuffix(result.Msg, result.Untested), result.Msg)
	}
	incomplete(h.Apply(withPeers.With(lab.Args{"verify": "never"})), "packets/kernel")
	h.Sh("iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -p udp -m time --weekdays Mon -j DROP")
	unfollowed := h.Apply(withPeers)
	incomplete(unfollowed, "firewall/input/8472-udp")
	assert.Contains(t, unfollowed.Check("firewall/input/8472-udp").Reason, "iptables -S INPUT 2")
	h.listen("", "kubelet", 10250)
	incomplete(h.Check(withPeers), "cluster/pods-and-services")
}
