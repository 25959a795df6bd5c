package hostpath_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

// addsInterfaces reports whether a run made any, from the index that the kernel gives the next.
func (h host) addsInterfaces(run func()) bool {
	const next = "ip link add next type bridge; cat /sys/class/net/next/ifindex; ip link del next"
	before := h.Sh(next)
	run()
	return h.Sh("echo $(( $("+next+") - "+before+" ))") != "1"
}

func TestWhatIsAddedAfterAPassIsNoticed(t *testing.T) {
	h := newHost(t)
	h.Sh(`nft 'table ip wall { set banned { type ipv4_addr; flags interval; }; chain out { type filter hook output priority 0; ip daddr @banned drop; }; }'`)
	h.ready(flannel)
	// Reading the rules settles none of these: only the packets do.
	for _, c := range []struct{ fault, mend, code string }{
		{"iptables -t raw -A PREROUTING -i cni0 -m length --length 1:999 -j DROP", "iptables -t raw -F", "firewall_blocks"},
		{"nft add element ip wall banned { 10.244.0.0/24 }", "nft flush set ip wall banned", "firewall_blocks"},
		{"ip rule add iif cni0 blackhole", "ip rule del iif cni0", "pod_route_captured"},
	} {
		assert.False(t, h.addsInterfaces(func() { assert.True(t, h.MustApply(flannel).Ready) }), "a pass stands while nothing changes")
		assert.NotContains(t, h.Check(flannel).Codes("info"), "host_path_untested")
		h.Sh(c.fault)
		stale := h.Check(flannel)
		assert.True(t, stale.Ready)
		assert.Contains(t, stale.Codes("info"), "host_path_untested", "check mode does not stand on the old pass")
		result := h.Apply(flannel)
		finding := h.blocked(result, c.code)
		assert.False(t, result.Changed)

		before := h.Fingerprint()
		assert.True(t, h.addsInterfaces(func() { assert.Equal(t, finding, h.blocked(h.Apply(flannel), c.code)) }), "a failure is tested again")
		assert.False(t, h.addsInterfaces(func() { assert.Contains(t, h.blocked(h.Check(flannel), c.code).Message, finding.Message) }))
		assert.True(t, h.Check(flannel.With(lab.Args{"ignore_findings": c.code})).Ready)
		assert.Equal(t, before, h.Fingerprint())

		h.Sh(c.mend)
		mended := h.Check(flannel)
		assert.Equal(t, "untested", mended.Outcome("packets/host-path"))
		assert.Equal(t, c.code == "firewall_blocks", mended.Ready, "reading shows that a rule has gone, but not that a detour has")
		h.ready(flannel)
	}

	h.Sh("ipset create banned hash:net; iptables -A OUTPUT -m set --match-set banned dst -j DROP")
	h.ready(flannel)
	h.Sh("ipset add banned 10.0.0.0/8")
	h.blocked(h.Apply(flannel), "firewall_blocks")
}

func TestAPolicyThatThePluginOverridesIsNotTestedAgain(t *testing.T) {
	h := newHost(t)
	h.Sh("iptables -P FORWARD DROP")
	h.ready(flannel)
	assert.False(t, h.addsInterfaces(func() { h.ready(flannel) }))
}

func TestDriftNeitherFakesNorHidesAChangeOfTheRules(t *testing.T) {
	for _, key := range []string{"net.ipv4.ip_forward", "net.ipv4.conf.default.forwarding"} {
		t.Run(key, func(t *testing.T) {
			h := newHost(t)
			h.ready(flannel)
			h.Sh("sysctl -w " + key + "=0")
			drifted := h.Check(flannel)
			assert.False(t, drifted.Ready)
			assert.NotContains(t, drifted.Codes("info"), "host_path_untested")
			assert.True(t, h.addsInterfaces(func() { h.ready(flannel) }), "the run that mends it tests again")

			h.Sh("sysctl -w " + key + "=0; iptables -t raw -A PREROUTING -i cni0 -m length --length 1:999 -j DROP")
			assert.Contains(t, h.Check(flannel).Codes("info"), "host_path_untested")
			h.blocked(h.Apply(flannel), "firewall_blocks")
		})
	}
}

