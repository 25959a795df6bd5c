package hostpath_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

func TestSomethingElseHoldsTheTunnelsPort(t *testing.T) {
	h := newHost(t)
	outside := host{h.Outside(), t}
	outside.Sh("ip link add flannel.1 up type vxlan id 1 dstport 8472 remote " + lab.NodeIPv4 + "; ip address add 10.244.1.1/16 dev flannel.1")
	outside.listen("", "socat", 8080)
	// throughTunnel makes flannel's interface, and calls the other node through it.
	throughTunnel := func(assertion func(from, address string, port int, options ...string)) {
		_, _ = h.Try("ip link add flannel.1 type vxlan id 1 dstport 8472 remote " + lab.OutsideIPv4 + "; ip link set flannel.1 up; ip address add 10.244.0.1/16 dev flannel.1")
		outside.Sh("ip neigh flush all")
		assertion(fromHost, "10.244.1.1", 8080, ",so-bindtodevice=flannel.1")
		_, _ = h.Try("ip link del flannel.1")
	}
	cilium := flannel.With(lab.Args{"kube_network_plugin": "cilium"})
	// On a host in no cluster, the plugin's interfaces would be leftovers.
	h.WriteFile("/etc/kubernetes/kubelet.conf", "")
	const ciliumsTunnel = "ip link add cilium_vxlan type vxlan external dstport 8472; ip link set cilium_vxlan up"

	h.Sh("ip link add overlay0 up type vxlan id 77 dstport 8472 dev eth0")
	h.ready(flannel)
	throughTunnel(h.connects)
	finding := h.alwaysBlocked(cilium, "port_in_use")
	assert.Contains(t, finding.Message, "the vxlan interface overlay0 holds port 8472/udp")
	_, err := h.Try(ciliumsTunnel)
	assert.ErrorContains(t, err, "Address already in use")
	h.ready(cilium.With(lab.Args{"network_tunnel_port": 8473}))
	h.paste(finding)
	h.Sh("ip link set cilium_vxlan up")
	h.ready(cilium)

	finding = h.alwaysBlocked(flannel, "port_in_use")
	assert.Contains(t, finding.Message, "cilium_vxlan")
	throughTunnel(h.cannotConnect)
	h.paste(finding)

	stop := h.serve("", "relay", "-u UDP-RECV:8472 /dev/null", 8472)
	assert.Contains(t, h.alwaysBlocked(flannel, "port_in_use").Message, "relay (pid ")
	throughTunnel(h.cannotConnect)
	stop()
	h.ready(flannel)
	throughTunnel(h.connects)
}

func TestEveryPortOfTheRolesIsFreeOrItsOwners(t *testing.T) {
	h := newHost(t)
	all := calico.With(lab.Args{"node_roles": []string{"control_plane", "etcd"}, "calico_network_backend": "bird"})
	worker := flannel.With(lab.Args{"node_roles": []string{"worker"}})
	for port, owner := range map[int]string{6443: "kube-apiserver", 2380: "etcd", 179: ""} {
		stop := h.listen("", "haproxy", port)
		assert.Contains(t, h.blocked(h.Check(all), "port_in_use").Message, "haproxy (pid ")
		_, err := h.Try(fmt.Sprintf("timeout 30 socat TCP-LISTEN:%d,reuseaddr -", port))
		assert.ErrorContains(t, err, "Address already in use")
		assert.Empty(t, h.Check(worker).Findings)
		stop()
		if owner != "" {
			stop = h.listen("", owner, port)
			h.ready(all)
			h.connects(fromHost, lab.NodeIPv4, port)
			stop()
		}
	}

	h.serve("", "nginx", "TCP-LISTEN:6443,fork,reuseaddr,bind=127.0.0.1 "+answer, 6443)
	result := h.MustApply(all)
	assert.True(t, result.Ready)
	assert.Contains(t, result.Finding("port_in_use").Message, "only on 127.0.0.1")
}

func TestTheHolderOfAPortIsTheServerAndNotItsChild(t *testing.T) {
	h := newHost(t)
	// socat becomes the shell, and the shell's child inherits the socket.
	h.Sh("ln -s /bin/sh /tmp/relay; echo 'sleep 600; true' >/tmp/script")
	h.serve("", "socat", "UDP-RECV:8472 'EXEC:/tmp/relay /tmp/script,nofork'", 8472)
	h.Sh(lab.Until("ss -Hlunp 'sport = :8472' | grep -q sleep"))
	assert.Contains(t, h.alwaysBlocked(flannel, "port_in_use").Message, "relay (pid ")
}
