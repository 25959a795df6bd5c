package firewall_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// command runs the module as an operator does on the node.
func command(t *testing.T, h *lab.Host, words ...string) lab.Result {
	t.Helper()
	h.InstallModule()
	out, _ := h.Command(append([]string{lab.ModulePath, "--json"}, words...)...).CombinedOutput()
	return lab.ParseResult(t, out)
}

// joinCluster gives the node pods, and a tunnel to its peer as Calico makes it.
func (s *site) joinCluster() {
	s.makePods()
	inUse(s.Host)
	s.Sh(fmt.Sprintf(`ip link add vxlan.calico up type vxlan id 4096 dstport 4789 nolearning; ip address add 10.244.9.0/32 dev vxlan.calico
bridge fdb add 02:00:00:00:00:12 dev vxlan.calico dst %s; ip route add 10.244.8.0/26 via 10.244.8.0 dev vxlan.calico onlink`, s.peer.IPv4()))
}

// expectCluster checks, while the node listens, that the peer and the pods get what they need and the outsider does not.
func (s *site) expectCluster() {
	s.t.Helper()
	s.expect(s.peer, "", s.addresses(), []string{"tcp/10250", "tcp/6443"}, []string{"tcp/10250", "tcp/6443"})
	s.expect(s.outsider, "", []string{s.IPv4()}, []string{"tcp/10250", "tcp/22"}, []string{"tcp/22"})
	s.expectPods(true)
}

var liveServices = []string{"tcp/10250", "tcp/6443", "tcp/22"}

func TestNoSlipInTheOptionsCutsOffANodeInUse(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) {
		s := newSite(t)
		p.switchOn(s.Host)
		right := managed.With(lab.Args{"node_roles": "control_plane", "ignore_findings": "port_in_use"})
		s.MustApply(right)
		s.joinCluster()
		tidy := right.With(lab.Args{"remove_stale": true})
		rules := func() string {
			return s.Sh("nft --stateless list ruleset 2>/dev/null; cat /etc/sysctl.d/*kube_netprep*")
		}
		prepared := rules()

		s.listening(liveServices, func() {
			assert.Empty(t, s.MustApply(lab.Args{"remove_stale": true}).Actions, "an option that is not given takes nothing away")
			for evidence, slip := range map[string]lab.Args{
				"the tunnel vxlan.calico on port 4789":          {"network_tunnel_port": 4790},
				"on cali1":                                      {"kube_network_plugin": "flannel"},
				"the pods in 10.244.201.0/24":                   {"kube_pods_subnet": "10.99.0.0/16,fd00:244::/56"},
				"the pods in fd00:244:0:a1::/64":                {"ipv6_stack": false},
				"the node 192.0.2.12, which the tunnel":         {"cluster_nodes": "192.0.2.11,2001:db8::11,2001:db8::12"},
				"the listener on 10250/tcp":                     {"manage_firewall": false},
				"the listener on 6443/tcp":                      {"node_roles": "worker"},
				"kube-proxy's NodePorts in 30000-32767":         {"kube_apiserver_node_port_range": "20000-22767"},
				"net.ipv4.ip_forward, which the pods in 10.244": {"node_roles": "etcd"},
			} {
				checked, result := s.Check(tidy.With(slip)), s.Apply(tidy.With(slip))
				assert.True(t, result.Failed, evidence)
				assert.False(t, result.Changed, evidence)
				assert.Contains(t, result.Codes("error"), "would_disrupt", evidence)
				assert.Contains(t, result.Msg, evidence)
				assert.Equal(t, result.Msg, checked.Msg)
			}
			waived := s.MustApply(tidy.With(lab.Args{"ipv6_stack": false, "ignore_findings": "would_disrupt"}))
			assert.False(t, waived.Ready)
			assert.Empty(t, firewallActions(waived), "a waiver skips what was refused")
			s.MustApply(right)
			s.expectCluster()
			require.Equal(t, prepared, rules())

			slipped := s.MustApply(lab.Args{"network_tunnels": "[]", "kube_network_plugin": "cni", "additional_sysctl": "net.core.somaxconn=5000"})
			assert.NotContains(t, fmt.Sprint(slipped.Actions), "all traffic")
			mended := s.MustApply(lab.Args{"remove_stale": true})
			assert.Equal(t, "5000", mended.Need("net.core.somaxconn").Value, "a slip does not go on record, and what came with it does")

			added := command(t, s.Host, "--apply", "cluster_nodes=192.0.2.20")
			assert.Contains(t, admittedNodes(t, added), "192.0.2.20")
			assert.Empty(t, firewallActions(command(t, s.Host, "--apply", "remove_stale=true")), "the earlier nodes stay on record")
			s.expectCluster()

			// Nothing depends on this node, nor on the peer once the plugin has forgotten it.
			assert.Equal(t, known["cluster_nodes"], admittedNodes(t, s.MustApply(tidy)))
			s.MustApply(tidy.With(lab.Args{"network_tunnel_port": 4790, "force": true}))
			s.MustApply(tidy)
			s.Sh("bridge fdb del 02:00:00:00:00:12 dev vxlan.calico")
			without := tidy.With(lab.Args{"cluster_nodes": "192.0.2.11,2001:db8::11"})
			s.peer.Sh("socat SYSTEM:'while echo line; do sleep 0.2; done' TCP:" + s.IPv4() + ":10250 </dev/null >/dev/null 2>&1 & echo $! >/run/caller")
			s.Sh(lab.Until("ss -Htn state established sport 10250 | grep -q ."))
			assert.Contains(t, s.Apply(without).Msg, "192.0.2.12, which is connected to port 10250")
			s.peer.Sh("kill $(cat /run/caller)")
			s.Sh(lab.Until("! ss -Htn state established sport 10250 | grep -q ."))
			requireReady(t, s.MustApply(without))
			s.expect(s.peer, "", []string{s.IPv4()}, liveServices[:1], nil)
		})
	})
}

func TestOptionsThatContradictTheNodeAreNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.With("tools"))
	s.MustApply(plain)
	s.joinCluster()
	assert.Zero(t, s.Check(plain).Finding("cluster_differs"))
	for option, value := range map[string]string{"kube_network_plugin": "flannel", "kube_pods_subnet": "10.99.0.0/16", "node_roles": "etcd"} {
		assert.Equal(t, option, s.Check(plain.With(lab.Args{option: value})).Finding("cluster_differs").Subject)
	}
	assert.Contains(t, s.Check(lab.Args{"kube_service_addresses": "10.244.0.0/24"}).Msg, "they were last given: ipv6_stack, kube_network_plugin, kube_pods_subnet")
}

func TestANodeIsInUseWithoutKubelet(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ufw.switchOn(s.Host)
	args := managed.With(lab.Args{"kube_proxy_remove": true})
	for name, c := range map[string]struct{ start, stop func() }{
		"etcd":           {func() { runAs(s.Host, "etcd") }, func() { stop(s.Host, "etcd") }},
		"kube-apiserver": {func() { runAs(s.Host, "kube-apiserver") }, func() { stop(s.Host, "kube-apiserver") }},
		"cali1":          {s.makePods, s.removePods},
	} {
		s.MustApply(args)
		c.start()
		assert.Empty(t, s.MustApply(plain).Actions, name)
		assert.Contains(t, s.Apply(reset).Finding("node_in_use").Message, name)
		s.listening(forNodes, func() { s.expect(s.peer, "", []string{s.IPv4()}, forNodes, forNodes) })
		c.stop()
	}
	s.MustApply(reset)
	runAs(s.Host, "etcd")
	s.Sh("ip link add lxcweb0 type veth peer name web0")
	assert.False(t, s.Check(reset).Failed, "somebody else's etcd and container do not count")
}

