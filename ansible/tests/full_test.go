//go:build full

package tests_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

const full = true

func TestALargeFleetGetsOneModeInBatches(t *testing.T) {
	hosts := make([]*lab.Host, 30)
	for i := range hosts {
		hosts[i] = node(t, fmt.Sprintf("n%02d", i))
	}
	imitateEnterpriseLinux(t, hosts[len(hosts)-1])

	o := installed(t, newest, hosts...).play("serial: [2, 10]\n"+roleAndMode, "--forks", "8").succeeded()
	for _, h := range hosts {
		assert.Equal(t, "nftables", o.result(prepareTask, h.Name).ProxyMode)
	}
	assert.Len(t, lookedAt(o), len(hosts))
}
