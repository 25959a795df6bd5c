//go:build vm

package vmtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/molecule/lab"
)

const netfilterLoaded = "cut -d' ' -f1 /proc/modules | sort"

// netfilterProbe prepares a host and then runs the packet test alone, and requires that it asks the kernel for no module.
func netfilterProbe(t *testing.T, h *lab.Host, args lab.Args) {
	h.MustApply(args.With(lab.Args{"verify": "never"}))
	h.WriteFile("/usr/local/sbin/spy", "#!/bin/sh\necho \"$*\" >>/run/asked\nexit 1\n")
	h.Sh(": >/run/asked; sysctl -q kernel.modprobe=/usr/local/sbin/spy")
	result := h.Apply(args.With(lab.Args{"verify": "always"}))
	// The request for an unknown kind of link shows that the spy hears requests.
	asked := h.Sh("! ip link add type unheard; sysctl -q kernel.modprobe=/sbin/modprobe; cat /run/asked")
	assert.True(t, result.Verified, "%v: %s", args, result.Msg)
	assert.Equal(t, "-q -- rtnl-link-unheard", asked, "%v", args)
}

func TestThePacketTestAsksForNoModule(t *testing.T) {
	t.Parallel()
	h := lab.VM(t, lab.With("tools"))
	// Each plan is tried before the next has loaded more.
	for _, args := range []lab.Args{
		{"kube_proxy_mode": "nftables", "kube_network_plugin": "kindnet"},
		{"kube_proxy_mode": "ipvs", "kube_network_plugin": "calico", "kube_proxy_scheduler": "sh", "ipv6_stack": true},
		{"kube_proxy_mode": "iptables", "kube_network_plugin": "cilium", "network_tunnels": []string{"geneve", "ipip", "wireguard"}},
	} {
		netfilterProbe(t, h, args)
	}
	assert.NotContains(t, h.Sh(netfilterLoaded), "br_netfilter")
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
