package hostpath_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func hostWithFirewalls(t *testing.T) host {
	t.Helper()
	return hostWith(t, "containernetworking-plugins", "firewalld", "tools", "ufw")
}

// Docker's policy takes the packet first, so only firewalld's files can show what that would do.
func TestFirewalldBehindDockersPolicy(t *testing.T) {
	h := hostWithFirewalls(t)
	h.StartFirewalld()
	h.Sh("iptables -P FORWARD DROP")
	result := h.Apply(flannel)
	finding := h.blocked(result, "firewall_blocks")
	assert.Equal(t, "firewalld", finding.Subject)
	assert.Equal(t, "failed", result.Outcome("pods/forward/tcp"))
	named := regexp.MustCompile(`was stopped by the rule with handle (\d+) \(reject\) in chain (\w+) of nft table inet firewalld`).
		FindStringSubmatch(finding.Message)
	require.NotNil(t, named, finding.Message)
	assert.Regexp(t, `reject.* # handle `+named[1]+`\b`, h.Sh("nft -a list chain inet firewalld "+named[2]))

	h.Sh("firewall-cmd --permanent --zone=trusted --add-source=10.244.0.0/16; firewall-cmd --permanent --zone=trusted --add-source=192.0.2.0/24; firewall-cmd --reload")
	h.ready(flannel.With(lab.Args{"cluster_nodes": []string{"192.0.2.0/24"}}))
	h.Sh(flannelsRules)
	h.withPods("bridge", func() { h.connects(fromPod, podIPv4, 8080) })
}

func TestAFirewallThatDeniesOutgoingTraffic(t *testing.T) {
	for name, start := range map[string]func(host){
		"ufw": func(h host) { h.Sh("systemctl disable firewalld; ufw default deny outgoing; ufw --force enable") },
		"firewalld": func(h host) {
			h.WriteFile("/etc/firewalld/policies/out.xml", `<policy target="REJECT"><ingress-zone name="HOST"/><egress-zone name="ANY"/></policy>`)
			h.StartFirewalld()
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := hostWithFirewalls(t)
			outside := host{h.Outside(), t}
			outside.listen("", "socat", 6443)
			outside.listen("", "socat", 9999)
			args := withPeers.With(lab.Args{"manage_firewall": true, "node_roles": "worker"})
			start(h)
			result := h.Apply(args)
			finding := h.blocked(result, "firewall_blocks")
			assert.Equal(t, []string{"firewall/output/6443-tcp", "firewall/output/8472-udp", "pods/from-node/tcp"}, checksWith(result, "failed"))
			h.cannotConnect(fromHost, lab.OutsideIPv4, 6443)
			h.withPods("bridge", func() { h.cannotConnect(fromHost, podIPv4, 8080) })

			h.paste(finding)
			h.ready(args)
			h.connects(fromHost, lab.OutsideIPv4, 6443)
			h.cannotConnect(fromHost, lab.OutsideIPv4, 9999)
			h.withPods("bridge", func() { h.connects(fromHost, podIPv4, 8080) })
		})
	}
}

func TestClusterNodesThatLackThisHost(t *testing.T) {
	h := hostWithFirewalls(t)
	outside := host{h.Outside(), t}
	h.Sh("systemctl disable firewalld; ufw --force enable")
	for _, c := range []struct {
		lacking, whole lab.Args
		address        string
	}{
		{lab.Args{"cluster_nodes": "192.0.3.0/24"}, lab.Args{}, lab.NodeIPv4},
		{lab.Args{"ipv6_stack": true}, lab.Args{"ipv6_stack": true, "cluster_nodes": []string{lab.NodeIPv4, lab.OutsideIPv4, lab.NodeIPv6, lab.OutsideIPv6}}, lab.NodeIPv6},
	} {
		managed := withPeers.With(lab.Args{"manage_firewall": true})
		for _, result := range []lab.Result{h.Check(managed.With(c.lacking)), h.Apply(managed.With(c.lacking))} {
			assert.Equal(t, "cluster_nodes", h.blocked(result, "firewall_blocks").Subject)
			assert.Equal(t, []string{"firewall/cluster-nodes"}, checksWith(result, "failed"))
		}
		stop := h.listen("", "socat", 10250)
		outside.cannotConnect(fromHost, c.address, 10250)
		stop()
		h.ready(managed.With(c.whole))
		stop = h.listen("", "socat", 10250)
		outside.connects(fromHost, c.address, 10250)
		stop()
	}
}

