package firewall_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestStockFirewallBlocksUntilTheFixIsPasted(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) { pasteFixes(t, p, newSite(t)) })
}

// pasteFixes prepares a worker, and then makes it a control plane.
func pasteFixes(t *testing.T, p product, s *site) {
	p.switchOn(s.Host)
	before := s.Sh(p.listing)
	s.expectOpen(nil, nil, false)

	for _, role := range []struct{ roles, blocked, toPeer, toOutsider []string }{
		{[]string{"worker"}, []string{"firewall/input/10250-tcp", "firewall/input/4789-udp", "pods/forward/tcp"}, []string{"tcp/10250", "udp/4789", "tcp/30080"}, []string{"tcp/30080"}},
		{[]string{"control_plane", "etcd"}, []string{"firewall/input/6443-tcp", "firewall/input/2379-2380-tcp"}, slices.Concat(forNodes, forClients), forClients},
	} {
		args := known.With(lab.Args{"node_roles": role.roles, "ignore_findings": "ruleset_flushed"})
		checked, result := s.Check(args), s.MustApply(args)
		finding := result.Finding("firewall_blocks")
		require.Equal(t, []string{"firewall_blocks"}, result.Codes("warning"), "packets and files give one finding: %+v", result.Findings)
		assert.False(t, result.Ready)
		assert.Equal(t, p.name, finding.Subject)
		assert.Equal(t, finding.Fix, checked.Finding("firewall_blocks").Fix)
		for _, check := range role.blocked {
			assert.Equal(t, "failed", result.Outcome(check), check)
		}
		if before != "" {
			assert.Equal(t, before, s.Sh(p.listing), "advice changes nothing")
			before = ""
		}

		paste(s.Host, finding.Fix)
		result = s.MustApply(args)
		requireReady(t, result)
		assert.True(t, result.Ready)
		requireNoNamedSet(t, s.Host)
		s.expectOpen(role.toPeer, role.toOutsider, true)
	}
}

func TestFixAsksForTheAddressesThatNobodyGave(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) {
		s := newSite(t)
		p.switchOn(s.Host)
		args := lab.Args{"kube_network_plugin": "calico", "network_tunnels": "ipip", "ignore_findings": "module_missing,container_host"}
		before, fix := s.Sh(p.listing), s.Check(args).Finding("firewall_blocks").Fix
		require.Contains(t, fix, "node_roles")

		_, err := s.Try(commandsOf(fix))
		require.ErrorContains(t, err, "parameter not set")
		require.Equal(t, before, s.Sh(p.listing))

		s.Sh("NODE_NETWORK=" + lab.NodesIPv4 + " POD_SUBNET=10.244.0.0/16; " + commandsOf(fix))
		assert.Zero(t, s.Check(args).Finding("firewall_blocks"))
		requireReady(t, s.Check(args.With(lab.Args{"kube_pods_subnet": "10.244.0.0/16"})))
		tried := []string{"ip4", "tcp/179", "tcp/2379", "tcp/6443"}
		s.listening(tried, func() {
			s.expect(s.peer, "", []string{s.IPv4()}, tried, tried)
			s.expect(s.outsider, "", []string{s.IPv4()}, tried, []string{"tcp/6443"})
		})
	})
}

// An earlier fix opened ports and forwarding, and left pods unable to reach the API server.
func TestPodsMustReachTheAPIServer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ufw.switchOn(s.Host)
	s.Sh("ufw allow 10250,30000:32767/tcp; ufw allow 4789,30000:32767/udp; ufw default allow routed")
	s.listening(services, func() { s.expect(s.Host, "pod1", s.addresses(), []string{"tcp/6443"}, nil) })

	result := s.Check(known.With(lab.Args{"node_roles": "control_plane,etcd"}))
	assert.Equal(t, "failed", result.Outcome("pods/to-node/6443-tcp"))
	assert.Equal(t, "passed", result.Outcome("pods/forward/tcp"))
	paste(s.Host, result.Finding("firewall_blocks").Fix)
	requireReady(t, s.Check(known))
	s.listening(services, func() {
		s.expectPods(true)
		s.expect(s.peer, "", s.addresses(), []string{"tcp/6443", "tcp/2379"}, []string{"tcp/6443", "tcp/2379"})
	})
}

const acceptingPolicies = `for side in HOST ANY; do
	echo "<policy target='ACCEPT'><ingress-zone name='public'/><egress-zone name='$side'/></policy>" >/etc/firewalld/policies/to$side.xml
done
`

// firewalld applies no policy between two interfaces that no zone names.
func TestPolicyAloneForwardsNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Sh(acceptingPolicies)
	firewalld.switchOn(s.Host)
	assert.Equal(t, "failed", s.Check(known).Outcome("pods/forward/tcp"))
	s.listening(nil, func() { s.expect(s.Host, "pod1", []string{"10.244.202.2"}, []string{"tcp/8080"}, nil) })
}

