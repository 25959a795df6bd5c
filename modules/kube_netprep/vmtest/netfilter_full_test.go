//go:build vm && full

package vmtest

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/kernel"
	"kube_netprep/molecule/lab"
)

const netfilterUseLegacy = "for family in ip ip6; do update-alternatives --quiet --set ${family}tables /usr/sbin/${family}tables-legacy; done"

func TestThePacketTestAsksForNoModuleOnAFreshKernel(t *testing.T) {
	alone := lab.Args{"kube_proxy_remove": true, "kube_network_plugin": "macvlan"}
	plans := []lab.Args{
		alone.With(lab.Args{"enable_nodelocaldns": true}),
		alone.With(lab.Args{"kube_vip_enabled": true, "kube_vip_lb_enable": true, "kube_vip_lb_fwdmethod": "masquerade"}),
		{"kube_network_plugin": "kube-router", "kube_router_run_service_proxy": true},
		{"kube_network_plugin": "macvlan", "kube_proxy_mode": "ipvs", "ipv4_stack": false, "ipv6_stack": true},
	}
	for _, plugin := range strings.Fields("calico canal cilium flannel kindnet kube-ovn kube-router macvlan bridge cni") {
		plans = append(plans, alone.With(lab.Args{"kube_network_plugin": plugin, "ipv6_stack": true}))
	}
	for _, mode := range []string{"iptables", "ipvs", "nftables"} {
		plans = append(plans, lab.Args{"kube_network_plugin": "macvlan", "kube_proxy_mode": mode})
	}
	for i, args := range plans {
		t.Run(fmt.Sprint(i), func(t *testing.T) { netfilterProbe(t, lab.VM(t, lab.With("tools")), args) })
	}
	for _, mode := range []string{"iptables", "ipvs"} {
		t.Run("legacy "+mode, func(t *testing.T) {
			h := lab.VM(t, lab.With("tools"))
			h.Sh(netfilterUseLegacy)
			netfilterProbe(t, h, lab.Args{"kube_network_plugin": "calico", "kube_proxy_mode": mode, "ipv6_stack": true})
			assert.NotContains(t, h.Sh(netfilterLoaded), "nft_compat")
		})
	}
}

func TestThePacketTestPassesWithIPv6OffInTheKernel(t *testing.T) {
	h := lab.VM(t, lab.With("tools"), lab.Cmdline("ipv6.disable=1"))
	for _, backend := range []string{"true", netfilterUseLegacy} {
		h.Sh(backend)
		for _, mode := range []string{"nftables", "iptables", "ipvs"} {
			netfilterProbe(t, h, lab.Args{"kube_network_plugin": "calico", "kube_proxy_mode": mode})
		}
	}
}

// The kernel cannot load a module by itself here. Each module is first only claimed to be there, and then loaded.
func TestThePacketTestNamesEachModuleThatIsMissing(t *testing.T) {
	// A module comes after those through which it is reached.
	ofConsumers := strings.Fields("nf_tables nft_chain_nat nft_compat sch_ingress nfnetlink_log ip_vs ip_vs_mh br_netfilter vxlan geneve ipip wireguard xfrm_user")
	for _, consumer := range catalog.Rows() {
		ofConsumers = slices.Concat(ofConsumers, consumer.Modules, consumer.IPv6Modules, catalog.ModulesOf(consumer.Optional))
	}
	for backend, modules := range map[string][]string{
		"nft": slices.DeleteFunc(ofConsumers, func(name string) bool { return strings.Contains(name, "<") }),
		"legacy": strings.Fields(`ip_tables iptable_filter iptable_nat iptable_mangle iptable_raw ip6_tables ip6table_filter
			ip6table_nat ip6table_mangle ip6table_raw xt_comment xt_physdev ip6t_REJECT`),
	} {
		t.Run(backend, func(t *testing.T) {
			if !lab.InVM(t, lab.With("tools")) {
				return
			}
			require.NoError(t, os.WriteFile("/proc/sys/kernel/modprobe", []byte("\n"), 0o600))
			probe := node.Probe{Datapath: node.NoProxy, IPv4: true, Legacy: backend == "legacy"}
			for _, module := range modules {
				probe.Modules = append(probe.Modules, module)
				if _, err := os.Stat("/sys/module/" + module); err == nil {
					continue
				}
				claimed := probe
				if module == "nft_compat" {
					claimed.Modules = append(slices.Clone(probe.Modules), "xt_comment")
				}
				var failed *kernel.StepError
				if assert.ErrorAs(t, kernel.Run(claimed), &failed, module) {
					assert.Equal(t, module, failed.Module, failed)
				}
				require.NoError(t, exec.Command("modprobe", module).Run(), module)
			}
			probe.IPv6 = true
			assert.NoError(t, kernel.Run(probe))
		})
	}
}

func TestResetOfIPVSWithoutTools(t *testing.T) {
	t.Parallel()
	h := lab.VM(t, lab.With("tools"))
	reset := lab.Args{"state": "absent"}
	// With nfnetlink alone, a question about tables or sets would load more.
	for _, step := range []string{"true", "modprobe nfnetlink"} {
		before := h.Sh(step + "; " + netfilterLoaded)
		assert.False(t, h.MustApply(reset).Changed)
		require.Equal(t, before, h.Sh(netfilterLoaded), "after %s", step)
	}

	const services = "ipvsadm --save -n | sort"
	h.Sh(`ipvsadm -A -t 203.0.113.1:80 -s rr; ipvsadm -A -u '[2001:db8::1]:53' -s rr; ipvsadm -A --sctp-service 203.0.113.1:30001 -s rr
		ipvsadm -A -f 7 -s rr; ipvsadm -A -f 7 -6 -s rr`)
	foreign := h.Sh(services)
	netfiltertest.Load(h, netfiltertest.IPv4.IPVSModeServices(3), netfiltertest.IPv6.IPVSModeServices(3), netfiltertest.IPv4.IPVSModeRules("nft", 3),
		"ipvsadm -A -u 10.0.2.15:30053 -s rr; ipvsadm -a -t 10.96.0.1:80 -r 10.244.0.2:8080 -m")

	done := h.Apply(reset, netfiltertest.WithoutTools...)
	require.False(t, done.Failed, done.Msg)
	assert.Len(t, done.Acted("ipvs_service"), 7)
	assert.Equal(t, "info", done.Finding("ipvs_kept").Severity)
	assert.Equal(t, foreign, h.Sh(services))
	assert.NotRegexp(t, "(?i)kube-", h.Sh("ip -o link; ipset list -n; nft list ruleset"))

	assert.Len(t, h.MustApply(reset.With(lab.Args{"flush_ipvs": true})).Acted("ipvs_service"), 5)
	assert.Empty(t, h.Sh(services))
}
