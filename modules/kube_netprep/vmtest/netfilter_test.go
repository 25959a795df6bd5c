//go:build vm

package vmtest

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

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
	if slices.Contains(loadedModules(h), "br_netfilter") {
		// The first rule with physdev asks for it, even when the plan has loaded it.
		asked = strings.TrimPrefix(asked, "-q -- br_netfilter\n")
	}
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
