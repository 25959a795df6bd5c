package lab

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// WireIPv4 are the addresses of the two ends of a Wire.
var WireIPv4 = [2]string{"192.0.2.11", "192.0.2.12"}

// Wire is a cable between two VMs. This process carries its frames, so that a test can lose some.
type Wire struct {
	lose atomic.Pointer[func(frame []byte) bool]
}

// NewWire plugs a second NIC, eth1, into each of two VMs. A test that holds two VMs takes both turns to run,
// so it must not run beside another such test.
func NewWire(t testing.TB, a, b *Host) *Wire {
	t.Helper()
	w, ends := &Wire{}, [2]*Host{a, b}
	listen := func() net.PacketConn {
		socket, err := net.ListenPacket("udp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { _ = socket.Close() })
		return socket
	}
	// Each VM sends its frames to a socket of ours, and takes them on a port that was free a moment ago.
	var sockets [2]net.PacketConn
	var nics [2]net.Addr
	for i, h := range ends {
		free := listen()
		sockets[i], nics[i] = listen(), free.LocalAddr()
		require.NoError(t, free.Close())
		said, err := h.monitor(
			fmt.Sprintf("netdev_add socket,id=wire,localaddr=%s,udp=%s", nics[i], sockets[i].LocalAddr()),
			fmt.Sprintf("device_add virtio-net-pci,netdev=wire,romfile=,mac=02:00:00:00:00:1%d", i+1))
		require.NoError(t, err)
		require.NotContains(t, said, "Error")
	}
	for i, h := range ends {
		go w.carry(sockets[i], nics[1-i])
		h.Sh(Until("ip link set eth1 up") + "; ip address add " + WireIPv4[i] + "/24 dev eth1")
	}
	return w
}

func (w *Wire) carry(from net.PacketConn, to net.Addr) {
	frame := make([]byte, 1<<16)
	for {
		n, _, err := from.ReadFrom(frame)
		if err != nil {
			return
		}
		if lose := w.lose.Load(); lose == nil || !(*lose)(frame[:n]) {
			_, _ = from.WriteTo(frame[:n], to) // A VM that has ended loses the frame.
		}
	}
}

// Drop loses the Ethernet frames that the function chooses, in both directions, until mend is called.
func (w *Wire) Drop(lose func(frame []byte) bool) (mend func()) {
	w.lose.Store(&lose)
	return func() { w.lose.Store(nil) }
}
