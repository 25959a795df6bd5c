package cluster_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

const connectivity = "kube_netprep.node.connectivity"

func TestAnAdditionalFlowAdmitsPodsAndNoOutsider(t *testing.T) {
	c := kube.Shared(t, behindUFW)
	withFlow := func(flow lab.Args) *kube.Cluster {
		return c.With(lab.Args{"kube_netprep_additional_flows": []lab.Args{flow}})
	}
	for _, h := range c.Nodes {
		pid := h.Sh(fmt.Sprintf("socat TCP-LISTEN:9100,fork,reuseaddr OPEN:/dev/null </dev/null >/dev/null 2>&1 & echo $!\n%s",
			lab.Until("ss -Hltn | grep -q :9100")))
		t.Cleanup(func() { h.Sh("kill " + pid) })
	}
	scraper := c.Pod(c.Nodes[1])
	assert.False(t, scraper.Connects(c.Nodes[0].IPv4(), "9100", kube.Briefly), "the pod arrives with its node's address")

	before := c.Nodes[0].Sh("cat /etc/ufw/user.rules")
	refused := withFlow(lab.Args{"protocol": "tcp", "ports": "91000", "from": "nodes"}).Playbook("kube_netprep.node.prepare").Failed("additional_flows", "91000")
	assert.Empty(t, refused.Changes())
	assert.Equal(t, before, c.Nodes[0].Sh("cat /etc/ufw/user.rules"))

	scraped := withFlow(lab.Args{"protocol": "tcp", "ports": 9100, "from": "nodes"})
	scraped.Playbook("kube_netprep.node.prepare").Succeeded()
	for _, h := range c.Nodes {
		assert.True(t, scraper.Connects(h.IPv4(), "9100", lab.Patience), h.Name)
	}
	for _, stranger := range []*lab.Host{c.Outsider, c.Client} {
		assert.False(t, kube.On(stranger).Connects(c.Nodes[0].IPv4(), "9100", kube.Briefly), stranger.Name)
	}

	mend := c.Switch.DropTo(c.Nodes[2], "tcp dport 9100")
	defer mend()
	scraped.Playbook(connectivity).Failed("9100/tcp", c.Nodes[2].Name)
}

func TestNeitherAWorkerNorItsPodsReachEtcd(t *testing.T) {
	c := kube.Shared(t, behindUFW)
	control, worker := c.Nodes[0], c.Nodes[1]
	assert.True(t, kube.On(control).Connects(control.IPv4(), "2379", lab.Patience))
	for _, from := range []kube.Place{kube.On(worker), c.Pod(worker)} {
		assert.True(t, from.Connects(control.IPv4(), "6443", lab.Patience), from.Name)
		for _, port := range []string{"2379", "2380"} {
			assert.False(t, from.Connects(control.IPv4(), port, kube.Briefly), "%s reaches %s", from.Name, port)
		}
	}
	c.Playbook(connectivity).Succeeded()
}
