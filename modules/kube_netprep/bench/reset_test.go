//go:build bench

package bench_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/molecule/lab"
)

const fewServices, manyServices = 2_500, 10_000

// resetCost fills a host with Services and resets it.
func resetCost(t *testing.T, h *lab.Host, fill string) (elapsed time.Duration, megabytes float64) {
	h.InstallModule()
	h.WriteFile("/run/reset.json", `{"state": "absent", "_ansible_diff": true}`)
	// The host has no other rules, and keeping them would make iptables-nft take minutes.
	netfiltertest.Load(h, strings.ReplaceAll(fill, " --noflush", ""))
	elapsed = program{h, "/usr/bin/time -o /run/peak -f %M " + lab.ModulePath + " /run/reset.json"}.elapsed(t)
	kibibytes, err := strconv.ParseFloat(h.Sh("cat /run/peak"), 64)
	require.NoError(t, err)
	assert.NotRegexp(t, "(?i)kube-|TCP ", h.Sh(netfiltertest.Snapshot+"\nip -o link; cat /proc/net/ip_vs 2>/dev/null || true"))
	return elapsed.Round(time.Millisecond), kibibytes * 1024 / megabyte
}

func assertResetScales(t *testing.T, h *lab.Host, fill func(services int) string) {
	few, _ := resetCost(t, h, fill(fewServices))
	many, megabytes := resetCost(t, h, fill(manyServices))
	t.Logf("a reset takes %v for %d Services and %v for %d", few, fewServices, many, manyServices)
	atMost(t, fmt.Sprintf("memory for %d Services, MB", manyServices), megabytes, 100)
	// A time that grew with the square would give 4.
	atMost(t, "time per Service, many against few", ratio(many/manyServices, few/fewServices), 2)
}

func TestResetOfManyServices(t *testing.T) {
	f := netfiltertest.IPv4
	for _, c := range []struct {
		name string
		fill func(int) string
	}{
		{"iptables", func(services int) string { return f.IPTablesMode("nft", services) }},
		{"legacy iptables", func(services int) string { return f.IPTablesMode("legacy", services) }},
		{"nftables", f.NFTablesMode},
	} {
		t.Run(c.name, func(t *testing.T) { assertResetScales(t, measuredNode(t), c.fill) })
	}
}
