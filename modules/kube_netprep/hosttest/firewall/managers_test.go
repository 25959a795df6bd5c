package firewall_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

var (
	calico       = lab.Args{"kube_network_plugin": "calico", "kube_pods_subnet": "10.244.0.0/16"}
	flannel      = calico.With(lab.Args{"kube_network_plugin": "flannel"})
	manageDropIn = lab.Args{"manage_network_manager": true}
)

// onlyWarning requires that a run succeeds with this warning and no other.
func onlyWarning(t *testing.T, h *lab.Host, args lab.Args, code string) lab.Finding {
	t.Helper()
	result := h.MustApply(args)
	require.Equal(t, []string{code}, result.Codes("warning"), "%+v", result.Findings)
	return result.Finding(code)
}

// withNetworkManager returns a host, and a test that makes an interface and says whether NetworkManager manages it.
func withNetworkManager(t *testing.T, config string) (h *lab.Host, takes func(link string) bool) {
	h = lab.Node(t, lab.With("network-manager", "tools"))
	requireReady(t, h.MustApply(calico))
	h.WriteFile("/etc/NetworkManager/conf.d/99-site.conf", "[keyfile]\nunmanaged-devices=interface-name:site0;interface-name:eth0\n"+config)
	h.Sh(startBus + "NetworkManager --no-daemon >/dev/null 2>&1 &\n" + lab.Until("nmcli general status"))
	return h, func(link string) bool {
		h.Sh("ip link add " + link + " up type veth; " + lab.Until("nmcli device show "+link))
		return h.Sh("nmcli -g GENERAL.NM-MANAGED device show "+link) == "yes"
	}
}

func TestNetworkManagerFixFreesTheInterfaces(t *testing.T) {
	t.Parallel()
	h, takes := withNetworkManager(t, "")
	finding := onlyWarning(t, h, calico, "network_manager_conflict")
	assert.Equal(t, "NetworkManager", finding.Subject)
	require.True(t, takes("cali0"), "the warning must be true")
	paste(h, finding.Fix)
	requireReady(t, h.MustApply(calico))
	assert.False(t, takes("cali1"))

	// A second fix must not undo the first, nor the site's own setting.
	paste(h, onlyWarning(t, h, flannel, "network_manager_conflict").Fix)
	for link, isManaged := range map[string]bool{"site0": false, "cali2": false, "flannel.1": false, "eth1": true} {
		assert.Equal(t, isManaged, takes(link), link)
	}
	requireReady(t, h.MustApply(flannel))
	requireReady(t, h.MustApply(calico))
}

func TestManagedNetworkManagerDropIn(t *testing.T) {
	t.Parallel()
	h, takes := withNetworkManager(t, "")
	checked, result := h.Check(calico.With(manageDropIn)), h.MustApply(calico.With(manageDropIn))
	requireReady(t, result)
	assert.Equal(t, checked.Actions, result.Actions)
	assert.Equal(t, []string{"NetworkManager"}, result.Acted("reload"))
	assert.False(t, takes("cali0"))
	assert.True(t, takes("eth1"))
	assert.False(t, h.MustApply(calico.With(manageDropIn)).Changed)

	inUse(h)
	h.MustApply(flannel.With(manageDropIn))
	assert.False(t, takes("flannel.1"))
	assert.False(t, takes("cali1"), "a node in use only gains interfaces")

	h.MustApply(reset.With(lab.Args{"force": true}))
	assert.True(t, takes("cali2"))
	assert.Equal(t, "99-site.conf", h.Sh("ls -A /etc/NetworkManager/conf.d"))
}

func TestKubesprayDropInIsEnough(t *testing.T) {
	t.Parallel()
	h, takes := withNetworkManager(t, "")
	h.WriteFile("/etc/NetworkManager/conf.d/calico.conf",
		"[keyfile]\nunmanaged-devices+=interface-name:cali*;interface-name:tunl*;interface-name:vxlan.calico;interface-name:vxlan-v6.calico\n")
	h.Sh("nmcli general reload conf")
	result := h.MustApply(calico.With(manageDropIn))
	requireReady(t, result)
	assert.False(t, result.Changed)
	assert.False(t, takes("cali0"))
}

func TestZoneThatNetworkManagerAssigns(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, withFirewalls)
	bootedBySystemd(h)
	args := lab.Args{"cluster_nodes": "192.0.2.12", "node_roles": "etcd"}
	profile := func(settings string) lab.Result {
		h.WriteFile("/etc/NetworkManager/system-connections/wired.nmconnection", "[connection]\nid=wired\ntype=ethernet\n"+settings)
		return h.Check(args)
	}
	assert.NotZero(t, profile("interface-name=eth1\nzone=trusted\n").Finding("firewall_blocks"))
	assert.Contains(t, profile("zone=trusted\n").Finding("not_checked").Message, "could not tell")
	requireReady(t, profile("interface-name=eth0\nzone=trusted\n"))

	// This is the call with which NetworkManager binds the interface. It is no unsaved rule.
	h.Sh(firewalld.start)
	assert.NotZero(t, h.Check(args).Finding("firewall_blocks"), "the profile is not active")
	h.Sh("firewall-cmd --zone=trusted --change-interface=eth0")
	requireReady(t, h.Check(args))
	requireReady(t, h.Check(args.With(lab.Args{"manage_firewall": true})))
}