func TestPodsOfOtherNodesKeepTheirWayWithoutATunnel(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ufw.switchOn(s.Host)
	s.makePods()
	s.Sh("iptables -A FORWARD -j ACCEPT; ip route add 10.244.7.0/24 via " + s.peer.IPv4())
	s.peer.Sh("ip address add 10.244.7.2/32 dev lo; ip route add 10.244.202.0/24 via " + s.IPv4() + " src 10.244.7.2")
	right := managed.With(lab.Args{"ipv6_stack": false, "network_tunnels": "[]"})
	tidy, ownShare := right.With(lab.Args{"remove_stale": true}), lab.Args{"kube_pods_subnet": "10.244.200.0/22"}
	pod := []string{"tcp/8080"}
	s.listening(nil, func() {
		s.MustApply(right.With(ownShare))
		assert.Contains(t, s.Apply(tidy.With(ownShare)).Finding("would_disrupt").Message, "the route to 10.244.7.0/24")
		s.expect(s.peer, "", []string{"10.244.202.2"}, pod, pod)
		assert.Contains(t, firewallActions(s.MustApply(tidy)), "+ ufw: forward nothing else to 10.244.0.0/16")
		s.expect(s.peer, "", []string{"10.244.202.2"}, pod, pod)
	})
}

func TestATunnelThatHidesItsPeersKeepsThemAll(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	ufw.switchOn(h)
	tidy := managed.With(lab.Args{"remove_stale": true})
	h.MustApply(tidy)
	inUse(h)
	without := tidy.With(lab.Args{"cluster_nodes": "192.0.2.11,2001:db8::11,2001:db8::12"})
	assert.False(t, h.Check(without).Failed)
	h.Sh("ip link add vxlan.calico up type vxlan external dstport 4789")
	assert.False(t, h.Check(tidy).Failed)
	assert.Contains(t, h.Apply(without).Finding("would_disrupt").Message, "192.0.2.12, which may be a peer")
	h.Sh("ufw disable")
	assert.True(t, h.Apply(without).Failed, "the firewall will come back")
}

func TestANewNodeJoinsOurRulesAheadOfALaterDenial(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ufw.switchOn(s.Host)
	s.MustApply(managed)
	inUse(s.Host)
	s.Sh("ufw deny 2379:2380/tcp; ufw deny 10250/tcp")
	requireReady(t, s.MustApply(managed.With(lab.Args{"cluster_nodes": "192.0.2.11,192.0.2.12,192.0.2.13,2001:db8::11,2001:db8::12"})))
	s.listening(forNodes, func() {
		s.expect(s.peer, "", s.addresses(), forNodes, forNodes)
		s.Sh(ufw.reload)
		s.expect(s.peer, "", s.addresses(), forNodes, forNodes)
	})
}

func TestOurRulesOutliveAStopOfTheFirewall(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ufw.switchOn(s.Host)
	s.MustApply(managed)
	s.Sh("/usr/lib/ufw/ufw-init stop")
	assert.Contains(t, s.Check(managed.With(fewClients)).Finding("clients_not_enforced").Message, "ufw is enabled but does not run")
	s.Sh("ufw disable")
	assert.Empty(t, firewallActions(s.MustApply(managed)))
	s.Sh("ufw --force enable")
	s.listening(liveServices, s.expectCluster)
}

func TestUFWLoadsNothingButOurRules(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ufw.switchOn(s.Host)
	s.Sh("sed -i 's/ 22 / 2222 /' /etc/ufw/user.rules; iptables -I ufw-user-input -p tcp --dport 9999 -j ACCEPT")
	s.MustApply(managed)
	fix := s.Check(known.With(lab.Args{"network_tunnels": "ipip", "ignore_findings": "module_missing,container_host"})).Finding("firewall_blocks").Fix
	assert.Contains(t, fix, "iptables -I ufw-before-input")
	assert.NotContains(t, fix, "ufw reload")
	tried := []string{"tcp/22", "tcp/2222", "tcp/9999"}
	s.listening(tried, func() { s.expect(s.outsider, "", []string{s.IPv4()}, tried, []string{"tcp/22", "tcp/9999"}) })
}

func TestAReloadLoadsNoSavedChangeOfAService(t *testing.T) {
	t.Parallel()
	savedServiceIsNotLoaded(t, newSite(t))
}

