//go:build vm && full

package vmtest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
)

// jumpsIntoSharedChain are ipvs mode's, and stay with the chain that iptables mode uses too.
const jumpsIntoSharedChain = `\*filter -A (INPUT|FORWARD) -m comment --comment "kube-proxy firewall rules" -j KUBE-PROXY-FIREWALL$`

func TestSwitchFromIPVS(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"nftables", "iptables"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			h := lab.VM(t, withTools)
			kubernetes := cluster.Start(t, dualStack...)
			old := h.MustApply(clusterArgs("ipvs", dualStack)).KubeProxyConfig
			node := kubernetes.Join(h)
			applyWhileServing := func(args lab.Args) (r lab.Result) {
				node.AssertServesDuring(func() { r = h.MustApply(args) })
				return r
			}
			rebootInto := func(config map[string]any) {
				h.Reboot()
				lockModules(h)
				node = kubernetes.Join(h)
				node.StartProxy(config)
				node.AssertServes()
			}
			node.StartProxy(old)

			args := clusterArgs(mode, dualStack)
			tidy := args.With(lab.Args{"remove_stale": true})
			running := objectNames(h)
			prepared := applyWhileServing(args)
			assert.True(t, prepared.Changed && prepared.Verified)
			assert.Equal(t, []string{"mode_change"}, prepared.Codes("warning"))
			// Even remove_stale takes nothing while the old mode runs.
			assertUnchanged(t, applyWhileServing(tidy))
			assert.ElementsMatch(t, running, objectNames(h))

			rebootInto(old)
			assertUnchanged(t, applyWhileServing(args))

			node.StopProxy()
			node.StartProxy(prepared.KubeProxyConfig)
			switched := applyWhileServing(args)
			assertUnchanged(t, switched)
			if mode == "iptables" {
				// On the way to nftables kube-proxy does much of the cleaning itself.
				assert.Equal(t, []string{"stale_proxy_state"}, switched.Codes("warning"))
			}

			assert.True(t, applyWhileServing(tidy).Changed)
			node.AssertServes()
			tidied := objectNames(h)
			again := h.Apply(tidy)
			assertUnchanged(t, again)
			assert.Empty(t, again.Warnings)

			// A kube-proxy that starts on a clean kernel shows what is not stale.
			rebootInto(prepared.KubeProxyConfig)
			assert.NotContains(t, loadedModules(h), "ip_vs")
			if mode == "iptables" {
				_, tidied = partition(tidied, jumpsIntoSharedChain)
			}
			assert.ElementsMatch(t, objectNames(h), tidied)
		})
	}
}

// objectNames lists chains and the jumps to them from the built-in ones, kube-proxy's tables, ipsets, IPVS services and links.
func objectNames(h *lab.Host) []string {
	return strings.Split(h.Sh(`
		nft list tables | grep kube || true
		for save in iptables-save ip6tables-save; do
			$save | awk -v save=$save '/^\*/ { table = $0 } /^:KUBE/ { print save, table, $1 } /^-A [A-Z]+ / { print save, table, $0 }'
		done
		[ ! -d /sys/module/ip_set ] || ipset list -name
		[ ! -d /sys/module/ip_vs ] || ipvsadm --save --numeric | grep '^-A' || true
		ls /sys/class/net`), "\n")
}