func TestFirewallsThatTrustTheClusterGetNoFinding(t *testing.T) {
	const pods = "10.244.0.0/16 fd00:244::/56"
	const nodes = lab.NodesIPv4 + " " + lab.NodesIPv6
	for name, c := range map[string]struct {
		product
		rules string
	}{
		"ufw by source":          {ufw, "for n in " + nodes + " " + pods + "; do ufw allow from $n; done; for n in " + pods + "; do ufw route allow from $n; ufw route allow to $n; done"},
		"ufw by interface":       {ufw, "ufw allow in on eth0; ufw allow in on cali+; ufw route allow in on cali+; ufw route allow out on cali+; ufw route allow out on vxlan.calico"},
		"firewalld by source":    {firewalld, "firewall-offline-cmd --zone=trusted $(printf -- '--add-source=%s ' " + nodes + " " + pods + ")"},
		"firewalld by interface": {firewalld, "firewall-offline-cmd --zone=trusted --add-interface=eth0 --add-interface=cali+ --add-interface=vxlan.calico"},
		"firewalld by policy":    {firewalld, acceptingPolicies + "firewall-offline-cmd --add-interface=cali+"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.Sh(c.rules)
			c.switchOn(s.Host)
			for _, args := range []lab.Args{plain, known.With(lab.Args{"node_roles": "control_plane,etcd"})} {
				requireReady(t, s.Check(args))
			}
			s.listening(services, func() {
				s.expect(s.peer, "", s.addresses(), forNodes, forNodes)
				s.expectPods(true)
			})
		})
	}
}

func TestDoubtIsNeitherABlockNorAPass(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	ufw.switchOn(h)
	h.Sh("ufw allow from 192.0.2.12; ufw allow from 10.244.0.0/16; ufw default allow routed")
	args := lab.Args{"kube_pods_subnet": "10.244.0.0/16"}

	result := h.Check(args)
	assert.Empty(t, result.Warnings)
	assert.Contains(t, result.Codes("info"), "not_checked")
	assert.Equal(t, "untested", result.Outcome("firewall/input/10250-tcp"))
	requireReady(t, h.Check(args.With(lab.Args{"cluster_nodes": "192.0.2.10,192.0.2.12"})))
	assert.Equal(t, "failed", h.Check(args.With(lab.Args{"cluster_nodes": "192.0.2.12,192.0.2.13"})).Outcome("firewall/input/10250-tcp"))

	asUser := h.Check(args, "setpriv", "--reuid=1000", "--regid=1000", "--clear-groups")
	assert.Zero(t, asUser.Finding("firewall_blocks"))
	assert.Contains(t, asUser.Raw, "only root may read the rules in /etc/ufw")
}

func TestOnlyAFirewallThatRunsOrWillRunCounts(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) {
		h := lab.Node(t, withFirewalls)
		h.Sh(p.enable)
		bootedBySystemd(h)
		result := h.MustApply(known)
		assert.False(t, result.Ready)
		assert.Contains(t, result.Finding("firewall_blocks").Message, p.name+" starts at the next boot")

		// ufw's own file goes on saying that it is enabled.
		h.Sh("systemctl --root=/ mask " + p.name)
		requireReady(t, h.Check(known))
		h.Sh("systemctl --root=/ unmask " + p.name + "; systemctl --root=/ disable " + p.name)
		requireReady(t, h.Check(known))

		h.Sh(p.start)
		assert.Contains(t, h.Check(known).Finding("firewall_blocks").Message, p.name+" is on")
	})
}

func TestCalicoNeedsNoBGPOrTyphaPortUnlessItUsesThem(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	ufw.switchOn(h)
	h.Sh("ufw allow 10250/tcp; ufw allow 4789/udp; ufw allow from 10.244.0.0/16")
	// Calico on iptables accepts its pods' traffic after ufw's rules, which beats ufw's policy.
	calico := lab.Args{"kube_network_plugin": "calico", "kube_pods_subnet": "10.244.0.0/16"}
	requireReady(t, h.Check(calico))
	assert.Equal(t, "failed", h.Check(calico.With(lab.Args{"calico_network_backend": "bird"})).Outcome("firewall/input/179-tcp"))
	assert.Equal(t, "failed", h.Check(calico.With(lab.Args{"typha_enabled": true})).Outcome("firewall/input/5473-tcp"))
}

func TestSavedButNotLoadedIsNoPass(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	firewalld.switchOn(h)
	h.Sh("firewall-cmd --permanent --zone=trusted --add-source=0.0.0.0/1 --add-source=128.0.0.0/1")
	finding := h.Check(lab.Args{}).Finding("not_checked")
	assert.Contains(t, finding.Message, "saved but not loaded source 0.0.0.0/1 in zone trusted")
	paste(h, finding.Fix)
	requireReady(t, h.Check(lab.Args{}))
}
