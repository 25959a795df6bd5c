package firewall_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func admittedNodes(t *testing.T, result lab.Result) []string {
	t.Helper()
	var keys struct {
		AdmittedNodes []string `json:"admitted_nodes"`
	}
	require.NoError(t, json.Unmarshal([]byte(result.Raw), &keys))
	return keys.AdmittedNodes
}

func TestManagedFirewallAdmitsExactlyTheFlows(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) { manageAndReset(t, p, newSite(t)) })
}

func manageAndReset(t *testing.T, p product, s *site) {
	args := managed.With(lab.Args{"ignore_findings": "ruleset_flushed"})
	p.switchOn(s.Host)
	s.Sh(fmt.Sprintf(p.open, 9999))
	before := s.Sh(p.listing)
	everything := slices.Concat(forNodes, forClients, []string{"tcp/9999"})

	checked := s.Check(args)
	requireReady(t, checked)
	require.Equal(t, before, s.Sh(p.listing), "check mode changes nothing")
	result := s.MustApply(args)
	requireReady(t, result)
	assert.True(t, result.Ready)
	assert.Equal(t, checked.Actions, result.Actions)
	i := slices.IndexFunc(result.Actions, func(a lab.Action) bool { return strings.Contains(a.Name, "allow 4789/udp from ") })
	require.GreaterOrEqual(t, i, 0)
	assert.Equal(t, "needed by calico", result.Actions[i].After)
	assert.Contains(t, fmt.Sprint(result.Diff), result.Actions[i].Name)
	assert.Empty(t, admittedNodes(t, checked))
	assert.Equal(t, known["cluster_nodes"], admittedNodes(t, result))
	s.expectOpen(everything, append([]string{"tcp/9999"}, forClients...), true)
	assert.False(t, s.MustApply(args).Changed)

	// Both firewalls write our rules again in their own way.
	s.Sh(map[string]string{"firewalld": "firewall-cmd --runtime-to-permanent", "ufw": "ufw allow 1/tcp; ufw delete allow 1/tcp"}[p.name])
	s.Sh(p.reload)
	assert.Empty(t, firewallActions(s.MustApply(args)))

	limited := args.With(lab.Args{"cluster_clients": "203.0.113.0/24"})
	requireReady(t, s.MustApply(limited))
	s.Sh(p.reload)
	s.expectOpen(everything, []string{"tcp/9999"}, true)
	assert.False(t, s.MustApply(limited).Changed)
	requireNoNamedSet(t, s.Host)

	s.MustApply(reset)
	s.expectOpen([]string{"tcp/9999"}, []string{"tcp/9999"}, false)
	assert.Empty(t, s.Sh("{ nft list ruleset 2>&1; find /etc /run; } | grep kube_netprep | grep -v '\\.lock' || true"))
}

func TestChangesTouchOnlyTheirOwnRules(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) {
		s := newSite(t)
		p.switchOn(s.Host)
		before := s.Sh(p.listing)
		with := func(nodes string, more lab.Args) lab.Args {
			return managed.With(lab.Args{"ipv6_stack": false, "node_roles": "worker", "cluster_nodes": nodes}).With(more)
		}
		peerGetsIn := func(wanted ...string) {
			t.Helper()
			s.listening([]string{"udp/4789"}, func() { s.expect(s.peer, "", []string{s.IPv4()}, []string{"udp/4789"}, wanted) })
		}
		expectOnly := func(result lab.Result, pattern string) {
			t.Helper()
			require.NotEmpty(t, firewallActions(result))
			for _, line := range firewallActions(result) {
				assert.Regexp(t, pattern, line)
			}
		}
		s.MustApply(with("192.0.2.11", nil))
		peerGetsIn()
		expectOnly(s.MustApply(with("192.0.2.11,192.0.2.12", nil)), `^\+ .* 192\.0\.2\.12\b`)
		peerGetsIn("udp/4789")

		partial := s.MustApply(with("192.0.2.20", lab.Args{"cluster_nodes_partial": true}))
		expectOnly(partial, `^\+ .* 192\.0\.2\.20\b`)
		assert.Equal(t, []string{"192.0.2.11", "192.0.2.12", "192.0.2.20"}, admittedNodes(t, partial))

		merged := s.MustApply(with("192.0.2.11,192.0.2.12,192.0.2.20,192.0.2.21", nil))
		assert.Equal(t, []string{"192.0.2.11", "192.0.2.12", "192.0.2.20/31"}, admittedNodes(t, merged))
		expectOnly(s.MustApply(with("192.0.2.11,192.0.2.12,192.0.2.20/31", lab.Args{"network_tunnel_port": 4790})), `47(89|90)/udp|^reload`)
		s.MustApply(with("192.0.2.11,192.0.2.12", nil))

		inUse(s.Host)
		kept := s.MustApply(with("192.0.2.11", nil))
		assert.Empty(t, firewallActions(kept))
		assert.Contains(t, kept.Finding("firewall_kept").Message, "192.0.2.12")
		assert.Empty(t, firewallActions(s.MustApply(with("192.0.2.11", lab.Args{"manage_firewall": false}))))
		peerGetsIn("udp/4789")
		expectOnly(s.MustApply(with("192.0.2.11", lab.Args{"remove_stale": true})), `^- .* 192\.0\.2\.12\b`)
		peerGetsIn()

		stop(s.Host, "kubelet")
		s.MustApply(reset)
		assert.Equal(t, before, s.Sh(p.listing))
	})
}