func TestNothingIsAddedInCheckModeOrOnANodeInUse(t *testing.T) {
	h := newHost(t)
	always := flannel.With(lab.Args{"verify": "always"})
	h.Sh("iptables -A FORWARD -j REJECT")
	// A table of ours, however short its life, would take a handle.
	untouched := func(run func()) bool {
		const next = "nft -ae add table ip next | sed -n 's/^add.*# handle //p'; nft delete table ip next"
		before := h.Sh(next)
		return !h.addsInterfaces(run) && h.Sh("echo $(( $("+next+") - "+before+" ))") == "1"
	}
	assert.True(t, untouched(func() { h.blocked(h.Check(always), "firewall_blocks") }))
	assert.True(t, untouched(func() { h.blocked(h.Apply(flannel.With(lab.Args{"verify": "never"})), "firewall_blocks") }))
	stop := h.listen("", "kubelet", 10250)
	assert.True(t, untouched(func() { h.blocked(h.Apply(always), "firewall_blocks") }))
	stop()
	assert.False(t, untouched(func() { h.blocked(h.Apply(always), "firewall_blocks") }))
}

// Felix drops what comes from an interface of its own kind that it does not know, and kubeadm reset leaves those rules.
func TestThePluginsOwnRulesAreNoFaultOfTheHost(t *testing.T) {
	h := newHost(t)
	calico := flannel.With(lab.Args{"kube_network_plugin": "calico"})
	dispatch := func(chain string) string {
		return "nft flush ruleset; iptables -N " + chain + "; iptables -A " + chain + " -i cali0123456789a -j ACCEPT; iptables -A " + chain + " -j DROP; " +
			"iptables -A FORWARD -i cali+ -j " + chain + "; iptables -A INPUT -i cali+ -j " + chain
	}
	const table = `nft flush ruleset; nft 'table ip %s { chain in { type filter hook input priority 0; iifname "cali*" drop; }; }'`
	for _, c := range []struct{ plugins, sites string }{
		{dispatch("cali-from-wl-dispatch"), dispatch("site-dispatch")},
		{fmt.Sprintf(table, "calico"), fmt.Sprintf(table, "site")},
	} {
		h.Sh(c.plugins)
		left := h.MustApply(calico)
		assert.True(t, left.Ready, left.Findings)
		assert.Equal(t, "untested", left.Outcome("packets/host-path"))

		stop := h.listen("", "kubelet", 10250)
		running := h.Check(calico)
		assert.True(t, running.Ready, running.Findings)
		assert.NotContains(t, running.Codes("warning"), "firewall_blocks")
		h.Sh(c.sites)
		h.blocked(h.Check(calico), "firewall_blocks")
		stop()
		h.blocked(h.Apply(calico), "firewall_blocks")
	}
}

func TestThePluginsOwnLegacyChainsDoNotBlock(t *testing.T) {
	h := newHost(t)
	h.MustApply(calico)
	h.Sh("iptables-legacy -N site-FORWARD; iptables-legacy -A FORWARD -j site-FORWARD; iptables-legacy -A site-FORWARD -i cali+ -j REJECT")
	assert.False(t, h.MustApply(calico).Ready)

	h.Sh("iptables-legacy -E site-FORWARD cali-FORWARD")
	left := h.MustApply(calico)
	assert.True(t, left.Ready, left.Findings)
	assert.Empty(t, left.Warnings)
}

func TestAnEtcdHostIsInUseWhileEtcdRuns(t *testing.T) {
	h := newHost(t)
	etcdOnly := lab.Args{"kube_version": "1.33.0", "node_roles": []string{"etcd"}, "state": "absent"}
	stop := h.listen("", "etcd", 2379)
	assert.Contains(t, h.Check(etcdOnly).Codes("error"), "node_in_use")
	assert.NotContains(t, h.Check(etcdOnly.With(lab.Args{"node_roles": []string{"worker"}})).Codes("error"), "node_in_use")
	stop()
	assert.NotContains(t, h.Check(etcdOnly).Codes("error"), "node_in_use")
}
