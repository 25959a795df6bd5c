package lab_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

func TestSwitchLosesOnlyWhatItIsToldTo(t *testing.T) {
	t.Parallel()
	network := lab.NewSwitch(t, lab.With("tools"))
	a, b, outsider := network.Node("a"), network.Node("b"), network.Outsider()
	for _, h := range []*lab.Host{a, b} {
		h.Sh(`socat TCP6-LISTEN:80,fork,reuseaddr,ipv6only=0 'EXEC:wc -c' </dev/null >/dev/null 2>&1 &
			timeout 60 sh -c 'until grep -q ":0050 " /proc/net/tcp6; do sleep 0.05; done'`)
	}
	// A request that must pass gets all the time that it needs.
	send := func(from *lab.Host, to string, bytes, seconds int) string {
		out, _ := from.Try(fmt.Sprintf("head -c %d /dev/zero | timeout %d socat -t 60 - TCP:%s:80", bytes, seconds, to))
		return out
	}
	assert.Equal(t, "50000", send(a, b.IPv4(), 50000, 60))
	assert.Equal(t, "1", send(outsider, "["+b.IPv6()+"]", 1, 60))

	mend := network.DropTo(b, "tcp dport 80")
	assert.Empty(t, send(a, b.IPv4(), 1, 1))
	assert.Equal(t, "1", send(b, a.IPv4(), 1, 60))
	mend()

	network.DropFrom(a, lab.LongerThan(1400))
	assert.Empty(t, send(a, b.IPv4(), 50000, 1))
	assert.Equal(t, "1000", send(a, b.IPv4(), 1000, 60))
}