func TestUFWTakesOurRulesForItsOwn(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ufw.switchOn(s.Host)
	s.Sh(`ufw allow from 192.0.2.12 to any port 10250 proto tcp comment mine
ufw allow 9100/tcp comment 'kube_netprep: not covered by it'; ufw allow 9101/tcp comment kube_netprep:clients`)
	before := s.Sh(ufw.listing)
	args := managed.With(lab.Args{"network_tunnels": "ipip,ipsec", "ignore_findings": "module_missing,container_host"})
	assert.NotContains(t, firewallActions(s.MustApply(args)), "+ ufw: allow 10250/tcp from 192.0.2.12")
	s.listening([]string{"ip4"}, func() {
		s.expect(s.peer, "", []string{s.IPv4()}, []string{"ip4"}, []string{"ip4"})
		s.expect(s.outsider, "", []string{s.IPv4()}, []string{"ip4"}, nil)
	})

	const files = "cat /etc/ufw/user.rules /etc/ufw/user6.rules"
	ours := s.Sh(files)
	s.Sh("ufw allow 1/tcp; ufw delete allow 1/tcp")
	assert.Equal(t, ours, s.Sh(files), "ufw writes the same files")
	assert.Regexp(t, `2379:2380/tcp +ALLOW +192\.0\.2\.12 +# kube_netprep:nodes`, s.Sh("ufw status"))

	s.MustApply(reset)
	assert.Equal(t, before, s.Sh(ufw.listing), "the operator's rule stays")
}

func TestSiteRuleWinsAndIsNamed(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) {
		s := newSite(t)
		s.Sh(map[string]string{
			"firewalld": `firewall-offline-cmd --add-rich-rule='rule family=ipv4 source address=198.51.100.0/24 drop' --add-rich-rule='rule port port=2379 protocol=tcp reject'`,
			"ufw":       "ufw deny from 198.51.100.0/24; ufw reject 2379/tcp",
		}[p.name])
		p.switchOn(s.Host)
		result := s.MustApply(managed.With(lab.Args{"node_roles": "control_plane,etcd"}))
		assert.False(t, result.Ready)
		assert.Equal(t, "failed", result.Outcome("firewall/input/2379-2380-tcp"))
		assert.Regexp(t, `a rich rule of zone public|the rule in /etc/ufw/user\.rules:\d+`, result.Finding("firewall_blocks").Message)
		tried := []string{"tcp/6443", "tcp/2379"}
		s.listening(tried, func() {
			s.expect(s.peer, "", []string{s.IPv4()}, tried, tried[:1])
			s.expect(s.outsider, "", []string{s.IPv4()}, tried, nil)
		})
	})
}

func TestUnsavedRulesAreNeverLost(t *testing.T) {
	t.Parallel()
	unsavedRules(t, lab.Node(t, withFirewalls))
}

func unsavedRules(t *testing.T, h *lab.Host) {
	firewalld.switchOn(h)
	h.Sh("firewall-cmd --add-port=2222/tcp; firewall-cmd --zone=work --add-interface=eth0; firewall-cmd --add-rich-rule='rule service name=http drop'")
	listing, before := h.Sh(firewalld.listing), h.Fingerprint()
	for _, result := range []lab.Result{h.Check(managed), h.Apply(managed)} {
		require.True(t, result.Failed)
		assert.Zero(t, result.Finding("firewall_blocks"), "only the cause is reported")
		for _, lost := range []string{"port 2222 tcp in zone public", "interface eth0 in zone work", `rule service name="http" drop in zone public`} {
			assert.Contains(t, result.Finding("firewall_unsaved").Message, lost)
		}
	}
	assert.Equal(t, before, h.Fingerprint())
	assert.Equal(t, listing, h.Sh(firewalld.listing))

	paste(h, h.Apply(managed).Finding("firewall_unsaved").Fix)
	h.MustApply(managed)
	h.Sh("firewall-cmd --query-port=2222/tcp; firewall-cmd --add-port=3333/tcp")
	assert.False(t, h.MustApply(managed).Changed, "a converged run needs no reload")
	oneMore := managed.With(lab.Args{"cluster_nodes": "192.0.2.77", "cluster_nodes_partial": true})
	assert.True(t, h.MustApply(oneMore).Changed, "nor does a new node")
	h.Sh("firewall-cmd --query-port=3333/tcp; firewall-cmd --info-policy=kube_netprep-in | grep -F 192.0.2.77")
	assert.NotZero(t, h.Apply(reset).Finding("firewall_unsaved"))
}

