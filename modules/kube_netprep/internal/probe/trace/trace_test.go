package trace

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/molecule/lab"
)

const port = 7000

var sh = fixture.Sh

// send ignores the error with which a drop on the way out is reported.
func send(t *testing.T, to netip.Addr, port uint16) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(to, port)))
	require.NoError(t, err)
	_, _ = conn.Write([]byte("x"))
	require.NoError(t, conn.Close())
}

func TestTrace(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	ipv4, ipv6 := netip.MustParseAddr("127.0.0.1"), netip.IPv6Loopback()

	for _, c := range []struct {
		name, rules string
		to          netip.Addr
		// listed is in what the rule's own ListCommand prints.
		named, listed string
		hook          rules.Hook
	}{
		{"an iptables policy", "iptables -P INPUT DROP", ipv4,
			"the drop policy of chain INPUT of iptables table filter", "-P INPUT DROP", rules.Input},
		{"an iptables rule below a jump", `ip6tables -N site; ip6tables -A INPUT -j site; ip6tables -A site -p tcp -j DROP
			ip6tables -A site -p udp -m comment --comment "no udp" -j REJECT`, ipv6,
			`rule 2 (reject, comment "no udp") in chain site of ip6tables table filter`, `"no udp" -j REJECT`, rules.Input},
		{"another iptables table", "iptables -t raw -A OUTPUT -j DROP", ipv4,
			"rule 1 (drop) in chain OUTPUT of iptables table raw", "-A OUTPUT -j DROP", rules.Output},
		{"an nft rule", `nft 'table inet wall { chain in { type filter hook input priority 10; udp dport 7000 reject comment "mine"; }; }'`, ipv6,
			`the rule with handle 2 (reject, comment "mine") in chain in of nft table inet wall`, `"mine" # handle 2`, rules.Input},
		{"a table that only has iptables' name", `nft 'table ip filter { chain input { type filter hook input priority 0; policy drop; }; }'`, ipv4,
			"the drop policy of chain input of nft table ip filter", "policy drop", rules.Input},
		{"a policy after a return", `nft 'table ip t { chain sub { return; }; chain pre { type filter hook prerouting priority 0; policy drop; goto sub; }; }'`, ipv4,
			"the drop policy of chain pre of nft table ip t", "policy drop", rules.Prerouting},
		{"a verdict map", `nft 'table ip t { chain in { type filter hook input priority 0; udp dport vmap { 7000 : drop }; }; }'`, ipv4,
			"the rule with handle 3 (drop) in chain in of nft table ip t", "drop } # handle 3", rules.Input},
	} {
		t.Run(c.name, func(t *testing.T) {
			match := Match{Protocol: unix.IPPROTO_UDP, Source: c.to, Destination: c.to, DestinationPort: port}
			tracer := Start(match)
			defer tracer.Close()
			require.NoError(t, tracer.Blind)
			sh(t, "nft flush ruleset")
			send(t, c.to, port)
			assert.Empty(t, tracer.Drops())

			sh(t, c.rules)
			send(t, c.to, port+1)
			send(t, c.to, port)
			require.Eventually(t, func() bool { return len(tracer.Drops()) > 0 }, time.Minute, time.Millisecond)
			assert.Len(t, tracer.Drops(), 1)
			rule, taken := tracer.Taker(match)
			require.True(t, taken)
			assert.Equal(t, c.named, rule.String())
			assert.Equal(t, c.hook, rule.Base.Hook)
			assert.Contains(t, sh(t, rule.ListCommand()), c.listed)
			assert.Empty(t, tracer.Suspects(c.to.Is6(), c.hook))

			tracer.Blind = assert.AnError
			assert.Equal(t, []rules.ChainName{rule.Base}, tracer.Suspects(c.to.Is6(), c.hook))
			assert.Empty(t, tracer.Suspects(c.to.Is6(), rules.Forward))
		})
	}

	t.Run("the table goes with the tracer", func(t *testing.T) {
		sh(t, "nft flush ruleset")
		tracer := Start(Match{})
		assert.Contains(t, sh(t, "nft list ruleset"), "flags owner")
		tracer.Close()
		assert.Empty(t, sh(t, "nft list ruleset"))
	})

	t.Run("legacy iptables has suspects", func(t *testing.T) {
		tracer := Start(Match{Protocol: unix.IPPROTO_UDP})
		defer tracer.Close()
		sh(t, "iptables-legacy -N site; iptables-legacy -A INPUT -j site; iptables-legacy -A OUTPUT -j ACCEPT")
		assert.Empty(t, tracer.Suspects(false, rules.Input, rules.Output))
		sh(t, "iptables-legacy -A site -j REJECT")
		send(t, ipv4, port)
		assert.Empty(t, tracer.Drops())
		suspects := tracer.Suspects(false, rules.Input, rules.Output)
		require.Len(t, suspects, 1)
		assert.Equal(t, "chain INPUT of iptables-legacy table filter", suspects[0].String())
		assert.Contains(t, sh(t, suspects[0].ListCommand()), "-j site")
		assert.Empty(t, tracer.Suspects(true, rules.Input))
	})
}

func TestAwaitWakesForAnEventAndForTheEnd(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	sh(t, "iptables -P INPUT DROP")
	tracer := Start(Match{Protocol: unix.IPPROTO_UDP, DestinationPort: port})
	woken := make(chan bool, 1)
	await := func() {
		go func() { woken <- tracer.Await() }()
		require.Never(t, func() bool { return len(woken) > 0 }, 200*time.Millisecond, 10*time.Millisecond)
	}
	await()
	send(t, netip.MustParseAddr("127.0.0.1"), port)
	assert.True(t, <-woken)
	assert.Len(t, tracer.Drops(), 1)
	await()
	tracer.Close()
	assert.False(t, <-woken)
}
