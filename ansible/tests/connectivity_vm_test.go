//go:build vm && full

package tests_test

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const tcp, udp, ipip, esp = 6, 17, 4, 50

// carried returns what an IPv4 packet of the protocol carries, or nil.
func carried(packet []byte, protocol byte) []byte {
	if len(packet) < 20 || packet[0] != 0x45 || packet[9] != protocol {
		return nil
	}
	return packet[20:]
}

func behindEthernet(frame []byte) []byte { return frame[min(14, len(frame)):] }

// toUDPPort returns what follows the UDP header, or nil.
func toUDPPort(frame []byte, port uint16) []byte {
	if datagram := carried(behindEthernet(frame), udp); len(datagram) > 16 && binary.BigEndian.Uint16(datagram[2:]) == port {
		return datagram[8:]
	}
	return nil
}

func TestVMTunnelsPassAndFailBetweenTwoKernels(t *testing.T) {
	a, b := lab.VM(t, lab.Named("a"), lab.With("tools")), lab.VM(t, lab.Named("b"), lab.With("tools"))
	wire := lab.NewWire(t, a, b)
	c := installed(t, stable, a, b).grouped(fmt.Sprintf(
		"[kube_control_plane]\na ip=%s\n[kube_node]\nb ip=%s\n[all:vars]\nkube_netprep_connectivity_timeout=8", lab.WireIPv4[0], lab.WireIPv4[1]))

	options := func(plugin, tunnels string) []string {
		return []string{"-e", fmt.Sprintf(`{"kube_netprep_options": {"kube_network_plugin": %q, "network_tunnels": %q}}`, plugin, tunnels)}
	}

	before := a.Fingerprint()
	unprepared := c.testNetwork(options("cilium", "geneve")...)
	assert.Contains(t, unprepared.only("not_tested", "a", "b").Message, "the module geneve is not loaded")
	require.Equal(t, before, a.Fingerprint(), "no module is loaded, and no file is left")

	// Preparing a VM caches the binary, which spares each run a slow upload.
	c.adHoc("kube_netprep.node.kube_netprep", "kube_proxy_mode=nftables additional_modules=geneve,ipip verify=never").Succeeded()

	for _, tunnel := range []struct {
		kind, encryption, plugin, flows string
		podMTU                          int
		// inner returns the packet inside a frame of the tunnel, and encrypted picks the frames of the encryption.
		inner     func(frame []byte) []byte
		encrypted func(frame []byte) bool
	}{
		{"geneve", "ipsec", "cilium", "IP protocol 50 (the ipsec tunnel) and 6081/udp (the geneve tunnel)", 1450,
			func(frame []byte) []byte {
				if geneve := toUDPPort(frame, 6081); geneve != nil {
					return behindEthernet(geneve[8:])
				}
				return nil
			}, func(frame []byte) bool { return carried(behindEthernet(frame), esp) != nil }},
		{"ipip", "wireguard", "calico", "IP protocol 4 (the ipip tunnel) and 51820/udp (the wireguard tunnel)", 1480,
			func(frame []byte) []byte { return carried(behindEthernet(frame), ipip) },
			func(frame []byte) bool { return toUDPPort(frame, 51820) != nil }},
	} {
		t.Run(tunnel.kind, func(t *testing.T) {
			test := func(tunnels string) networkReport { return c.in(t).testNetwork(options(tunnel.plugin, tunnels)...) }
			both := tunnel.kind + "," + tunnel.encryption
			state, before := networkState(a), a.Fingerprint()
			report := test(tunnel.kind)
			assert.Empty(t, report.Findings)
			assert.Equal(t, []int{2, tunnel.podMTU}, []int{report.Pairs, report.PodMTU})
			assert.Equal(t, before, a.Fingerprint())
			assert.Equal(t, state, networkState(a))

			defer wire.Drop(func(frame []byte) bool { return tunnel.inner(frame) != nil || tunnel.encrypted(frame) })()
			assert.Contains(t, test(both).only("flow_blocked", "a", "b").Message, tunnel.flows+". The packets are lost in the network")

			wire.Drop(func(frame []byte) bool { return carried(tunnel.inner(frame), tcp) != nil })
			assert.Regexp(t, "TCP does not pass inside the "+tunnel.kind+" tunnel.*driver virtio_net", test(both).only("tunnel_broken", "a", "b").Message)
		})
	}
}
