//go:build vm

package vmtest

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
)

func TestKubeadmFindsNoNetworkError(t *testing.T) {
	t.Parallel()
	const bridgeCheck = "FileContent--proc-sys-net-bridge-bridge-nf-call-"
	h := lab.VM(t, cluster.WithRuntime)
	stopKubelet := cluster.StartKubelet(t, h)
	assert.ElementsMatch(t, []string{
		"Port-10250", "FileExisting-conntrack", "FileExisting-iptables", bridgeCheck + "iptables", bridgeCheck + "ip6tables",
		"FileContent--proc-sys-net-ipv4-ip_forward", "FileContent--proc-sys-net-ipv6-conf-default-forwarding",
	}, cluster.PreflightErrors(t, h, "1.29", nil), "before the host is prepared")

	// Neither iptables nor bridge netfilter is needed here, which leaves the most for the list to explain.
	args := lab.Args{
		"kube_proxy_mode": "nftables", "kube_network_plugin": "macvlan", "ipv6_stack": true,
		"kubeadm_ignore_preflight_errors": []string{"Swap"},
	}
	// The newest comes first, since an older one installs more.
	for _, c := range []struct {
		version string
		ignored []string
	}{
		{"1.34", []string{"Swap", "Port-10250"}},
		{"1.31", []string{"Swap", "Port-10250", "FileExisting-iptables"}},
		{"1.29", []string{"Swap", "Port-10250", "FileExisting-iptables", bridgeCheck + "iptables", bridgeCheck + "ip6tables"}},
	} {
		r := h.MustApply(args.With(lab.Args{"kube_version": c.version}))
		assert.Empty(t, r.Warnings, c.version)
		assert.ElementsMatch(t, c.ignored, r.IgnorePreflightErrors, c.version)
		assert.Empty(t, cluster.PreflightErrors(t, h, c.version, r.IgnorePreflightErrors), c.version)
	}

	stopKubelet()
	h.Sh(`socat TCP6-LISTEN:10250,fork,reuseaddr OPEN:/dev/null </dev/null >/dev/null 2>&1 &
		timeout 60 sh -c 'until grep -q ":280A 0*:0000 0A" /proc/net/tcp6; do sleep 0.2; done'`)
	r := h.MustApply(args)
	assert.Contains(t, r.Finding("port_in_use").Message, "socat")
	assert.Equal(t, []string{"Port-10250"}, cluster.PreflightErrors(t, h, "1.34", r.IgnorePreflightErrors))
}
