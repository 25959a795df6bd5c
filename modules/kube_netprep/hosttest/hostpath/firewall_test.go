package hostpath_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

// catchAll is the firewall of a well-known cloud's images.
const catchAll = `iptables -A INPUT -i lo -j ACCEPT
iptables -A INPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
iptables -A INPUT -p tcp --dport 22 -j ACCEPT
for chain in INPUT FORWARD; do iptables -A $chain -j REJECT --reject-with icmp-host-prohibited; done`

// flannelsRules are what flannel adds by itself.
const flannelsRules = "iptables -A FORWARD -s 10.244.0.0/16 -j ACCEPT; iptables -A FORWARD -d 10.244.0.0/16 -j ACCEPT"

func TestAHandWrittenFirewallIsNamedAndItsFixIsEnough(t *testing.T) {
	for name, c := range map[string]struct {
		rules string
		named []string
		ipv6  bool
	}{
		"iptables": {catchAll, []string{"rule 4 (reject) in chain INPUT of iptables table filter", "rule 1 (reject) in chain FORWARD of iptables table filter"}, false},
		"nft": {`nft 'table inet wall {
			chain in { type filter hook input priority 0; policy drop; iif lo accept; ct state established accept; meta l4proto ipv6-icmp accept; tcp dport { 22, 443 } accept; }
			chain through { type filter hook forward priority 0; ip6 nexthdr ipv6-icmp accept; drop comment "no routing"; }; }'`,
			[]string{"the drop policy of chain in of nft table inet wall", `(drop, comment "no routing") in chain through of nft table inet wall`}, true},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			outside := host{h.Outside(), t}
			outside.Sh("ip address add 192.0.2.66/24 dev eth0")
			args := flannel.With(lab.Args{"ipv6_stack": c.ipv6, "cluster_nodes": []string{lab.NodeIPv4, lab.OutsideIPv4, lab.NodeIPv6, lab.OutsideIPv6}})
			h.Sh(c.rules)
			rules := h.Sh("nft -s list ruleset")

			finding := h.alwaysBlocked(args, "firewall_blocks")
			for _, rule := range c.named {
				assert.Contains(t, finding.Message, rule)
			}
			assert.Equal(t, rules, h.Sh("nft -s list ruleset"))
			assert.True(t, h.MustApply(args.With(lab.Args{"ignore_findings": "firewall_blocks"})).Ready)
			h.Sh(flannelsRules)
			h.withPods("bridge", func() {
				h.cannotConnect(fromPod, podIPv4, 8080)
				h.cannotConnect(fromPod, lab.NodeIPv4, 10250)
				outside.cannotConnect(fromHost, lab.NodeIPv4, 10250)
			})

			h.paste(finding)
			h.ready(args)
			h.withPods("bridge", func() {
				h.connects(fromPod, podIPv4, 8080)
				h.connects(fromPod, lab.NodeIPv4, 10250)
				h.connects(fromHost, podIPv4, 8080)
				outside.connects(fromHost, lab.NodeIPv4, 10250)
				outside.cannotConnect(fromHost, lab.NodeIPv4, 10250, ",bind=192.0.2.66")
				if c.ipv6 {
					h.connects(fromPod, podIPv6, 8080)
					h.connects(fromPod, lab.NodeIPv6, 10250)
					outside.connects(fromHost, lab.NodeIPv6, 10250)
				}
			})
		})
	}
}

func TestTheFixForAClosedOutputChainIsEnough(t *testing.T) {
	h := newHost(t)
	args := calico.With(lab.Args{"ipv6_stack": true, "cluster_nodes": []string{lab.NodeIPv4, lab.OutsideIPv4, lab.NodeIPv6, lab.OutsideIPv6}})
	h.Sh("iptables -P OUTPUT DROP; nft 'table ip6 wall { chain out { type filter hook output priority 0; policy drop; }; }'")
	finding := h.alwaysBlocked(args, "firewall_blocks")
	assert.Equal(t, "failed", h.Check(args).Outcome("pods/neighbour-discovery"))
	h.withPods("ptp", func() { h.cannotConnect(fromHost, podIPv4, 8080) })
	h.paste(finding)
	h.ready(args)
	h.withPods("ptp", func() {
		h.connects(fromHost, podIPv4, 8080)
		h.connects(fromPod, podIPv6, 8080)
	})
}

func TestAHealthyFirewallGetsNoFinding(t *testing.T) {
	const nodes = "iptables -A INPUT -s 192.0.2.0/24 -j ACCEPT\n"
	for name, rules := range map[string]string{
		"Docker's policy":         "iptables -P FORWARD DROP; iptables -N DOCKER-USER; iptables -A FORWARD -j DOCKER-USER; iptables -A FORWARD -o docker0 -j DROP",
		"the pods' subnet":        nodes + "for chain in INPUT FORWARD; do iptables -A $chain -s 10.0.0.0/8 -j ACCEPT; done\n" + catchAll,
		"the plugin's interfaces": nodes + "for chain in INPUT FORWARD; do iptables -A $chain -i cni0 -j ACCEPT; iptables -A $chain -i flannel.1 -j ACCEPT; done\n" + catchAll,
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			h.Sh(rules)
			assert.Empty(t, h.Check(flannel).Findings)
			h.ready(flannel)
			h.Sh(flannelsRules)
			h.withPods("bridge", func() {
				h.connects(fromPod, podIPv4, 8080)
				h.connects(fromPod, lab.NodeIPv4, 10250)
			})
		})
	}
}

