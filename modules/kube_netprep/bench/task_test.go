//go:build bench

package bench_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestCostOfTheTaskAndTheRole(t *testing.T) {
	c, inventory := newController(t), lab.Inventory(t, measuredNode(t))
	task := object{ourName: typical}
	once := c.write(t, play("once", task))
	require.Equal(t, 1, c.run(t, inventory, once).changedHosts())

	// At this verbosity Ansible logs every ssh, sftp and scp that it starts.
	operations := countLines(c.run(t, inventory, once, "-vvv").output, "SSH: EXEC ")
	t.Logf("connection operations of the task: %d", operations)
	assert.Equal(t, 1, operations)

	c.against(t, inventory, 81, "the task against raw", task, roundTrip, 1.5)
	role := object{"ansible.builtin.include_role": object{"name": ourName}, "vars": typical}
	c.against(t, inventory, 41, "the role against ping", role, object{"ansible.builtin.ping": nil}, 0.6)
}

// against holds the median of the rounds' ratios to a limit. A round runs both tasks back to back, so that a slow
// moment of the machine weighs on both.
func (c controller) against(t *testing.T, inventory string, rounds int, what string, ours, theirs object, limit float64) {
	const repeats = 4
	repeated := func(name string, task object) object { return play(name, slices.Repeat([]object{task}, repeats)...) }
	timed := c.run(t, inventory, c.write(t, slices.Repeat([]object{repeated("ours", ours), repeated("theirs", theirs)}, rounds)...))
	require.Zero(t, timed.changedHosts(), timed.output)
	require.Len(t, timed.plays["theirs"], rounds)

	ratios := make([]float64, rounds)
	for i := range ratios {
		ratios[i] = ratio(timed.plays["ours"][i], timed.plays["theirs"][i])
	}
	slices.Sort(ratios)
	// The true median lies within this many places of the measured one in 19 of 20 runs.
	median, places := rounds/2, int(math.Ceil(math.Sqrt(float64(rounds))))
	each := func(name string) time.Duration { return (middle(timed.plays[name]) / repeats).Round(time.Millisecond) }
	t.Logf("%s: %v and %v; the ratio is from %.2f to %.2f", what, each("ours"), each("theirs"), ratios[median-places], ratios[median+places])
	atMost(t, what, ratios[median], limit)
}
