package sysctl

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

const (
	reservedPorts = "net.ipv4.ip_local_reserved_ports"
	receiveBuffer = "net.ipv4.tcp_rmem"
)

func sh(t *testing.T, script string) {
	t.Helper()
	output, err := exec.Command("sh", "-ec", script).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func valueOf(name string) string { return Observe([]string{name})[name].Value }

func TestLiveKeys(t *testing.T) {
	if !lab.InNode(t) {
		return
	}
	sh(t, "ip link add eth0.100 type veth peer name peer")
	const dotted = "net.ipv4.conf.eth0/100.arp_ignore"
	require.Nil(t, Write(dotted, "0x2"))
	require.Nil(t, Write(receiveBuffer, "4096   8192 16384"))
	require.Nil(t, Write("net.ipv4.route.flush", "1"))

	live := Observe([]string{dotted, receiveBuffer, "net.ipv4.route.flush", "kernel.ostype", "net.ipv4", "net.ipv4.none", "net/../../version"})
	assert.Equal(t, map[string]node.LiveSysctl{
		dotted:                 {Value: "2", Writable: true},
		receiveBuffer:          {Value: "4096 8192 16384", Writable: true},
		"net.ipv4.route.flush": {Unreadable: true, Writable: true},
		"kernel.ostype":        {Value: "Linux"},
	}, live)

	t.Run("a list is merged and can be cleared", func(t *testing.T) {
		require.Nil(t, Write(reservedPorts, "81,80"))
		assert.Equal(t, "80-81", valueOf(reservedPorts))
		require.Nil(t, Write(reservedPorts, ""))
		assert.Empty(t, valueOf(reservedPorts))
	})
	t.Run("a value that is not taken whole changes nothing", func(t *testing.T) {
		for _, value := range []string{"5000", "5000 x 20000", "5000 9000 20000 1", "+5000 9000 20000", "yes", ""} {
			failure := Write(receiveBuffer, value)
			require.NotNil(t, failure, value)
			assert.False(t, failure.Denied, value)
			assert.Equal(t, "4096 8192 16384", valueOf(receiveBuffer), value)
		}
	})
	t.Run("a missing key is not a denial", func(t *testing.T) {
		assert.Equal(t, &node.Failure{Reason: "the key no longer exists", Vanished: true}, Write("net.ipv4.none", "1"))
	})
	t.Run("a read-only mount is a denial", func(t *testing.T) {
		sh(t, "mount -o remount,bind,ro /proc/sys/net")
		assert.False(t, Observe([]string{dotted})[dotted].Writable)
		assert.Equal(t, &node.Failure{Reason: "the kernel answered: read-only file system", Denied: true}, Write(dotted, "1"))
	})
}
