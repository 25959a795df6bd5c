//go:build vm && full

package vmtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKubeVIPBesideNFTablesGetsIpvsadm(t *testing.T) {
	t.Parallel()
	h, r := prepareKubeVIP(t, "local")
	assert.True(t, r.IPVSRequired)
	service := "-A -t " + virtualAPIServer + ":6443 -s rr"
	assert.Equal(t, service, h.Sh("ipvsadm "+service+"; ipvsadm --save --numeric"))
}
