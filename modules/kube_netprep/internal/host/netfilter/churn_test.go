package netfilter

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
)

func TestChainsAreListedAndRemovedWhileOthersCommit(t *testing.T) {
	if !onNode(t) {
		return
	}
	// Chains that come and go in an earlier table shift ours in the list.
	for _, table := range []string{"earlier", "nat"} {
		sh(t, "nft 'flush ruleset; add table ip "+table+"'; iptables-nft -t nat -A OUTPUT -p udp -j ACCEPT")
		sh(t, netfiltertest.IPv4.IPTablesMode("nft", 1500))
		quiet := names(observed("KUBE-"))
		require.Greater(t, len(quiet), 3000)

		stop := netfiltertest.Churn(t, os.Getpid(), table)
		assert.Empty(t, Observe().Unreadable, table)
		objects := observed("KUBE-")
		assert.Equal(t, len(quiet), len(objects), table)
		assert.Empty(t, Held(objects), table)
		assert.Zero(t, len(Remove(objects)), table)
		stop()

		saved := sh(t, "iptables-nft-save")
		assert.False(t, strings.Contains(saved, "KUBE-"), table)
		assert.True(t, strings.Contains(saved, "-A OUTPUT -p udp -j ACCEPT"), table)
	}
}