func TestWhatThePluginOpensDecides(t *testing.T) {
	h := newHost(t)
	h.Sh("iptables -P FORWARD DROP")
	h.ready(calico)
	for _, other := range []lab.Args{{"kube_network_plugin": "bridge"}, {"network_dataplane": "nftables", "kube_proxy_mode": "nftables"}} {
		assert.Equal(t, "ip filter FORWARD", h.alwaysBlocked(flannel.With(other), "firewall_blocks").Subject)
	}
	h.withPods("bridge", func() { h.cannotConnect(fromPod, podIPv4, 8080) })

	h.Sh("iptables -A FORWARD -i cali+ -j ACCEPT; iptables -A FORWARD -o cali+ -j ACCEPT; iptables -A FORWARD -j REJECT")
	h.ready(calico)
	h.ready(flannel.With(lab.Args{"kube_network_plugin": "kube-router", "network_tunnels": []string{}}))
	h.blocked(h.Apply(flannel), "firewall_blocks")
}

func TestALossThatProvesNothingDoesNotBlock(t *testing.T) {
	h := newHost(t)
	warned := func(args lab.Args) {
		t.Helper()
		result := h.MustApply(args)
		assert.True(t, result.Ready, result.Msg)
		assert.Equal(t, []string{"firewall_blocks"}, result.Codes("warning"))
		assert.Equal(t, "untested", result.Outcome("pods/forward/tcp"))
	}
	// An unknown plugin may put its accept first.
	h.Sh("iptables -A FORWARD -j REJECT")
	warned(nil)
	warned(flannel.With(lab.Args{"kube_network_plugin": "cni"}))
	h.Sh("iptables -I FORWARD -s 10.0.0.0/8 -j ACCEPT")
	warned(flannel.With(lab.Args{"kube_pods_subnet": []string{}}))
	h.Sh("iptables -R FORWARD 1 -m time --datestop 2001-01-01 -j ACCEPT; ip link add cni0 type bridge")
	warned(flannel)
	h.Sh("ip link del cni0")
	h.blocked(h.Apply(flannel), "firewall_blocks")

	h.Sh("iptables -F; iptables -A INPUT -p tcp --dport 6443 -j DROP")
	h.ready(flannel.With(lab.Args{"node_roles": []string{"worker"}}))
	result := h.MustApply(flannel.With(lab.Args{"node_roles": nil}))
	assert.Empty(t, result.Warnings)
	assert.Equal(t, []string{"firewall/input/6443-tcp", "pods/to-node/6443-tcp"}, checksWith(result, "untested"))
	h.blocked(h.Apply(flannel), "firewall_blocks")
}

func TestTrafficFromOtherNodesIsReadFromTheRules(t *testing.T) {
	h := newHost(t)
	h.Sh("for chain in INPUT FORWARD; do iptables -A $chain -s 10.244.0.0/16 -j ACCEPT; done\n" + catchAll)
	assert.Equal(t, "failed", h.MustApply(flannel).Outcome("firewall/input/8472-udp"))
	h.ready(flannel.With(lab.Args{"cluster_nodes": []string{lab.NodeIPv4}}))

	args, outside := flannel.With(lab.Args{"cluster_nodes": []string{"192.0.2.0/24"}}), host{h.Outside(), t}
	finding := h.alwaysBlocked(args, "firewall_blocks")
	stop := h.listen("", "socat", 10250)
	outside.cannotConnect(fromHost, lab.NodeIPv4, 10250)
	h.paste(finding)
	outside.connects(fromHost, lab.NodeIPv4, 10250)
	stop()
	h.ready(args)
}

func TestANativeRuleInAnIPTablesTable(t *testing.T) {
	h := newHost(t)
	// The real plugin of that name opens FORWARD for each pod, as network plugins do.
	admit := func(pod string) error {
		_, err := h.Try(cni("firewall", pod, `'"backend": "iptables", "prevResult": '"$(cat /tmp/`+pod+`.json)"`))
		return err
	}
	h.Sh("iptables -P FORWARD DROP; iptables -A INPUT -i lo -j ACCEPT; nft add rule ip filter INPUT ct state '{ established, related }' accept")
	finding := h.alwaysBlocked(flannel, "iptables_incompatible")
	handle := h.Sh("nft -a list chain ip filter INPUT | sed -n 's/.*ct state.*# handle //p'")
	assert.Contains(t, finding.Message, "the rule with handle "+handle+" (ct) in chain INPUT")
	h.withPods("bridge", func() {
		assert.ErrorContains(t, admit("one"), "incompatible")
		h.cannotConnect(fromPod, podIPv4, 8080)
	})

	h.Sh("nft delete rule ip filter INPUT handle " + handle + "; nft 'table inet mine { chain in { type filter hook input priority 0; ct state established accept; }; }'")
	h.ready(flannel)
	h.withPods("bridge", func() {
		assert.NoError(t, admit("one"))
		assert.NoError(t, admit("two"))
		h.connects(fromPod, podIPv4, 8080)
	})
}