func TestAReloadOfUFWIsNoBlock(t *testing.T) {
	h := hostWithFirewalls(t)
	args := withPeers.With(lab.Args{"manage_firewall": true})
	h.Sh("systemctl disable firewalld; ufw --force enable; mkdir -p /run/systemd/system")
	h.MustApply(args)
	// This is the worst moment of a reload, held still: the policies drop, and the rules are not there yet.
	h.Sh("/usr/lib/ufw/ufw-init stop; iptables -P INPUT DROP; iptables -P FORWARD DROP")
	assert.Empty(t, checksWith(h.Check(args), "failed"))
	h.Sh("/usr/lib/ufw/ufw-init start")
	// This is another such moment: ufw holds its lock, and has emptied a file to write it again.
	h.WriteFile("/tmp/rewrite.py", `import fcntl, time
lock = open("/run/ufw.lock", "w")
fcntl.lockf(lock, fcntl.LOCK_EX)
rules = open("/etc/ufw/user.rules").read()
with open("/etc/ufw/user.rules", "w") as emptied:
    time.sleep(2)
    emptied.write(rules)
`)
	h.Sh("python3 /tmp/rewrite.py >/dev/null 2>&1 </dev/null & " + lab.Until("[ ! -s /etc/ufw/user.rules ]"))
	assert.Empty(t, h.Check(args).Actions)
	h.Sh("(for i in 1 2 3; do ufw reload; done; touch /run/reloaded) >/dev/null 2>&1 </dev/null &")
	for h.Sh("ls /run/reloaded 2>/dev/null || true") == "" {
		result := h.Check(args)
		require.True(t, result.Ready, "%+v %+v", result.Findings, result.Actions)
	}
	h.Sh("ufw prepend deny from " + lab.OutsideIPv4)
	assert.Equal(t, "failed", h.Check(args).Outcome("firewall/input/10250-tcp"))
}

func TestFilesAreReadAsTheirOwnersReadThem(t *testing.T) {
	t.Run("firewalld takes the first DefaultZone", func(t *testing.T) {
		h := hostWithFirewalls(t)
		h.Sh("echo DefaultZone=trusted >>/etc/firewalld/firewalld.conf")
		h.StartFirewalld()
		require.Equal(t, "public", h.Sh("firewall-cmd --get-default-zone"))
		assert.Equal(t, "failed", h.Check(withPeers).Outcome("firewall/input/10250-tcp"))
		h.Sh("sed -i '0,/^DefaultZone=public/d' /etc/firewalld/firewalld.conf; echo DefaultZone=public >>/etc/firewalld/firewalld.conf; firewall-cmd --reload")
		require.Equal(t, "trusted", h.Sh("firewall-cmd --get-default-zone"))
		assert.Equal(t, "passed", h.Check(withPeers).Outcome("firewall/input/10250-tcp"))
	})
	t.Run("Fedora keeps ufw's rules in /var/lib/ufw", func(t *testing.T) {
		h := hostWithFirewalls(t)
		h.Sh("systemctl disable firewalld; ufw --force enable; mkdir -p /var/lib/ufw; mv /etc/ufw/user*.rules /var/lib/ufw")
		assert.Equal(t, "ufw", h.blocked(h.Check(withPeers), "firewall_blocks").Subject)
		h.ready(withPeers.With(lab.Args{"manage_firewall": true}))
		assert.Contains(t, h.ReadFile("/var/lib/ufw/user.rules"), "--dport 10250")
		assert.Empty(t, h.Sh("find /etc/ufw -name 'user*'"))
	})
}

// Cilium routes its pods' addresses to cilium_host, while their packets come from each pod's own interface.
func TestFirewalldsReversePathFilterWithCilium(t *testing.T) {
	h := hostWithFirewalls(t)
	h.Sh("sed -i 's/^DefaultZone=.*/DefaultZone=trusted/' /etc/firewalld/firewalld.conf")
	h.StartFirewalld()
	cilium := withPeers.With(lab.Args{"kube_network_plugin": "cilium", "ipv6_stack": true, "verify": "never"})
	assert.Empty(t, h.Check(cilium.With(lab.Args{"ipv6_stack": false})).Warnings)
	assert.Zero(t, h.Check(cilium.With(lab.Args{"kube_network_plugin": "calico"})).Finding("firewall_blocks"))
	finding := h.Check(cilium).Finding("firewall_blocks")
	require.Equal(t, "firewalld", finding.Subject)

	h.Sh(`ip netns add one; ip link add cilium_host up type veth peer name cilium_net; ip link set cilium_net up; ip route add fd00:244::/64 dev cilium_host
		ip link add lxc1 up address 02:00:00:00:00:01 type veth peer name eth0 netns one; ip -n one link set eth0 up; ip -n one address add fd00:244::2/128 dev eth0 nodad
		ip -n one neigh add fe80::1 lladdr 02:00:00:00:00:01 dev eth0; ip -n one route add default via fe80::1 dev eth0
		nft 'table ip6 witness { chain in { type filter hook input priority 99; udp dport 53 counter; }; }'`)
	arrives := func() bool {
		return strings.Contains(h.Sh("echo | ip netns exec one socat -u - UDP6:["+lab.NodeIPv6+"]:53; nft list table ip6 witness"), "packets 1 ")
	}
	assert.False(t, arrives())
	h.paste(finding)
	assert.True(t, arrives())
	assert.Zero(t, h.Check(cilium).Finding("firewall_blocks"))
}
