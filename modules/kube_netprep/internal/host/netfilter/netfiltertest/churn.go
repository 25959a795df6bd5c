package netfiltertest

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// Churn adds and deletes a chain in an IPv4 table hundreds of times a second, as a busy network plugin would, until stop
// is called. It works in the network namespace of a process on a test node.
func Churn(t testing.TB, pid int, table string) (stop func()) {
	t.Helper()
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	require.NoError(t, err)
	conn, err := nftables.New(nftables.WithNetNSFd(int(network.Fd())), nftables.AsLasting())
	require.NoError(t, err)
	chain := &nftables.Chain{Name: "churn", Table: conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: table})}
	require.NoError(t, conn.Flush())

	var stopped atomic.Bool
	ended := make(chan error, 1)
	go func() {
		var err error
		for round := 0; err == nil && !stopped.Load(); round++ {
			if round%2 == 0 {
				conn.AddChain(chain)
			} else {
				conn.DelChain(chain)
			}
			err = conn.Flush()
			time.Sleep(200 * time.Microsecond)
		}
		ended <- err
	}()
	stop = sync.OnceFunc(func() {
		stopped.Store(true)
		assert.NoError(t, lab.Receive(t, ended))
		assert.NoError(t, conn.CloseLasting())
		assert.NoError(t, network.Close())
	})
	t.Cleanup(stop)
	return stop
}
