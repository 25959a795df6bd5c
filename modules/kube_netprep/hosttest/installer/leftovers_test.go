package installer_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

var removePlugin = lab.Args{"state": "absent", "remove_plugin": true}

// addPod runs the real bridge plugin, as flannel's own does with the node's subnet.
func addPod(pod, network, bridge, subnet string) string {
	return fmt.Sprintf(`ip netns add %s; echo '{"cniVersion": "0.4.0", "name": "%s", "type": "bridge", "bridge": "%s", "isGateway": true,
		"ipam": {"type": "host-local", "subnet": "%s"}}' |
		CNI_COMMAND=ADD CNI_CONTAINERID=%[1]s CNI_NETNS=/run/netns/%[1]s CNI_IFNAME=eth0 CNI_PATH=/usr/lib/cni /usr/lib/cni/bridge
		`, pod, network, bridge, subnet)
}

// others are Docker, Podman and the site, with names and routes that are close to a plugin's.
var others = addPod("podman", "podman", "cni-podman0", "10.88.0.0/16") + `
	ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0
	ip link add california type bridge; ip link add flannel.lan type bridge
	ip route add 10.50.0.0/24 via 192.0.2.1; ip route add 10.0.0.0/8 via 192.0.2.1
	iptables -t nat -N CNI-podman; iptables -N DOCKER-USER; iptables -A FORWARD -j DOCKER-USER; ipset create callers hash:ip
	mkdir -p /etc/cni/net.d; echo {} >/etc/cni/net.d/87-podman-bridge.conflist`

var flannelLeft = addPod("old", "cbr0", "cni0", "10.245.1.0/24") + `ip -n old link del eth0
	ip link add flannel.1 up type vxlan id 1 dstport 8472 local 192.0.2.10 dev eth0; ip address add 10.245.1.0/32 dev flannel.1
	ip route add 10.245.2.0/24 via 10.245.2.0 dev flannel.1 onlink; ip route add 10.245.3.0/24 via 192.0.2.13
	iptables -N FLANNEL-FWD; iptables -A FLANNEL-FWD -s 10.245.0.0/16 -j ACCEPT; iptables -A FORWARD -j FLANNEL-FWD
	mkdir /run/flannel; printf 'FLANNEL_NETWORK=10.245.0.0/16\nFLANNEL_SUBNET=10.245.1.1/24\n' >/run/flannel/subnet.env
	echo {} >/etc/cni/net.d/10-flannel.conflist`

const calicoLeft = `ip link add vxlan.calico up type vxlan id 4096 dstport 4789 local 192.0.2.10 dev eth0
	ip route add blackhole 192.168.7.0/26 proto 80; ip route add 192.168.8.0/26 via 192.0.2.13 proto 80; ip route add blackhole fd00:7::/122 proto 80
	ipset create cali40all-vxlan-net hash:net; iptables -N cali-INPUT; iptables -A INPUT -j cali-INPUT
	iptables -A cali-INPUT -m set --match-set cali40all-vxlan-net src -j ACCEPT; nft add table ip calico
	mkdir -p /var/lib/calico; echo node >/var/lib/calico/nodename; echo {} >/etc/cni/net.d/10-calico.conflist; echo token >/etc/cni/net.d/calico-kubeconfig`

const everything = `ip -br link | cut -d' ' -f1; (ip route; ip -6 route) | grep -v fe80 | cut -d' ' -f1-5; iptables -S; iptables -t nat -S; nft list tables | sort; ipset list -n
	find /etc/cni /var/lib/cni /var/lib/calico /run/flannel -type f 2>/dev/null | sort`

func TestRemovePluginTakesThePluginsAndNothingElse(t *testing.T) {
	for name, c := range map[string]struct{ left, named string }{
		"flannel with another subnet": {flannelLeft, "flannel.1, cni0, /run/flannel/subnet.env and the route to 10.245.3.0/24"},
		"another plugin":              {calicoLeft, "vxlan.calico, /etc/cni/net.d/10-calico.conflist, the route to 192.168.7.0/26"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			h.Sh(others)
			before := h.Sh(everything)
			h.healthy(flannel)
			h.Sh(c.left)
			h.MustApply(lab.Args{"state": "absent"})
			assert.Contains(t, h.warned(h.MustApply(flannel), "plugin_leftovers", "plugin/leftovers").Message, c.named)
			if c.left == flannelLeft {
				_, err := h.Try(addPod("refused", "cbr0", "cni0", "10.244.5.0/24"))
				assert.ErrorContains(t, err, "already has an IP address different from 10.244.5.1/24")
				h.Sh("ip -n refused link del eth0")
			}

			h.WriteFile("/etc/kubernetes/kubelet.conf", "")
			assert.Empty(t, h.Check(flannel).Findings, "a node that has only stopped keeps its plugin")
			h.Sh("rm /etc/kubernetes/kubelet.conf")

			left := h.Sh(everything)
			foreseen := h.Check(removePlugin)
			assert.Equal(t, left, h.Sh(everything))
			removed := h.MustApply(removePlugin)
			assert.Equal(t, foreseen.Actions, removed.Actions)
			assert.NotContains(t, removed.Raw, "token")
			assert.Equal(t, before, h.Sh(everything))
			assert.False(t, h.MustApply(removePlugin).Changed)
			h.healthy(flannel)
			h.Sh(addPod("new", "cbr0", "cni0", "10.244.5.0/24"))
		})
	}
}

func TestABridgeNamedCNI0MayBeAnothers(t *testing.T) {
	for name, bridge := range map[string]string{
		"CRI-O's or Podman's": addPod("old", "crio", "cni0", "10.85.0.0/16") + "ip -n old link del eth0",
		"the site's":          "ip link add cni0 type bridge; ip address add 10.244.9.1/24 dev cni0; ip link add lan master cni0 type vxlan id 9 dstport 9999",
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			h.Sh(bridge)
			before := h.Sh(everything)
			assert.Equal(t, "passed", h.Check(flannel).Outcome("plugin/leftovers"))
			assert.False(t, h.MustApply(flannel.With(removePlugin)).Changed)
			assert.Equal(t, before, h.Sh(everything))
		})
	}
}

func TestWhatRemovePluginCannotRemoveIsSaid(t *testing.T) {
	h := newHost(t)
	h.WriteFile("/etc/cni/net.d/05-cilium.conflist", "{}")
	h.WriteFile("/etc/cni/net.d/10-flannel.conflist", "{}")
	h.Sh("mount --bind /dev/null /etc/cni/net.d/10-flannel.conflist")
	result := h.Apply(removePlugin)
	assert.Contains(t, result.Finding("plugin_leftovers").Message, "eBPF programs")
	assert.Contains(t, result.Finding("removal_failed").Message, "10-flannel.conflist")
	assert.True(t, result.Failed)
	assert.Equal(t, "10-flannel.conflist", h.Sh("ls /etc/cni/net.d"))
}

func TestAnotherInstallationsKubeletHoldsThePort(t *testing.T) {
	h := newHost(t)
	stop := serve(h.Host, "k3s", 10250)
	h.healthy(k3s)
	stop()
	serve(h.Host, "kubelet", 10250)
	_, err := h.Try("socat TCP-LISTEN:10250,reuseaddr -")
	assert.ErrorContains(t, err, "Address already in use")
	result := h.Check(k3s)
	assert.Contains(t, result.Finding("port_in_use").Message, "of another installation")
	assert.False(t, result.Ready)
}
