//go:build vm && full

package vmtest

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

const (
	oldKernel   = "linux-image-amd64/bullseye"
	cloudKernel = "linux-image-cloud-amd64/trixie-backports"
)

func TestKubeProxyOnKernel5_10(t *testing.T) {
	t.Parallel()
	proveModes(t, []modeCase{
		{mode: "iptables", families: dualStack, kernel: oldKernel, release: `^5\.10\.`},
		{mode: "ipvs", families: dualStack[:1], kernel: oldKernel, release: `^5\.10\.`},
	})
	t.Run("nftables is refused", func(t *testing.T) {
		r := lab.VM(t, lab.Kernel(oldKernel)).Apply(clusterArgs("nftables", dualStack))
		assert.Contains(t, r.Finding("mode_unsupported").Message, "5.13", r.Msg)
		assert.False(t, r.Changed)
	})
}

func TestKubeProxyOnTheNewestCloudKernel(t *testing.T) {
	t.Parallel()
	proveModes(t, []modeCase{
		{mode: "nftables", families: dualStack, kernel: cloudKernel, release: "-cloud-"},
		{mode: "iptables", families: dualStack[:1], kernel: cloudKernel, release: "-cloud-"},
		{mode: "ipvs", families: dualStack[:1], kernel: cloudKernel, release: "-cloud-"},
	})
}
