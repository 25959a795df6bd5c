//go:build bench

package bench_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// scatteredNodes have no neighbours, so that none can be merged.
func scatteredNodes(count int) []string {
	nodes := make([]string, count)
	for i := range nodes {
		nodes[i] = fmt.Sprintf("172.16.%d.%d", i/100, 2*(i%100)+1)
	}
	return nodes
}

func TestManagedFirewall(t *testing.T) {
	for name, start := range map[string]func(*lab.Host){
		"firewalld": (*lab.Host).StartFirewalld,
		"ufw":       func(h *lab.Host) { h.Sh("systemctl disable firewalld; ufw --force enable") },
	} {
		t.Run(name, func(t *testing.T) {
			h := lab.Node(t, lab.With("firewalld", "tools", "ufw"))
			start(h)
			h.WriteFile("/etc/systemd/network/20-wired.network", "[Match]\nType=ether\n")
			h.Sh("systemctl enable systemd-networkd")
			args := func(nodes int) lab.Args {
				return typical.With(lab.Args{"manage_firewall": true, "manage_network_manager": true, "cluster_nodes": append(scatteredNodes(nodes-1), lab.NodeIPv4)})
			}
			firstRun := func(nodes int) time.Duration {
				text, err := json.Marshal(args(nodes))
				require.NoError(t, err)
				h.WriteFile("/run/first.json", string(text))
				var times []time.Duration
				for range 3 {
					h.MustApply(lab.Args{"state": "absent"})
					times = append(times, program{h, lab.ModulePath + " /run/first.json"}.elapsed(t))
					require.False(t, h.MustApply(args(nodes)).Changed)
				}
				return middle(times)
			}
			few, many := firstRun(3), firstRun(300)
			t.Logf("a first run takes %v for 3 nodes and %v for 300", few, many)
			if name == "firewalld" {
				atMost(t, "a first run for 300 nodes against one for 3", ratio(many, few), 3)
			}

			run := converged(t, h, args(300))
			atMost(t, "child processes of a run with nothing to change", float64(childProcesses(t, run)), 0)
			elapsed, _ := inTurns(t, 11, run, program{h, "true"})
			t.Logf("a run with nothing to change takes %v for 300 nodes", elapsed)
		})
	}
}