func savedServiceIsNotLoaded(t *testing.T, s *site) {
	firewalld.switchOn(s.Host)
	s.Sh("firewall-cmd --permanent --service=ssh --add-port=2222/tcp; firewall-cmd --permanent --service=ssh --remove-port=22/tcp")
	result := s.Apply(managed)
	assert.False(t, result.Changed)
	assert.Contains(t, result.Finding("firewall_unsaved").Message, "port 22 tcp in service ssh")
	s.listening(liveServices, func() { s.expect(s.outsider, "", s.addresses(), []string{"tcp/22"}, []string{"tcp/22"}) })

	s.Sh("firewall-cmd --permanent --service=ssh --add-port=22/tcp")
	assert.False(t, s.Check(managed).Failed, "one more port shuts nobody out")
	s.Sh("firewall-cmd --permanent --add-forward-port=port=22:proto=tcp:toport=2222")
	assert.Contains(t, s.Apply(managed).Finding("firewall_unsaved").Message, "forward port")
}

func TestHostBitsOpenNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ufw.switchOn(s.Host)
	result := s.Apply(managed.With(lab.Args{"cluster_nodes": "192.0.2.11/24,192.0.2.12/24"}))
	assert.True(t, result.Failed)
	assert.Contains(t, result.Msg, "write 192.0.2.11 for that one address, or 192.0.2.0/24 for the whole network")
	s.listening(forNodes, func() { s.expect(s.outsider, "", []string{s.IPv4()}, forNodes, nil) })
}

func TestForwardingOnThePluginsInterfacesIsMended(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.With("tools"))
	s.MustApply(plain)
	s.joinCluster()
	assert.True(t, s.Check(plain).Ready)
	s.Sh("sysctl -w net.ipv4.conf.cali1.forwarding=0")
	pod := []string{"tcp/8080"}
	s.listening(liveServices, func() {
		s.expect(s.Host, "pod1", []string{"10.244.202.2"}, pod, nil)
		drifted := s.Check(plain.With(lab.Args{"ignore_findings": "port_in_use"}))
		assert.False(t, drifted.Ready)
		assert.Equal(t, []string{"net.ipv4.conf.cali1.forwarding"}, drifted.Acted("sysctl"))
		s.MustApply(plain)
		s.expectPods(true)
	})
}

func TestOptionsThatAreNotOnRecordAreNotGuessed(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.With("tools"))
	s.MustApply(plain)
	s.Sh("rm /var/lib/kube_netprep/options.json")
	inUse(s.Host)
	assert.False(t, command(t, s.Host, "--apply", "kube_version=1.34").Failed)
	assert.True(t, command(t, s.Host, "--apply", "remove_stale=true").Failed)
	assert.Equal(t, []string{"would_disrupt"}, s.Apply(lab.Args{"remove_stale": true}).Codes("error"))
	require.Equal(t, "1", s.Sh("sysctl -n net.ipv6.conf.all.forwarding"))
	s.listening(liveServices, func() { s.expectPods(true) })

	s.MustApply(plain)
	assert.True(t, command(t, s.Host, "--apply", "remove_stale=true").Ready, "all the options were given once")
}

// kube-proxy's nft crashes on a named set that a newer one has written.
func requireNoNamedSet(t *testing.T, h *lab.Host) {
	t.Helper()
	for line := range strings.Lines(h.Sh("nft list sets")) {
		require.NotRegexp(t, `^\s*set `, line)
	}
}

func TestRulesThatAreOnlyInUFWsFilesAreDrift(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ufw.switchOn(s.Host)
	s.Sh("iptables-save >/tmp/older")
	args := managed.With(lab.Args{"network_tunnels": "vxlan,ipip,ipsec", "ignore_findings": "module_missing,container_host"})
	s.MustApply(args)
	inUse(s.Host)
	assert.Empty(t, s.Check(args).Actions)
	s.Sh("iptables-restore </tmp/older")
	s.listening(liveServices, func() { s.expect(s.peer, "", []string{s.IPv4()}, liveServices[:1], nil) })
	assert.Contains(t, firewallActions(s.Check(args)), "+ ufw: allow 10250/tcp from 192.0.2.12")
	s.MustApply(args)
	assert.Empty(t, s.Check(args).Actions)
	s.listening(liveServices, s.expectCluster)
}
