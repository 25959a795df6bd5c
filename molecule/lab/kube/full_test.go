//go:build full

package kube_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab/kube"
)

func TestAWorkerJoinsLateLeavesAndJoinsAgain(t *testing.T) {
	c := kube.Start(t, kube.Options{Firewall: kube.UFW, Unprepared: true, Later: []string{"node3"}})
	worker := c.Nodes[2]
	assert.Len(t, c.Joined(), 2)
	c.Join(worker)
	c.Leave(worker)
	assert.NotContains(t, c.Nodes[0].Sh("bridge fdb show dev flannel.1"), worker.IPv4())
	c.Works()

	// The pods' old subnet is still on the bridge, as on a real node.
	worker.Sh("ip link delete cni0; ip link delete flannel.1")
	c.SecondNIC(worker, false)
	c.Join(worker)
	assert.Len(t, c.Joined(), 3)
}
