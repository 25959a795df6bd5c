package installer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

// secondNIC is a network that leads nowhere, as behind the NAT of a virtual machine.
const secondNIC = `ip netns add nat; ip link add nat0 up type veth peer name gw netns nat
ip address add 10.0.2.15/24 dev nat0; ip -n nat address add 10.0.2.2/24 dev gw; ip -n nat link set gw up
`

const defaultOnSecondNIC = "ip route replace default via 10.0.2.2"

var onFirstNIC = lab.Args{"node_address": lab.NodeIPv4}

func TestK3sTakesTheDefaultRoutesAddress(t *testing.T) {
	h, args := newHost(t), k3s.With(onFirstNIC)
	h.Sh(secondNIC)
	h.healthy(args)

	h.Sh(defaultOnSecondNIC)
	result := h.MustApply(args)
	assert.Equal(t, []string{"address_mismatch", "address_mismatch"}, result.Codes("warning"))
	t.Log(result.Warnings)
	assert.True(t, result.Ready, "the installer may yet be told")
	assert.Contains(t, result.Findings[0].Message, "kubelet takes 10.0.2.15 on nat0")
	assert.Contains(t, result.Findings[1].Message, "flannel takes 10.0.2.15 on nat0")
	assert.JSONEq(t, `["10.0.2.15"]`, key(t, result, "tunnel_addresses"))
	serve(h.Host, "server", 443)
	reaches(t, false, h.Outside(), "", "10.0.2.15:443")
	reaches(t, true, h.Outside(), "", lab.NodeIPv4+":443")

	config := key(t, result, "installer_config")
	assert.JSONEq(t, `{"kube-proxy-arg": ["proxy-mode=iptables", "conntrack-max-per-core=0"], "node-ip": "192.0.2.10", "flannel-iface": "eth0"}`, config)
	h.WriteFile("/etc/rancher/k3s/config.yaml", config)
	assert.JSONEq(t, `["192.0.2.10"]`, key(t, h.healthy(args), "tunnel_addresses"))
	assert.JSONEq(t, config, key(t, h.Check(k3s), "installer_config"), "a run without node_address must not move the node")
}

func TestTheTunnelsRealAddressCountsOnANodeInUse(t *testing.T) {
	h, args := newHost(t), flannel.With(onFirstNIC)
	h.Sh(secondNIC)
	h.healthy(args)
	serve(h.Host, "kubelet", 10250)
	h.Sh("ip link add flannel.1 up type vxlan id 1 dstport 8472 local 192.0.2.10 dev eth0")
	h.healthy(args)

	h.Sh("ip link del flannel.1; ip link add flannel.1 up type vxlan id 1 dstport 8472 local 10.0.2.15 dev nat0")
	result := h.Check(args)
	assert.Contains(t, h.warned(result, "address_mismatch", "address/tunnel/ipv4").Message, "the local address of flannel.1")
	assert.JSONEq(t, `["10.0.2.15"]`, key(t, result, "tunnel_addresses"))
	h.healthy(args.With(lab.Args{"tunnel_interface": "nat0"}))
}

func TestTheNodesAddressChanges(t *testing.T) {
	h := newHost(t)
	h.Sh("ip address change 192.0.2.10/24 dev eth0 valid_lft 3000 preferred_lft 3000")
	result := h.MustApply(k3s)
	assert.Equal(t, []string{"node_address_changed"}, result.Codes("info"))
	assert.Contains(t, result.Finding("node_address_changed").Message, "DHCP lease")
	serve(h.Host, "k3s", 10250)
	assert.Equal(t, "passed", h.healthy(k3s).Outcome("address/unchanged"))
	reaches(t, true, h.Outside(), "", "192.0.2.10:10250")

	h.Sh("ip address del 192.0.2.10/24 dev eth0; ip address add 192.0.2.77/24 dev eth0; ip route replace default via 192.0.2.1")
	reaches(t, false, h.Outside(), "", "192.0.2.10:10250")
	for _, result := range []lab.Result{h.Check(k3s), h.MustApply(k3s), h.MustApply(k3s)} {
		assert.Regexp(t, "was 192.0.2.10 .* now has 192.0.2.77", h.warned(result, "node_address_changed", "address/unchanged").Message)
	}
	h.MustApply(k3s.With(lab.Args{"remove_stale": true}))
	h.healthy(k3s)
}

func TestTheDefaultRouteGoes(t *testing.T) {
	h := newHost(t)
	h.Sh("ip route add 10.0.0.0/8 via 192.0.2.1")
	h.Outside().Sh("ip address add 203.0.113.9/32 dev lo")
	serve(h.Outside(), "registry", 443)
	h.healthy(k3s)
	serve(h.Host, "k3s", 10250)
	h.healthy(k3s)
	reaches(t, true, h.Host, "", "203.0.113.9:443")

	h.Sh("ip route del default")
	reaches(t, false, h.Host, "", "203.0.113.9:443")
	for _, result := range []lab.Result{h.MustApply(k3s), h.Check(k3s)} {
		assert.Equal(t, "default route", h.warned(result, "node_address_changed", "address/unchanged").Subject)
	}
	h.Sh("ip route add default via 192.0.2.1")
	h.healthy(k3s)
}

func TestRepliesLeaveByAnotherNIC(t *testing.T) {
	h := newHost(t)
	args := flannel.With(onFirstNIC).With(lab.Args{"node_address_pinned": true, "tunnel_interface": "eth0", "cluster_clients": "198.51.100.0/24"})
	h.Outside().Sh("ip address add 198.51.100.10/32 dev lo")
	serve(h.Host, "ingress", 443)
	is := func(healthy bool) {
		t.Helper()
		reaches(t, healthy, h.Outside(), "", "192.0.2.10:443,bind=198.51.100.10")
		result := h.Check(args)
		assert.Equal(t, map[bool]string{true: "passed", false: "failed"}[healthy], result.Outcome("routes/replies-to-clients"))
		assert.Equal(t, healthy, result.Finding("replies_leave_elsewhere").Code == "", "%+v", result.Findings)
	}
	h.Sh(secondNIC)
	is(true)
	h.Sh(defaultOnSecondNIC)
	is(false)
	assert.Contains(t, h.Check(args).Finding("replies_leave_elsewhere").Fix, "ip route replace 198.51.100.0/24 via ROUTER dev eth0")
	h.Sh("ip route replace 198.51.100.0/24 via 192.0.2.1 dev eth0")
	is(true)
	h.Sh("ip route del 198.51.100.0/24; ip rule add from 192.0.2.10 lookup 7; ip route add default via 192.0.2.1 table 7")
	is(true)
}
