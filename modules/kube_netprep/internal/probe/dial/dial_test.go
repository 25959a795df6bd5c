package dial

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

func TestLossesAreExplained(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	fixture.Sh(t, `nft 'table inet wall { chain in { type filter hook input priority 0; th dport 7001 drop; th dport 7002 reject; }; }'`)
	for _, loopback := range []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.IPv6Loopback()} {
		for _, protocol := range []uint8{TCP, UDP} {
			var tests []Test
			for port := uint16(7000); port <= 7003; port++ {
				to := End{At: netip.AddrPortFrom(loopback, port)}
				tests = append(tests, Test{Protocol: protocol, From: End{At: netip.AddrPortFrom(loopback, 0)}, To: to, Talk: Echo})
				if port != 7003 {
					server, err := to.ServeEcho(protocol)
					require.NoError(t, err)
					defer func() { _ = server.Close() }()
				}
			}
			losses := Run(tests, 100*time.Millisecond, time.Second, lab.Patience)
			assert.Nil(t, losses[0])
			require.NotNil(t, losses[1].Rule)
			assert.Equal(t, []any{node.NoAnswer, "drop"}, []any{losses[1].Symptom, losses[1].Rule.Verdict})
			require.NotNil(t, losses[2].Rule)
			assert.Equal(t, "reject", losses[2].Rule.Verdict)
			assert.Equal(t, &Loss{Symptom: node.Refused}, losses[3], "nothing listens, and no rule is to blame")
		}
	}
}

func TestSymptomOfAnUnroutedTarget(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	for _, kind := range []string{"blackhole", "prohibit", "throw"} {
		fixture.Sh(t, "ip route replace "+kind+" 198.51.100.0/24")
		err := Test{Protocol: TCP, To: End{At: netip.MustParseAddrPort("198.51.100.1:80")}}.TryFor(lab.Patience)
		assert.Equal(t, node.NoRoute, SymptomOf(err), kind)
	}
}
