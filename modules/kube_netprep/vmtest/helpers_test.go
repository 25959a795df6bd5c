//go:build vm

package vmtest

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
)

var (
	modes     = []string{"nftables", "ipvs", "iptables"}
	dualStack = []cluster.Family{cluster.IPv4, cluster.IPv6}
	// withTools saves the time that apt takes, where apt is not the point.
	withTools = lab.With("tools")
)

// clusterArgs use the plugin with the fewest modules, so that none of its own hides a gap in a mode's.
func clusterArgs(mode string, families []cluster.Family) lab.Args {
	return lab.Args{"kube_proxy_mode": mode, "kube_network_plugin": "bridge", "ipv6_stack": slices.Contains(families, cluster.IPv6)}
}

func lockModules(h *lab.Host) { h.Sh("sysctl kernel.modules_disabled=1") }

func loadedModules(h *lab.Host) []string {
	return slices.Sorted(slices.Values(strings.Fields(h.Sh("cut -d' ' -f1 /proc/modules"))))
}

func assertUnchanged(t *testing.T, r lab.Result) {
	t.Helper()
	assert.False(t, r.Failed, r.Msg)
	assert.False(t, r.Changed, r.Msg)
	assert.Empty(t, r.Actions)
}

var counters = regexp.MustCompile(` \[\d+:\d+\]$`)

// networkState lists, a line each and with the real tools, every rule, table, ipset, IPVS service and link.
func networkState(h *lab.Host) []string {
	lines := strings.Split(h.Sh(`
		for save in iptables-save ip6tables-save; do
			$save >/run/saved
			awk -v save=$save '/^\*/ { table = $0 } /^[-:]/ { print save, table, $0 }' /run/saved
		done
		nft list tables
		ipset save
		ipvsadm --save --numeric
		ls /sys/class/net`), "\n")
	for i, line := range lines {
		lines[i] = counters.ReplaceAllString(line, "")
	}
	return lines
}

// partition parts the lines that match the pattern from the others.
func partition(lines []string, pattern string) (matching, others []string) {
	expression := regexp.MustCompile(pattern)
	for _, line := range lines {
		if expression.MatchString(line) {
			matching = append(matching, line)
		} else {
			others = append(others, line)
		}
	}
	return matching, others
}