// restartNetworkd starts systemd-networkd afresh, and waits until it has been through every interface.
func restartNetworkd(h *lab.Host) {
	h.Sh(startBus + `if [ -f /run/networkd.pid ]; then kill -KILL $(cat /run/networkd.pid); fi
rm -rf /run/systemd/netif; mkdir -p /run/systemd/netif; chown systemd-network /run/systemd/netif
systemd-machine-id-setup >/dev/null 2>&1
/usr/lib/systemd/systemd-networkd >/dev/null 2>&1 </dev/null & echo $! >/run/networkd.pid
` + lab.Until(`grep -rqx ADMIN_STATE=configured /run/systemd/netif/links && ! grep -rqE '^ADMIN_STATE=(pending|initialized|configuring)' /run/systemd/netif/links`))
}

const staticNetwork = "[Network]\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n"

func withNetworkd(t *testing.T, match string) *lab.Host {
	h := lab.Node(t, lab.With("network-manager", "tools"))
	h.WriteFile("/etc/systemd/network/10-uplink.network", "[Match]\nName=eth0\n"+staticNetwork+"Address=192.0.2.10/24\nGateway=192.0.2.1\n")
	h.WriteFile("/etc/systemd/network/20-wired.network", "[Match]\n"+match+"\n"+staticNetwork)
	return h
}

func podRouteSurvivesARestart(h *lab.Host) bool {
	h.Sh(`ip link del cali0a1b 2>/dev/null || true
ip link add cali0a1b up type veth peer name pod0; ip link set pod0 up; ip route add 10.244.0.5 dev cali0a1b`)
	restartNetworkd(h)
	return h.Sh("ip route list 10.244.0.5") != ""
}

func TestNetworkFileThatMatchesPods(t *testing.T) {
	t.Parallel()
	h := withNetworkd(t, "Type=ether")
	for match, isHealthy := range map[string]bool{
		"Type=ether": false, "Name=c*": false, "Name=!eth* lo": false, "Driver=veth": false,
		"Name=en* eth*": true, "Type=ether\nKind=!*": true, "Type=ether\nName=!cali*": true, "Type=ether\nMACAddress=02:00:00:00:00:01": true,
	} {
		h.WriteFile("/etc/systemd/network/20-wired.network", "[Match]\n"+match+"\n"+staticNetwork)
		require.Equal(t, isHealthy, podRouteSurvivesARestart(h), match)
		assert.Equal(t, isHealthy, h.Check(calico).Finding("network_manager_conflict") == lab.Finding{}, match)
	}

	h.WriteFile("/etc/systemd/network/20-wired.network", "[Match]\nType=ether\n"+staticNetwork)
	restartNetworkd(h)
	requireReady(t, h.MustApply(calico.With(manageDropIn)))
	assert.True(t, podRouteSurvivesARestart(h))
	h.MustApply(reset.With(lab.Args{"force": true}))
	require.False(t, podRouteSurvivesARestart(h))

	finding := h.Check(calico).Finding("network_manager_conflict")
	assert.Equal(t, "/etc/systemd/network/20-wired.network", finding.Subject)
	paste(h, finding.Fix)
	assert.True(t, podRouteSurvivesARestart(h))
	requireReady(t, h.Check(calico))
}

// A match by type also takes interfaces that are no pod's, such as a tunnel's.
func TestNetworkdLeavesEveryInterfaceOfThePlugin(t *testing.T) {
	t.Parallel()
	h := withNetworkd(t, "Type=ether vxlan")
	// On a host in no cluster, the plugin's interfaces would be leftovers.
	h.WriteFile("/etc/kubernetes/kubelet.conf", "")
	addressSurvivesARestart := func() bool {
		h.Sh(`ip link del vxlan.calico 2>/dev/null || true
ip link add vxlan.calico up type vxlan id 4096 dstport 4789; ip address add 10.244.9.0/32 dev vxlan.calico`)
		restartNetworkd(h)
		return h.Sh("ip -4 -brief address show vxlan.calico") != ""
	}
	require.False(t, addressSurvivesARestart())
	requireReady(t, h.MustApply(calico.With(manageDropIn)))
	assert.True(t, addressSurvivesARestart())
}

func TestNetworkdFixKeepsForeignRules(t *testing.T) {
	t.Parallel()
	h := withNetworkd(t, "Name=en*")
	ruleSurvivesARestart := func() bool {
		h.Sh("ip rule add fwmark 0x200 table 2004 2>/dev/null || true")
		restartNetworkd(h)
		return h.Sh("ip rule list table 2004") != ""
	}
	router := lab.Args{"kube_network_plugin": "kube-router", "ignore_findings": "module_missing,container_host"}
	require.False(t, ruleSurvivesARestart(), "the warning must be true")
	for _, protectsItsOwn := range []string{"flannel", "cilium"} {
		assert.Zero(t, h.Check(lab.Args{"kube_network_plugin": protectsItsOwn}).Finding("network_manager_conflict"))
	}
	finding := onlyWarning(t, h, router, "network_manager_conflict")
	assert.Equal(t, "systemd-networkd", finding.Subject)

	requireReady(t, h.MustApply(router.With(manageDropIn)))
	assert.True(t, ruleSurvivesARestart())
	h.MustApply(reset)
	require.False(t, ruleSurvivesARestart())

	paste(h, finding.Fix)
	requireReady(t, h.MustApply(router))
	assert.True(t, ruleSurvivesARestart())
}
