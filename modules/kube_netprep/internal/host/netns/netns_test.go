package netns

import (
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"

	"kube_netprep/molecule/lab"
)

func current(t *testing.T) string {
	name, err := os.Readlink("/proc/thread-self/ns/net")
	assert.NoError(t, err)
	return name
}

func TestNamespace(t *testing.T) {
	if !lab.InNode(t) {
		return
	}
	host := current(t)

	t.Run("work runs inside, and nothing else does", func(t *testing.T) {
		n, err := New()
		require.NoError(t, err)
		defer n.Close()
		seen := map[string]bool{}
		for range 50 {
			require.NoError(t, n.Do(func() error { seen[current(t)] = true; return nil }))
			assert.Equal(t, host, current(t))
		}
		assert.Len(t, seen, 1)
		assert.False(t, seen[host])
		process, err := os.Readlink("/proc/self/ns/net")
		require.NoError(t, err)
		assert.Equal(t, host, process)
	})

	t.Run("work that has left is outside, and its socket stays inside", func(t *testing.T) {
		n, err := New()
		require.NoError(t, err)
		defer n.Close()
		for range 50 {
			require.NoError(t, n.Begin(func(leave func()) error {
				inside, err := net.ListenPacket("udp4", ":7000")
				if err != nil {
					return err
				}
				leave()
				assert.Equal(t, host, current(t))
				outside, err := net.ListenPacket("udp4", ":7000")
				if err != nil {
					return err
				}
				return errors.Join(inside.Close(), outside.Close())
			}))
		}
	})

	t.Run("an error and a panic reach the caller", func(t *testing.T) {
		failure := errors.New("failure")
		assert.Same(t, failure, Run(func() error { return failure }))
		defer func() { assert.Contains(t, recover(), "out of order") }()
		_ = Run(func() error { panic("out of order") })
	})

	t.Run("it takes its interfaces along", func(t *testing.T) {
		n, err := New()
		require.NoError(t, err)
		pair := netlink.NewVeth(netlink.NewLinkAttrs())
		pair.Name, pair.PeerName, pair.PeerNamespace = "outer", "inner", netlink.NsFd(n.FD())
		require.NoError(t, netlink.LinkAdd(pair))
		gone := func() bool { _, err := net.InterfaceByName("outer"); return err != nil }
		assert.False(t, gone())
		n.Close()
		assert.Eventually(t, gone, time.Minute, 10*time.Millisecond)
	})
}
