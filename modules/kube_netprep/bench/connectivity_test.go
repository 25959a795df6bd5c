//go:build bench

package bench_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const connectivity = "kube_netprep.node.connectivity"

// preparedNetwork returns prepared nodes on one switch, of which three are the control plane, and the flags that name them.
func preparedNetwork(t *testing.T, c controller, size int) (network *lab.Switch, nodes []*lab.Host, inventory string, flags []string) {
	network = lab.NewSwitch(t, lab.With("tools"))
	var neighbours strings.Builder
	for i := range size {
		h := network.Node(fmt.Sprint("node", i+1))
		nodes = append(nodes, h)
		fmt.Fprintf(&neighbours, "neighbour replace %s lladdr %s dev eth0\n", h.IPv4(), h.Sh("cat /sys/class/net/eth0/address"))
	}
	// All nodes share this kernel's one ARP table, which has room for 1,024 learned entries.
	for _, h := range nodes {
		h.Sh("ip -batch - <<END\n" + neighbours.String() + "END")
	}
	groups := filepath.Join(t.TempDir(), "groups")
	require.NoError(t, os.WriteFile(groups, fmt.Appendf(nil,
		"[kube_control_plane]\nnode[1:3]\n[etcd]\nnode[1:3]\n[kube_node]\nnode[1:%d]\n[all:vars]\nkube_network_plugin=flannel\nkube_proxy_mode=nftables\n", size), 0o644))
	inventory, flags = lab.Inventory(t, nodes...), []string{"--forks=5", "--inventory=" + groups, "--extra-vars=kube_netprep_connectivity_fail=false"}
	c.run(t, inventory, "kube_netprep.node.prepare", flags...)
	return network, nodes, inventory, flags
}

func TestConnectivityOperations(t *testing.T) {
	c := newController(t)
	_, nodes, inventory, flags := preparedNetwork(t, c, 3)
	output := c.run(t, inventory, connectivity, append(flags, "-vvv")...).output
	operations := len(regexp.MustCompile(`(?m)^<node\d+> SSH: EXEC `).FindAllString(output, -1))
	require.NotZero(t, operations)
	atMost(t, "connectivity, connection operations for each host", float64(operations)/float64(len(nodes)), 3)
}

func TestConnectivityOfHundredNodes(t *testing.T) {
	c := newController(t)
	network, nodes, inventory, flags := preparedNetwork(t, c, 100)

	// The control plane has the most callers, and the node that is cut off has the most probes that wait at once.
	server, lost := watchResponder(t, nodes[0]), nodes[99]
	// One run can take a tenth more or less than the next.
	var audits, tests []time.Duration
	for range 3 {
		audits = append(audits, c.run(t, inventory, "kube_netprep.node.audit", flags...).wall)
		healthy := c.run(t, inventory, connectivity, flags...)
		assert.Contains(t, healthy.output, "The network between the nodes works: 9900 pairs tested.")
		tests = append(tests, healthy.wall)
	}
	audit, test := middle(audits), middle(tests)
	atMost(t, "connectivity, MB of a responder", server(), 30)

	network.DropFrom(lost, lab.Everything)
	network.DropTo(lost, lab.Everything)
	waiting := watchResponder(t, lost)
	broken := c.run(t, inventory, connectivity, flags...)
	assert.Contains(t, broken.output, "is not ready: 1 error, 9900 pairs tested.\n\nerror peer_unreachable: node100\n")
	atMost(t, "connectivity, MB of a responder that is cut off", waiting(), 30)

	t.Logf("the audit takes %v and the connectivity test %v", audit.Round(time.Second/10), test.Round(time.Second/10))
	atMost(t, "connectivity, time against the audit", ratio(test, audit), 4)
	atMost(t, "connectivity, more seconds when one node drops everything", (broken.wall - test).Seconds(), 10)
}

// watchResponder returns a function that gives the most resident memory of the node's next responder, once that has ended.
func watchResponder(t *testing.T, h *lab.Host) (peakMegabytes func() float64) {
	var peak strings.Builder
	watcher := h.Command("timeout", "1800", "sh", "-c", `
		until found=$(grep -l 'connectivity-respon[d]er' /proc/[0-9]*/cmdline 2>/dev/null); [ -n "$found" ]; do sleep 1; done
		while line=$(grep VmHWM "${found%cmdline}status" 2>/dev/null); do last=$line; sleep 0.2; done
		set -- $last; printf %s "$2"`)
	watcher.Stdout = &peak
	require.NoError(t, watcher.Start())
	return func() float64 {
		require.NoError(t, watcher.Wait())
		kibibytes, err := strconv.ParseFloat(peak.String(), 64)
		require.NoError(t, err)
		return kibibytes * 1024 / megabyte
	}
}
