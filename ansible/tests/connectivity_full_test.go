//go:build full

package tests_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// The hosts are not prepared, and Ansible is as plain as it can be: the oldest, with one fork and no pipelining.
func TestConnectivityOnIPv6AloneWithEtcdHostsAndAbsentHosts(t *testing.T) {
	t.Parallel()
	network := lab.NewSwitch(t, lab.With("tools"))
	a, b := network.Node("a", lab.Addresses("2001:db8::11/64")), network.Node("b", lab.Addresses("2001:db8::12/64"))
	store, gone := network.Node("store", lab.Addresses("2001:db8::13/64")), network.Node("gone")
	c := installed(t, oldest, a, b, store, gone).with("ANSIBLE_PIPELINING=false", "ANSIBLE_FORKS=1").grouped(`
[kube_control_plane]
a
[kube_node]
b
gone
spared
[etcd]
store
[all:vars]
kube_network_plugin=flannel
ipv4_stack=false
ipv6_stack=true`)
	require.NoError(t, gone.Stop())
	network.DropTo(store, "tcp dport 2379")
	before, markdown := b.Fingerprint(), filepath.Join(t.TempDir(), "report.md")

	report := c.testNetwork("--limit", "!spared", "-vvv", "-e", "kube_netprep_connectivity_markdown="+markdown)
	var found []string
	for _, finding := range report.Findings {
		found = append(found, finding.Code+" "+strings.Join(finding.Hosts, ","))
	}
	// Only the control plane needs etcd, and one pair cannot show at which end the network drops.
	assert.Equal(t, []string{"unreachable gone", "flow_blocked a,store", "not_tested spared"}, found)
	assert.Equal(t, []int{6, 1430}, []int{report.Pairs, report.PodMTU})
	assert.Equal(t, before, b.Fingerprint())
	// At this verbosity Ansible prints each command line.
	assert.True(t, strings.Contains(report.Output, "callers"), "the arguments of the second visit are printed")
	assert.False(t, strings.Contains(report.Output, "secret"), "those of the first are printed too")
	written, err := os.ReadFile(markdown)
	require.NoError(t, err)
	assert.Contains(t, string(written), "| a | - | ok | ` ? ` | ports |")
}

func TestConnectivityWithoutATunnelSendsPodAddresses(t *testing.T) {
	t.Parallel()
	network := lab.NewSwitch(t, lab.With("tools"))
	nodes := network.Nodes("a", "b", "c")
	c := installed(t, newest, nodes...).grouped(flannelCluster + "flannel_backend_type=host-gw\nkube_pods_subnet_ipv6=fd00:244::/56\n")

	// This is a cloud's check that a NIC sends only from its own address. The other nodes are the healthy twins.
	network.DropFrom(nodes[1], "ip saddr 10.244.0.0/16", "ip6 saddr fd00:244::/56")
	report := c.testNetwork()
	assert.Contains(t, report.only("tunnel_broken", "b").Message, "drops packets with pod addresses from b to every other node, and")
	assert.Equal(t, 1500, report.PodMTU)

	const calico = "kube_network_plugin=calico calico_vxlan_mode_ipv6=Always calico_vxlan_mode="
	assert.True(t, c.testNetwork("-e", calico+"Always").OK)
	c.testNetwork("-e", calico+"CrossSubnet").only("tunnel_broken", "b")

	// As the role's entry point it stops every host, and each has the fact.
	played := c.play(`
tasks:
  - block:
      - import_role: {name: kube_netprep.node.kube_netprep, tasks_from: connectivity}
      - {name: install, debug: {msg: too early}}
    always:
      - {name: read, assert: {that: "kube_netprep_connectivity.pairs == 6 and not kube_netprep_connectivity.ok"}}`).Failed("is not ready: 1 error")
	assert.Empty(t, played.Of("install"))
	assert.Equal(t, map[string]string{"a": "ok", "b": "ok", "c": "ok"}, played.Statuses("read"))

	alone := c.testNetwork("--limit", "a")
	assert.False(t, alone.OK, "a test of no pair does not pass")
	assert.True(t, alone.says("left them out: b, c", "not_examined"), alone.Output)

	checked := c.testNetwork("--check")
	assert.Zero(t, checked.Pairs)
	assert.True(t, checked.says("check mode sends no packet", "not_tested"))
}

