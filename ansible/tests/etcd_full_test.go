//go:build full

package tests_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab/kube"
)

func TestOnARealClusterNeitherAWorkerNorItsPodsReachEtcd(t *testing.T) {
	c := kube.Start(t, kube.Options{Firewall: kube.UFW})
	master, worker := c.Nodes[0], c.Nodes[1]

	assert.True(t, kube.On(master).Connects(master.IPv4(), "2379", kube.Briefly))
	for _, from := range []kube.Place{kube.On(worker), c.Pod(worker)} {
		assert.True(t, from.Connects(master.IPv4(), "10250", kube.Briefly), from.Name)
		assert.False(t, from.Connects(master.IPv4(), "2379", kube.Briefly), from.Name)
	}
	c.Playbook("kube_netprep.node.connectivity").Succeeded()
	assert.Regexp(t, `3 hosts: 3 ready\. .*Pods and Services were not tested: run the doctor\.\n`, c.Playbook(auditPlaybook).Succeeded().Output)
}
