//go:build bench && full

package bench_test

import (
	"testing"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/molecule/lab"
)

func TestResetOfManyIPVSServices(t *testing.T) {
	f := netfiltertest.IPv4
	assertResetScales(t, lab.VM(t, lab.With("time", "tools")), func(services int) string {
		return f.IPVSModeRules("nft", services) + f.IPVSModeServices(services)
	})
}
