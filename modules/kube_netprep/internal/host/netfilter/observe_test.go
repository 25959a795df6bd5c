package netfilter

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

// onNode is true inside a fresh node that has the real tools. It has no uplink, whose packets would move the counters.
func onNode(t *testing.T) bool { return lab.InNode(t, lab.NoUplink(), lab.With("tools")) }

func sh(t *testing.T, script string) string {
	t.Helper()
	require.True(t, lab.Inside())
	command := exec.Command("sh", "-e")
	command.Stdin = strings.NewReader(script)
	out, err := command.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return strings.TrimSpace(string(out))
}

func names(objects []node.Object) []string {
	var all []string
	for _, o := range objects {
		all = append(all, o.String())
	}
	return all
}

func TestObserveListsWhatTheToolsList(t *testing.T) {
	if !onNode(t) {
		return
	}
	assert.Equal(t, node.Netfilter{}, Observe())
	assert.Empty(t, sh(t, "cat /proc/net/ip_tables_names /proc/net/ip6_tables_names"), "looking made legacy tables")

	sh(t, netfiltertest.IPv4.Foreign("nft")+netfiltertest.IPv6.Foreign("legacy"))
	for _, f := range netfiltertest.Families {
		sh(t, f.IPTablesMode("nft", 3)+f.IPVSModeRules("legacy", 3)+f.NFTablesMode(3))
	}
	listed := sh(t, `nft list tables | cut -d' ' -f2-
		ipset list -n
		nft list chains | awk '$1 == "table" {table = $2 " " $3} $1 == "chain" && table !~ /kube-proxy|firewall/ {print table, $2}'
		for f in ip ip6; do
			${f}tables-legacy-save | awk -v f=$f '/^\*/ {table = substr($1, 2)} /^:/ {print f, table, substr($1, 2), "(legacy)"}'
		done`)
	seen := Observe()
	assert.Empty(t, seen.Unreadable)
	assert.ElementsMatch(t, strings.Split(listed, "\n"), names(seen.Objects))
}

func TestOnlyRulesOfIPTablesCount(t *testing.T) {
	if !onNode(t) {
		return
	}
	for _, step := range []struct {
		script      string
		nft, legacy bool
	}{
		{netfiltertest.IPv4.NFTablesMode(1) + "nft 'add table inet filter; add chain inet filter a; add rule inet filter a accept'", false, false},
		{"iptables-nft -N EMPTY; iptables-nft -P INPUT ACCEPT; iptables-legacy -N EMPTY", false, false},
		{"ip6tables-nft -t raw -A OUTPUT -j ACCEPT", true, false},
		{"ip6tables-nft -t raw -F; iptables-legacy -A EMPTY -j RETURN", false, true},
	} {
		sh(t, step.script)
		seen := Observe()
		assert.Equal(t, [2]bool{step.nft, step.legacy}, [2]bool{seen.NFTRules, seen.LegacyRules}, step.script)
	}
}

func TestOnlyALiveForwardChainDrops(t *testing.T) {
	if !onNode(t) {
		return
	}
	sh(t, netfiltertest.Feed("nft -f -", `table inet wall {
	chain in { type filter hook input priority 0; policy drop; }
	chain open { type filter hook forward priority 0; }
	chain closed { type filter hook forward priority 1; policy drop; }
}
table ip asleep {
	flags dormant
	chain closed { type filter hook forward priority 0; policy drop; }
}
`))
	dropping := lists.Where(Observe().BaseChains, func(c rules.ChainName) bool { return c.Hook == rules.Forward && c.DropPolicy })
	assert.Equal(t, []rules.ChainName{{Family: "inet", Table: "wall", Name: "closed", Program: "nft", Hook: rules.Forward, Priority: 1, DropPolicy: true}}, dropping)
}