func TestRejectedConfigurationIsPutBack(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) {
		h := lab.Node(t, withFirewalls)
		p.switchOn(h)
		h.MustApply(managed)
		// Each is well formed, so that only the firewall itself can find the fault.
		h.Sh(map[string]string{
			"firewalld": `echo '<zone><service name="no-such-service"/></zone>' >/etc/firewalld/zones/site.xml`,
			"ufw":       `sed -i 's/^### END RULES ###/-A ufw6-user-input --no-such-option\n&/' /etc/ufw/user6.rules`,
		}[p.name])
		const files = "find /etc/firewalld /etc/ufw -type f | sort | xargs md5sum; nft --stateless list ruleset 2>&1 | sort"
		before := h.Sh(files)

		result := h.Apply(managed.With(lab.Args{"network_tunnel_port": 4790}))
		assert.True(t, result.Failed)
		assert.Contains(t, result.Finding("firewall_failed").Message, "no-such-")
		assert.Equal(t, before, h.Sh(files))
	})
}

func TestImageGetsTheRulesForItsFirstBoot(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) { prepareImage(t, p, newSite(t)) })
}

func prepareImage(t *testing.T, p product, s *site) {
	s.Sh(p.enable)
	// The machine's kernel has no module tree in an image.
	args := managed.With(lab.Args{"live": false, "ignore_findings": "module_missing,ruleset_flushed"})
	builders := s.Sh("nft list ruleset")
	assert.NotEmpty(t, firewallActions(s.MustApply(args)))
	assert.Equal(t, builders, s.Sh("nft list ruleset"))
	assert.False(t, s.MustApply(args).Changed)
	s.Sh(p.start)
	s.expectOpen(slices.Concat(forNodes, forClients), forClients, true)
}

func TestHostWithoutAFirewallIsLeftWithoutOne(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	h.Sh("systemctl disable firewalld 2>/dev/null")
	result := h.MustApply(managed.With(lab.Args{"cluster_clients": "203.0.113.0/24"}))
	assert.Equal(t, []string{"clients_not_enforced"}, result.Codes("warning"))
	requireReady(t, h.MustApply(managed.With(lab.Args{"cluster_clients": everyone})))
	assert.Empty(t, firewallActions(result))
	assert.Empty(t, h.Sh("nft list ruleset; grep -rl kube_netprep /etc/ufw /etc/firewalld /etc/systemd || true"))
}

func TestManageFirewallNeedsTheAddresses(t *testing.T) {
	t.Parallel()
	h := lab.Node(t)
	for option, args := range map[string]lab.Args{
		"cluster_nodes":    {"kube_pods_subnet": "10.244.0.0/16"},
		"kube_pods_subnet": {"cluster_nodes": "192.0.2.0/24"},
		"every address":    {"kube_pods_subnet": "10.244.0.0/16", "cluster_nodes": "0.0.0.0/0"},
	} {
		result := h.Apply(args.With(lab.Args{"manage_firewall": true}))
		assert.True(t, result.Failed)
		assert.False(t, result.Changed)
		assert.Contains(t, result.Msg, option)
	}
}

func TestLiveEtcdMemberKeepsItsPeers(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	ufw.switchOn(h)
	args := lab.Args{"manage_firewall": true, "node_roles": "etcd", "cluster_nodes": "192.0.2.12"}
	h.MustApply(args.With(lab.Args{"cluster_nodes": "192.0.2.12,192.0.2.20"}))
	runAs(h, "etcd")
	assert.Contains(t, h.MustApply(args).Finding("firewall_kept").Message, "192.0.2.20")
	assert.Equal(t, []string{"- ufw: allow 2379-2380/tcp from 192.0.2.20"}, firewallActions(h.MustApply(args.With(lab.Args{"remove_stale": true}))))
}

func TestNodePortsStayOpenToClientsThatTheOperatorAdmits(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	h.Sh("for protocol in tcp udp; do ufw allow from 203.0.113.0/24 to any port 30000:32767 proto $protocol; done")
	ufw.switchOn(h)
	h.MustApply(managed.With(lab.Args{"cluster_clients": "203.0.113.0/24", "verify": "never"}))
	assert.Contains(t, h.Sh("nft list table inet kube_netprep_nodeports"), "203.0.113.0/24")
}

func TestNoReloadThatWouldLoseHostPorts(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	h.Sh("sed -i s/^FirewallBackend=.*/FirewallBackend=iptables/ /etc/firewalld/firewalld.conf")
	firewalld.switchOn(h)
	inUse(h)
	assert.False(t, h.Check(managed).Failed)
	h.Sh("iptables -t nat -N CNI-DN-0a1b")
	assert.Contains(t, h.Apply(managed).Finding("firewall_failed").Message, "hostPorts")
	h.Sh("iptables -t nat -S CNI-DN-0a1b")
}
