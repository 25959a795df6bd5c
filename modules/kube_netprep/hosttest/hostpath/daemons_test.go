package hostpath_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func hostWithFirewalls(t *testing.T) host {
	t.Helper()
	return hostWith(t, "containernetworking-plugins", "firewalld", "tools", "ufw")
}

// Docker's policy takes the packet first, so only a copy of firewalld's table can show what that would do.
func TestFirewalldBehindDockersPolicy(t *testing.T) {
	h := hostWithFirewalls(t)
	h.StartFirewalld()
	h.Sh("iptables -P FORWARD DROP")
	finding := h.blocked(h.Apply(flannel), "firewall_blocks")
	assert.Equal(t, "firewalld", finding.Subject)
	named := regexp.MustCompile(`from one pod to another was stopped by the rule with handle (\d+) \(reject\) in chain (\w+) of nft table inet firewalld`).
		FindStringSubmatch(finding.Message)
	require.NotNil(t, named, finding.Message)
	assert.Regexp(t, `reject.* # handle `+named[1]+`\b`, h.Sh("nft -a list chain inet firewalld "+named[2]))

	h.Sh("firewall-cmd --permanent --zone=trusted --add-source=10.244.0.0/16; firewall-cmd --permanent --zone=trusted --add-source=192.0.2.0/24; firewall-cmd --reload")
	h.ready(flannel.With(lab.Args{"cluster_nodes": []string{"192.0.2.0/24"}}))
	h.Sh(flannelsRules)
	h.withPods("bridge", func() { h.connects(fromPod, podIPv4, 8080) })
}

func TestUFWThatDeniesOutgoingTraffic(t *testing.T) {
	h := hostWithFirewalls(t)
	args := flannel.With(lab.Args{"cluster_nodes": []string{"192.0.2.0/24"}})
	h.Sh("systemctl disable firewalld; ufw default allow incoming; ufw default allow routed; ufw default deny outgoing; ufw --force enable")
	finding := h.blocked(h.Apply(args), "firewall_blocks")
	assert.Equal(t, "run: ufw allow out to 10.244.0.0/16", finding.Fix)
	h.withPods("bridge", func() { h.cannotConnect(fromHost, podIPv4, 8080) })
	h.paste(finding)
	assert.Empty(t, h.MustApply(args).Warnings)
	h.withPods("bridge", func() { h.connects(fromHost, podIPv4, 8080) })
}
