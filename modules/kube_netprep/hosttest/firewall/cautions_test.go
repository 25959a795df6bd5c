package firewall_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestWhatManageFirewallCannotDoSafely(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	ufw.switchOn(h)
	args := lab.Args{"manage_firewall": true, "cluster_nodes": "192.0.2.10,192.0.2.12,10.1.2.3", "kube_pods_subnet": "10.244.0.0/16"}

	t.Run("a pod subnet that holds other machines", func(t *testing.T) {
		before := h.Fingerprint()
		for subnet, shared := range map[string]string{"10.0.0.0/8": "10.1.2.3/32", "192.0.2.128/25": "192.0.2.0/24"} {
			result := h.For(t).Apply(args.With(lab.Args{"kube_network_plugin": "calico", "kube_pods_subnet": subnet}))
			assert.True(t, result.Failed)
			assert.Contains(t, result.Finding("firewall_failed").Message, "overlaps the nodes' own "+shared)
		}
		assert.Equal(t, before, h.Fingerprint())
	})
	t.Run("a plugin whose ports are not known", func(t *testing.T) {
		h := h.For(t)
		assert.Contains(t, onlyWarning(t, h, args, "not_checked").Message, "the plugin is not known")
		requireReady(t, h.Check(args.With(lab.Args{"network_tunnels": "vxlan"})))
		h.Sh("ufw allow from 192.0.2.12; ufw allow from 10.1.2.3")
		requireReady(t, h.Check(args))
	})
}

func TestADenialAfterOurRulesIsNoBlock(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ufw.switchOn(s.Host)
	s.MustApply(managed)
	kubelet := []string{"tcp/10250"}

	s.Sh("ufw deny 10250/tcp")
	requireReady(t, s.MustApply(managed))
	s.listening(kubelet, func() { s.expect(s.peer, "", s.addresses(), kubelet, kubelet) })

	s.Sh("ufw delete deny 10250/tcp; ufw prepend deny 10250/tcp")
	assert.Equal(t, "failed", s.MustApply(managed).Outcome("firewall/input/10250-tcp"))
	s.listening(kubelet, func() { s.expect(s.peer, "", s.addresses(), kubelet, nil) })
}

func TestEtcdThatAdmitsOnlySomeNodesIsNoCertainBlock(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	ufw.switchOn(h)
	args := lab.Args{"node_roles": "etcd", "cluster_nodes": "192.0.2.12,192.0.2.20"}
	assert.Equal(t, "failed", h.Check(args).Outcome("firewall/input/2379-2380-tcp"))
	h.Sh("ufw allow from 192.0.2.12 to any port 2379:2380 proto tcp")
	result := h.Check(args)
	assert.Empty(t, result.Warnings)
	assert.Equal(t, "untested", result.Outcome("firewall/input/2379-2380-tcp"))
}

func TestFirewalldThatRunsOtherwiseThanItIsSaved(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	firewalld.switchOn(h)
	managed := managed.With(lab.Args{"cluster_nodes": []string{lab.NodeIPv4, lab.OutsideIPv4, lab.NodeIPv6, lab.OutsideIPv6}})
	requireReady(t, h.MustApply(managed))
	h.Sh("firewall-cmd --add-port=2222/tcp; firewall-cmd --zone=public --add-interface=eth0")
	requireReady(t, h.Check(managed))

	h.Sh("firewall-cmd --add-rich-rule='rule port port=10250 protocol=tcp drop'")
	assert.Contains(t, h.Check(managed).Finding("not_checked").Message, `loaded but not saved rule port port="10250"`)
	h.Sh("firewall-cmd --remove-rich-rule='rule port port=10250 protocol=tcp drop'; firewall-cmd --permanent --add-port=80/tcp")
	assert.Contains(t, h.Check(managed).Finding("not_checked").Fix, "a reload discards port 2222 tcp in zone public")

	// No NetworkManager runs, so a reload really moves the interface that SSH comes in by.
	h.Sh("firewall-cmd --remove-port=2222/tcp; firewall-cmd --permanent --zone=drop --add-interface=eth0")
	result := h.Apply(managed.With(lab.Args{"network_tunnel_port": 4790}))
	require.True(t, result.Failed)
	assert.Contains(t, result.Finding("firewall_unsaved").Message, "interface eth0 in zone drop")
	h.Sh("firewall-cmd --reload")
	assert.Equal(t, "drop", h.Sh("firewall-cmd --get-zone-of-interface=eth0"))

	h.WriteFile("/etc/firewalld/policies/out.xml", `<policy target="REJECT"><ingress-zone name="HOST"/><egress-zone name="ANY"/></policy>`)
	h.Sh("rm /etc/firewalld/zones/drop.xml; firewall-cmd --reload")
	assert.Equal(t, "failed", h.Check(managed).Outcome("firewall/output/4789-udp"))
}
