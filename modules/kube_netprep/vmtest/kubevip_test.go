//go:build vm && full

package vmtest

import (
	"net/netip"
	"testing"

	"github.com/cloudflare/ipvs"
	"github.com/cloudflare/ipvs/netmask"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// prepareKubeVIP returns a rebooted host that can load no module.
func prepareKubeVIP(t *testing.T, method string) (*lab.Host, lab.Result) {
	t.Helper()
	args := kubeVIP.With(lab.Args{"kube_proxy_mode": "nftables", "kube_vip_lb_fwdmethod": method})
	h := lab.VM(t)
	r := h.MustApply(args)
	assert.Equal(t, []string{"kube-vip"}, r.IPVSUsers)
	h.Reboot()
	lockModules(h)
	assertUnchanged(t, h.Apply(args))
	h.Sh("nft list ruleset")
	return h, r
}

func TestKubeVIPBesideNFTablesGetsIpvsadm(t *testing.T) {
	t.Parallel()
	h, r := prepareKubeVIP(t, "local")
	assert.True(t, r.IPVSRequired)
	service := "-A -t " + virtualAPIServer + ":6443 -s rr"
	assert.Equal(t, service, h.Sh("ipvsadm "+service+"; ipvsadm --save --numeric"))
}

func TestKubeVIPWithMasqueradeGetsOnlyIPVS(t *testing.T) {
	if lab.Inside() {
		balanceOverNetlink(t)
		return
	}
	t.Parallel()
	h, r := prepareKubeVIP(t, "masquerade")
	assert.False(t, r.IPVSRequired)
	assert.NotContains(t, h.Sh("dpkg-query --show"), "ipvsadm")
	h.Sh("ip address add " + virtualAPIServer + " dev lo; sysctl net.ipv4.vs.conntrack=1")
	h.RunTestBinary("^" + t.Name() + "$")
	assert.Contains(t, h.Sh("socat -u TCP:"+virtualAPIServer+":6443,connect-timeout=10,readbytes=7 -"), "SSH-2.0")
}

// balanceOverNetlink does what kube-vip does, with sshd in the place of the API server.
func balanceOverNetlink(t *testing.T) {
	client, err := ipvs.New()
	require.NoError(t, err)
	service := ipvs.Service{
		Family: ipvs.INET, Protocol: ipvs.TCP, Address: netip.MustParseAddr(virtualAPIServer), Port: 6443,
		Scheduler: "rr", Netmask: netmask.MaskFrom(32, 32),
	}
	require.NoError(t, client.CreateService(service))
	require.NoError(t, client.CreateDestination(service, ipvs.Destination{
		Family: ipvs.INET, Address: netip.MustParseAddr("10.0.2.15"), Port: 22, Weight: 1, FwdMethod: ipvs.Masquerade,
	}))
}
