//go:build vm && full

package vmtest

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

// TestGreenMeansReady has each mode with the other choice of stacks.
func TestGreenMeansReadyOnOtherStacks(t *testing.T) {
	t.Parallel()
	proveModes(t, []modeCase{
		{mode: "nftables", families: dualStack[:1]},
		{mode: "ipvs", families: dualStack[:1], scheduler: "rr"},
		{mode: "iptables", families: dualStack},
	})
}

func TestStockDebianSuitsEveryPlugin(t *testing.T) {
	t.Parallel()
	plugins := []string{"cni", "calico", "canal", "cilium", "flannel", "kindnet", "kube-ovn", "kube-router", "macvlan"}
	for i, plugin := range plugins {
		t.Run(plugin, func(t *testing.T) {
			t.Parallel()
			args := lab.Args{"kube_network_plugin": plugin, "ipv6_stack": true, "kube_proxy_mode": "auto"}
			if i > 0 {
				args["kube_proxy_mode"] = modes[i%len(modes)]
			}
			h := lab.VM(t, withTools)
			prepareStockHost(t, h, args)

			lockModules(h)
			locked := h.Apply(args.With(lab.Args{"verify": "always"}))
			assertUnchanged(t, locked)
			assert.True(t, locked.Verified)
			assert.Empty(t, locked.Warnings)
			assert.Empty(t, h.Sh("nft list ruleset"), "the packet test left something in the host's ruleset")
		})
	}
}