func TestConnectivityFindsFaultsOnTheHosts(t *testing.T) {
	t.Parallel()
	network := lab.NewSwitch(t)
	withFirewalls := lab.With("firewalld", "tools", "ufw")
	a, b := network.Node("a", withFirewalls), network.Node("b", withFirewalls)
	twin := network.Node("c", lab.With("tools"))
	c := installed(t, newest, a, b, twin).grouped(flannelCluster)
	c.playbook("kube_netprep.node.prepare").Succeeded()

	t.Run("two nodes with one address", func(t *testing.T) {
		twin.Sh("ip address add " + b.IPv4() + "/32 dev eth0")
		defer twin.Sh("ip address delete " + b.IPv4() + "/32 dev eth0")
		finding := c.in(t).grouped("[all]\nc ip="+b.IPv4()).testNetwork().only("duplicate_identity", "b", "c")
		assert.Contains(t, finding.Message, "share the node address "+b.IPv4())
	})
	t.Run("a rule of the sender", func(t *testing.T) {
		twin.Sh("iptables -A OUTPUT -p tcp --dport 6443 -j DROP")
		defer twin.Sh("iptables -F")
		finding := c.in(t).testNetwork().only("flow_blocked", "c")
		assert.Regexp(t, `stops 6443/tcp \(kubernetes\) to a over IPv4.*rule 1 \(drop\) in chain OUTPUT`, finding.Message)
		assert.Contains(t, twin.Sh(finding.Fix[strings.LastIndex(finding.Fix, ": ")+2:]), "--dport 6443")
	})
	t.Run("the plugin's own rule against a node that has not joined", func(t *testing.T) {
		twin.Sh("iptables -N cali-INPUT; iptables -A INPUT -j cali-INPUT; iptables -A cali-INPUT -p udp --dport 8472 -j DROP")
		defer twin.Sh("iptables -F; iptables -X")
		c.in(t).testNetwork().only("flow_blocked", "c")
		finding := c.in(t).testNetwork("-e", "kube_network_plugin=canal").only("not_tested", "a", "b")
		assert.Contains(t, finding.Message, "admits only nodes that have joined")
	})
	t.Run("one port of an encrypted tunnel", func(t *testing.T) {
		defer network.DropTo(a, "udp dport 51820")()
		// This is a stateless ACL. It loses only answers, which a tunnel does not need.
		defer network.DropTo(twin, "udp sport 51820-51821")()
		finding := c.in(t).testNetwork("-e", "flannel_backend_type=wireguard").only("flow_blocked", "a")
		assert.Contains(t, finding.Message, "to a: 51820/udp (the wireguard tunnel).")
	})
	t.Run("firewalld on one node", func(t *testing.T) {
		b.StartFirewalld()
		finding := c.in(t).testNetwork().Findings[0]
		assert.Regexp(t, `firewall of b stops 8472/udp .*10250/tcp .* from every other node.*\(reject\) in chain filter_INPUT\w* of nft table inet firewalld`, finding.Message)
		// kube-proxy translates them before firewalld's input rules.
		assert.NotContains(t, finding.Message, "30000")
		assert.Contains(t, finding.Fix, "manage_firewall: true")
	})
	t.Run("manage_firewall mends firewalld and ufw", func(t *testing.T) {
		a.Sh(onlyUFW)
		require.True(t, c.in(t).testNetwork().says("firewall of a stops", "flow_blocked"))
		managed := `{"kube_netprep_options": {"manage_firewall": true}, "kube_pods_subnet_ipv6": "fd00:244::/56"}`
		c.in(t).playbook("kube_netprep.node.prepare", "-e", managed).Succeeded()
		assert.Empty(t, c.in(t).testNetwork("-e", managed).Findings)

		a.Sh("ufw reload")
		b.Sh("firewall-cmd --reload")
		assert.Empty(t, c.in(t).testNetwork("-e", managed).Findings)
	})
}

func TestConnectivityTriesTheTunnelWhereThePluginWillPutIt(t *testing.T) {
	t.Parallel()
	network := lab.NewSwitch(t, lab.With("tools"))
	nodes := network.Nodes("a", "b", "c")
	b := nodes[1]
	// The node address is the second one of b, and flannel takes that of the default route.
	b.Sh("ip address add 192.0.2.99/24 dev eth0")
	c := installed(t, newest, nodes...).grouped(flannelCluster + "ipv6_stack=false\n[all]\nb ip=192.0.2.99")
	assert.Equal(t, "passed", c.testNetwork().outcomeOf("tunnel/vxlan"))

	network.DropTo(b, "ip daddr "+b.IPv4())
	report := c.testNetwork()
	assert.Equal(t, []string{"failed", "passed"}, []string{report.outcomeOf("flow/8472-udp"), report.outcomeOf("flow/10250-tcp")})
	assert.True(t, report.says("The tunnel takes "+b.IPv4()+" on b", "flow_blocked"), report.Output)
}
