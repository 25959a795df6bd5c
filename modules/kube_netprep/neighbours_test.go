package main_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

var (
	neighbourFirewalls = lab.With("firewalld", "tools", "ufw")
	neighbourCalico    = lab.Args{"kube_network_plugin": "calico", "kube_pods_subnet": "10.244.0.0/16"}
	// neighbourIPIP waives what this kernel may lack; the firewall must let the protocol in all the same.
	neighbourIPIP = neighbourCalico.With(lab.Args{"network_tunnels": "vxlan,ipip", "ignore_findings": "module_missing,container_host"})
)

// neighbourStart starts a daemon and waits until the second script succeeds.
func neighbourStart(t *testing.T, h *lab.Host, daemon, ready string) {
	t.Helper()
	h.Sh(daemon + " >/dev/null 2>&1 &")
	require.Eventually(t, func() bool {
		_, err := h.Try(ready)
		return err == nil
	}, time.Minute, 50*time.Millisecond, daemon)
}

const neighbourBus = "mkdir -p /run/dbus; dbus-daemon --system >/dev/null 2>&1; "

// neighbourWarning requires that a run succeeds with this warning and no other.
func neighbourWarning(t *testing.T, h *lab.Host, args lab.Args, code string) lab.Finding {
	t.Helper()
	result := h.MustApply(args)
	require.Equal(t, []string{code}, result.Codes("warning"), "%+v", result.Findings)
	require.Len(t, result.Warnings, 1)
	return result.Finding(code)
}

func neighbourQuiet(t *testing.T, h *lab.Host, args lab.Args) {
	t.Helper()
	require.Empty(t, h.MustApply(args).Warnings)
}

// neighbourPod puts a pod and a client on either side of the host. It returns a test of whether the pod reaches the client,
// and the client a NodePort.
func neighbourPod(t *testing.T, h *lab.Host) (passes func() (forwarded, nodePort bool)) {
	t.Helper()
	h.Sh(`side() {
	ip netns add $1; ip link add $1 type veth peer name eth0 netns $1
	ip address add $2.1/24 dev $1; ip link set $1 up
	ip -n $1 address add $2.2/24 dev eth0; ip -n $1 link set eth0 up; ip -n $1 route add default via $2.1
}
side cali0 10.244.0; side client 198.51.100`)
	const listener = "socat TCP-LISTEN:30080,fork,reuseaddr /dev/null"
	neighbourStart(t, h, listener, "ss -ltn | grep :30080")
	neighbourStart(t, h, "ip netns exec client "+listener, "ss -N client -ltn | grep :30080")
	connects := func(from, to string) bool {
		_, err := h.Try("ip netns exec " + from + " socat -u /dev/null TCP:" + to + ":30080,connect-timeout=0.5")
		return err == nil
	}
	return func() (bool, bool) { return connects("cali0", "198.51.100.2"), connects("client", "198.51.100.1") }
}

func TestFirewallFixLetsTheClusterThrough(t *testing.T) {
	for name, start := range map[string]func(*testing.T, *lab.Host){
		"ufw": func(_ *testing.T, h *lab.Host) { h.Sh("ufw --force enable") },
		"firewalld": func(t *testing.T, h *lab.Host) {
			neighbourStart(t, h, neighbourBus+"firewalld --nofork", "firewall-cmd --state")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := lab.Node(t, neighbourFirewalls)
			passes := neighbourPod(t, h)
			neighbourQuiet(t, h, neighbourIPIP)

			start(t, h)
			rules := h.Sh("nft --stateless list ruleset 2>&1")
			finding := neighbourWarning(t, h, neighbourIPIP, "firewall_blocks")
			assert.Equal(t, name, finding.Subject)
			for _, traffic := range []string{"10250/tcp", "30000-32767/tcp", "179/tcp", "4789/udp", "protocol 4"} {
				assert.Contains(t, finding.Message, traffic)
			}
			assert.Equal(t, rules, h.Sh("nft --stateless list ruleset 2>&1"))
			forwarded, nodePort := passes()
			require.False(t, forwarded || nodePort, "the warning must be true")

			h.Sh(finding.Fix)
			neighbourQuiet(t, h, neighbourIPIP)
			forwarded, nodePort = passes()
			assert.True(t, forwarded, "pod traffic is forwarded")
			assert.True(t, nodePort, "a NodePort answers")

			other := neighbourWarning(t, h, neighbourCalico.With(lab.Args{"kube_network_plugin": "flannel"}), "firewall_blocks")
			assert.Contains(t, other.Fix, "8472/udp")
			assert.NotContains(t, other.Fix, "10250")
		})
	}
}

