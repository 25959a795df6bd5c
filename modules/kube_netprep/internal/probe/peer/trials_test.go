package peer

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/probe/dial"
	"kube_netprep/molecule/lab"
)

func TestOnlyATrialThatFailedDuringAStallIsMadeAgain(t *testing.T) {
	if !lab.InNode(t) {
		return
	}
	for _, stall := range []time.Duration{0, 2 * time.Second} {
		e := &examiner{}
		newResponder(launch{Visit: Visit{Secret: "secret", Timeout: 4}}, e)
		talks := 0
		// The first two talks are those of one trial: from an ordinary port, and from the marked one.
		w := from(anchor{}, dial.UDP, netip.MustParseAddrPort("127.0.0.1:7000"), "a peer", func(net.Conn) error {
			if talks++; talks > 2 {
				return nil
			}
			e.stalls.total += stall
			return dial.ErrMute
		})
		_, passed := e.try(row{live.Trial{Kind: live.PodsUDP}, []way{w}, directPort})
		assert.Equal(t, stall > 0, passed)
		require.Len(t, e.seen.Trials, 1)
		assert.Equal(t, passed, len(e.seen.Trials[0].Attempts) == 0)
	}
}
