//go:build vm

package vmtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
)

type modeCase struct {
	mode      string
	families  []cluster.Family
	scheduler string
	// kernel is the package of another kernel than Debian 13's, and release matches what it calls itself.
	kernel, release string
}

// operatorsConntrack are values that kube-proxy overwrites unless its configuration says otherwise.
var operatorsConntrack = map[string]string{
	"net.netfilter.nf_conntrack_max":                     "100000",
	"net.netfilter.nf_conntrack_tcp_timeout_established": "7200",
}

func TestGreenMeansReady(t *testing.T) {
	t.Parallel()
	proveModes(t, []modeCase{
		{mode: "nftables", families: dualStack},
		{mode: "ipvs", families: dualStack, scheduler: "lc"},
		{mode: "iptables", families: dualStack[:1]},
	})
}

func proveModes(t *testing.T, cases []modeCase) {
	for _, c := range cases {
		t.Run(c.mode, func(t *testing.T) {
			t.Parallel()
			args := clusterArgs(c.mode, c.families).With(lab.Args{"kube_proxy_scheduler": c.scheduler, "additional_sysctl": operatorsConntrack})
			h := lab.VM(t, lab.Kernel(c.kernel))
			require.Regexp(t, c.release, h.Sh("uname -r"))
			prepareStockHost(t, h, args)

			h.Reboot()
			booted := loadedModules(h)
			again := h.Apply(args.With(lab.Args{"verify": "always"}))
			assertUnchanged(t, again)
			assert.True(t, again.Ready && again.Verified, again.Msg)
			assert.Empty(t, again.Warnings)
			assert.Equal(t, booted, loadedModules(h), "the packet test loaded a module outside the plan")
			h.Sh("timeout 30 sh -c 'until ip -6 route show default | grep -q proto.ra; do sleep 1; done'")

			lockModules(h)
			node := cluster.Start(t, c.families...).Join(h)
			node.StartProxy(again.KubeProxyConfig)
			node.AssertServes()
			for key, value := range operatorsConntrack {
				assert.Equal(t, value, h.Sh("sysctl -n "+key), "kube-proxy overwrote %s", key)
			}
			if c.scheduler != "" {
				assert.Regexp(t, `(?m)^TCP +0A60000A:0050 `+c.scheduler+` +persistent`, h.ReadFile("/proc/net/ip_vs"))
			}

			live := h.Apply(args.With(lab.Args{"kube_proxy_mode": "auto"}))
			assertUnchanged(t, live)
			assert.Empty(t, live.Warnings)
			assert.Equal(t, c.mode, live.ProxyMode)
			assert.True(t, live.ProxyModes[c.mode].Running)
		})
	}
}

// prepareStockHost also shows that check mode is inert and exact, and that neither run warns.
func prepareStockHost(t *testing.T, h *lab.Host, args lab.Args) {
	t.Helper()
	stock := h.Fingerprint()
	planned := h.Check(args)
	require.False(t, planned.Failed, planned.Msg)
	assert.Equal(t, stock, h.Fingerprint(), "check mode changed a file, a sysctl or the loaded modules")
	assert.Empty(t, planned.Warnings)

	done := h.MustApply(args)
	assert.True(t, done.Changed && done.Ready && done.Verified, done.Msg)
	assert.Empty(t, done.Warnings)
	require.Len(t, done.Actions, len(planned.Actions), "planned: %v", planned.Actions)
	for i, action := range planned.Actions {
		if action.Kind == "sysctl" && action.Before == nil {
			// Check mode cannot read a key whose module is not loaded.
			action.Before = done.Actions[i].Before
		}
		assert.Equal(t, action, done.Actions[i])
	}
}