func TestNftablesServiceThatFlushes(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	args := lab.Args{"kube_proxy_mode": "nftables"}
	neighbourQuiet(t, h, args)
	assert.Equal(t, "disabled", h.Sh("systemctl is-enabled nftables || true"))

	h.Sh("systemctl enable nftables")
	before := h.Fingerprint()
	finding := neighbourWarning(t, h, args, "ruleset_flushed")
	assert.Contains(t, finding.Message, "/etc/nftables.conf:"+h.Sh("grep -n '^flush ruleset' /etc/nftables.conf | cut -d: -f1"))
	requireSameHost(t, before, h.Fingerprint())
	waived := h.MustApply(args.With(lab.Args{"ignore_findings": "ruleset_flushed"}))
	assert.Empty(t, waived.Warnings)
	assert.Equal(t, "info", waived.Finding("ruleset_flushed").Severity)

	sysctlPasteFix(t, h, finding)
	neighbourQuiet(t, h, args)
	h.Sh("systemctl enable nftables; sed -i 's/^flush ruleset/destroy table inet filter/' /etc/nftables.conf")
	neighbourQuiet(t, h, args)
}

func TestNetworkManagerFixFreesTheLinks(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, lab.With("network-manager", "tools"))
	flannel := lab.Args{"kube_network_plugin": "flannel"}
	neighbourQuiet(t, h, neighbourCalico)
	h.WriteFile("/etc/NetworkManager/conf.d/99-site.conf", "[keyfile]\nunmanaged-devices=interface-name:site0\n")
	neighbourStart(t, h, neighbourBus+"NetworkManager --no-daemon", "nmcli general status")
	// takes makes a link, and reports whether NetworkManager manages it.
	takes := func(link string) bool {
		neighbourStart(t, h, "ip link add "+link+" up type veth", "nmcli device show "+link)
		return h.Sh("nmcli -g GENERAL.NM-MANAGED device show "+link) == "yes"
	}

	finding := neighbourWarning(t, h, neighbourCalico, "network_manager_conflict")
	assert.Equal(t, "NetworkManager", finding.Subject)
	require.True(t, takes("cali0"), "the warning must be true")
	h.Sh(finding.Fix)
	neighbourQuiet(t, h, neighbourCalico)
	assert.False(t, takes("cali1"))

	// A second fix must not undo the first, nor the site's own setting.
	h.Sh(neighbourWarning(t, h, flannel, "network_manager_conflict").Fix)
	for link, managed := range map[string]bool{"site0": false, "cali2": false, "flannel.1": false, "eth1": true} {
		assert.Equal(t, managed, takes(link), link)
	}
	neighbourQuiet(t, h, flannel)
	neighbourQuiet(t, h, neighbourCalico)
}

func TestNetworkdFixKeepsForeignRules(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, lab.With("tools"))
	kubeRouter := lab.Args{"kube_network_plugin": "kube-router"}
	neighbourQuiet(t, h, kubeRouter)
	h.WriteFile("/etc/systemd/network/eth0.network", "[Match]\nName=eth0\n[Network]\nAddress=192.0.2.10/24\nIPv6AcceptRA=no\nLinkLocalAddressing=no\n")
	ruleSurvivesAStart := func() bool {
		h.Sh("ip rule add fwmark 0x200 table 2004; mkdir -p /run/systemd/netif; chown systemd-network /run/systemd/netif")
		neighbourStart(t, h, "sh -c 'echo $$ >/run/networkd.pid; exec /usr/lib/systemd/systemd-networkd'",
			"grep -rx ADMIN_STATE=configured /run/systemd/netif/links")
		return h.Sh("ip rule list table 2004") != ""
	}

	require.False(t, ruleSurvivesAStart(), "the warning must be true")
	neighbourQuiet(t, h, lab.Args{"kube_network_plugin": "flannel"})
	finding := neighbourWarning(t, h, kubeRouter, "network_manager_conflict")
	assert.Equal(t, "systemd-networkd", finding.Subject)

	h.Sh(finding.Fix)
	neighbourQuiet(t, h, kubeRouter)
	h.Sh("kill -KILL $(cat /run/networkd.pid); rm -r /run/systemd/netif")
	assert.True(t, ruleSurvivesAStart())
}

func TestSubnetOverlap(t *testing.T) {
	h := lab.Node(t, lab.With("tools"), lab.Addresses("192.168.1.10/24", "fd00:1::10/64"))
	h.Sh(`ip link add cni0 up type bridge; ip address add 10.244.1.1/24 dev cni0
ip route add 10.0.0.0/8 via 192.168.1.1; ip route add 172.20.5.0/24 via 192.168.1.1
ip route add blackhole 10.244.2.0/26`)
	args := lab.Args{"ipv6_stack": true, "kube_pods_subnet": "10.244.0.0/16,fd00:2::/48", "kube_service_addresses": "10.96.0.0/12,fd00:3::/112"}
	neighbourQuiet(t, h, args)
	for network, overlapping := range map[string]lab.Args{
		"192.168.1.0/24": {"kube_pods_subnet": "192.168.0.0/16,fd00:2::/48"},
		"fd00:1::/64":    {"kube_pods_subnet": "10.244.0.0/16,fd00:1::/48"},
		"172.20.5.0/24":  {"kube_service_addresses": "172.20.0.0/16,fd00:3::/112"},
	} {
		assert.Contains(t, neighbourWarning(t, h, args.With(overlapping), "subnet_overlap").Message, network+" on eth0")
	}
}
