//go:build full

package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

func TestEveryNodeHasItsDefaultRouteOnASecondNIC(t *testing.T) {
	c := kube.Start(t, kube.Options{
		Firewall: kube.Firewalld,
		Vars:     lab.Args{"kube_netprep_additional_flows": []lab.Args{{"protocol": "tcp", "ports": 9100, "from": "nodes"}}},
		BeforeInstall: func(c *kube.Cluster) {
			for _, h := range c.Nodes {
				c.SecondNIC(h, true)
			}
		},
	})
	control, worker := c.Nodes[0], c.Nodes[1]
	for _, h := range c.Nodes {
		assert.Equal(t, h.IPv4(), fieldOf(c, h, internalIP))
		assert.Contains(t, h.Sh("ip -d link show flannel.1"), "dev eth1")
	}
	assert.Contains(t, control.Sh("cat /etc/kubernetes/manifests/kube-apiserver.yaml"), "--advertise-address="+control.IPv4())

	control.Sh("socat TCP-LISTEN:9100,fork,reuseaddr OPEN:/dev/null </dev/null >/dev/null 2>&1 & " + lab.Until("ss -Hltn | grep -q :9100"))
	assert.True(t, c.Pod(worker).Connects(control.IPv4(), "9100", lab.Patience))
	assert.False(t, kube.On(c.Outsider).Connects(control.IPv4(), "9100", kube.Briefly))
	assert.False(t, c.Pod(worker).Connects(control.IPv4(), "2379", kube.Briefly))

	c.Playbook(connectivity).Succeeded()
	c.Switch.Sh(`nft 'table netdev lose { chain tunnel { type filter hook egress device second-node2 priority 0; udp dport 8472 drop; }; }'`)
	assert.NotEmpty(t, c.Broken())
	c.Playbook(connectivity).Failed("8472/udp", worker.Name)
}
