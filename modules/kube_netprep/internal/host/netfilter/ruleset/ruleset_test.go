package ruleset

import (
	"net"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/molecule/lab"
)

func TestNativeRulesAgreeWithIPTables(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	for _, place := range []string{"INPUT", "site", "input"} {
		for _, rule := range []string{
			"ct state established accept", "reject", "log", "fib daddr type local accept", "notrack", "limit rate over 5/second drop",
			"tcp dport { 22, 23 } accept", "tcp dport 22-25 accept", "log group 2", "limit rate 5/second accept", "meta mark set 1",
		} {
			fixture.Sh(t, `nft flush ruleset; iptables -N site; iptables -A INPUT -m conntrack --ctstate INVALID -j REJECT
				nft 'add chain ip filter input { type filter hook input priority 5; }; add rule ip filter `+place+" "+rule+"'")
			found := Snapshot(netfilter.Observe()).Native
			assert.Equal(t, exec.Command("iptables", "-S").Run() != nil, len(found) == 1, "%s in %s: %v", rule, place, found)
		}
	}
}

func TestDigestFollowsTheRulesAlone(t *testing.T) {
	if !lab.InNode(t, lab.With("tools")) {
		return
	}
	const load = `nft flush ruleset; iptables-legacy -F; iptables -A OUTPUT -p udp -m conntrack --ctstate NEW; iptables-legacy -A OUTPUT -p udp --dport 9
		nft 'table inet t { counter seen {}; set s { type inet_service; counter; elements = { 1, 2, 3, 4, 5, 6, 7, 8, 9 }; }
			chain c { type filter hook output priority 0; counter name seen; udp dport @s counter; }; }'`
	fixture.Sh(t, load)
	digest := func() string { return Snapshot(netfilter.Observe()).Digest }
	first := digest()
	require.NotEmpty(t, first)
	conn, err := net.Dial("udp", "127.0.0.1:9")
	require.NoError(t, err)
	_, err = conn.Write([]byte("counted"))
	require.NoError(t, err)

	for _, change := range []string{
		"nft add rule inet t c drop", "nft 'add element inet t s { 10 }'", "nft 'add table inet t { flags dormant; }'", "iptables -P OUTPUT DROP",
		"iptables-legacy -R OUTPUT 1 -p udp --dport 10", "nft 'add chain inet t c { policy drop; }'",
	} {
		same := digest()
		assert.Equal(t, first, same, "before %s", change)
		fixture.Sh(t, change)
		changed := digest()
		assert.NotEqual(t, first, changed, change)
		fixture.Sh(t, load)
	}

	fixture.Sh(t, "ipset create banned hash:ip")
	for _, program := range []string{"iptables", "iptables-legacy"} {
		fixture.Sh(t, load+"\n"+program+" -A INPUT -p tcp -m tcp --dport 1 -m set --match-set banned src -j DROP")
		before := digest()
		fixture.Sh(t, "ipset add banned 192.0.2.66")
		assert.NotContains(t, []string{"", before}, digest(), program)
		fixture.Sh(t, "ipset flush banned")
		assert.Equal(t, before, digest(), program)
	}
}
