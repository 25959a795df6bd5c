//go:build bench

package bench_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// perHost is what one host of a fleet costs the controller.
type perHost struct{ seconds, cpuSeconds, megabytes float64 }

// runFleet prepares fresh nodes under auto and then audits them. It returns the costs by playbook.
func runFleet(t *testing.T, c controller, size int) map[string]perHost {
	costs := map[string]perHost{}
	require.True(t, t.Run(fmt.Sprint(size), func(t *testing.T) {
		nodes := make([]*lab.Host, size)
		for i := range nodes {
			nodes[i] = lab.Node(t, lab.With("tools"), lab.Named(fmt.Sprint("node", i)))
		}
		inventory := lab.Inventory(t, nodes...)
		measure := func(playbook string, changed int) {
			run := c.run(t, inventory, "kube_netprep.node."+playbook)
			require.Equal(t, size, countLines(run.output, "unreachable=0    failed=0"))
			require.Equal(t, changed, run.changedHosts())
			t.Logf("%s takes %v, %v of CPU and %.0f MB", playbook,
				run.wall.Round(time.Second/10), run.cpu.Round(time.Second/10), run.peakMegabytes)
			n := float64(size)
			costs[playbook] = perHost{run.wall.Seconds() / n, run.cpu.Seconds() / n, run.peakMegabytes / n}
		}
		measure("prepare", size)
		measure("audit", 0)
	}))
	return costs
}

func TestHundredNodes(t *testing.T) {
	c := newController(t)
	before, hundred, after := runFleet(t, c, 10), runFleet(t, c, 100), runFleet(t, c, 10)
	for _, playbook := range []string{"prepare", "audit"} {
		a, large, b := before[playbook], hundred[playbook], after[playbook]
		atMost(t, playbook+", time per host at 100 against 10", large.seconds/mean(a.seconds, b.seconds), 1.3)
		atMost(t, playbook+", CPU time per host at 100 against 10", large.cpuSeconds/mean(a.cpuSeconds, b.cpuSeconds), 1.3)
		atMost(t, playbook+", memory per host at 100 against 10", large.megabytes/mean(a.megabytes, b.megabytes), 1.3)
	}
}

func mean(a, b float64) float64 { return (a + b) / 2 }
