//go:build bench

package bench_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestCostOfTheTaskAndTheRole(t *testing.T) {
	const rounds, repeats = 15, 4
	c, inventory := newController(t), lab.Inventory(t, measuredNode(t))
	task := object{ourName: typical}
	once := c.write(t, play("once", task))
	require.Equal(t, 1, c.run(t, inventory, once).changedHosts())

	// At this verbosity Ansible logs every ssh, sftp and scp that it starts.
	operations := countLines(c.run(t, inventory, once, "-vvv").output, "SSH: EXEC ")
	t.Logf("connection operations of the task: %d", operations)
	assert.Equal(t, 1, operations)

	repeated := func(name string, task object) object { return play(name, slices.Repeat([]object{task}, repeats)...) }
	timed := c.run(t, inventory, c.write(t, slices.Repeat([]object{
		repeated("raw", roundTrip),
		repeated("task", task),
		repeated("ping", object{"ansible.builtin.ping": nil}),
		repeated("role", object{"ansible.builtin.include_role": object{"name": ourName}, "vars": typical}),
	}, rounds)...))
	require.Zero(t, timed.changedHosts(), timed.output)

	each := func(name string) time.Duration {
		require.Len(t, timed.plays[name], rounds)
		return (middle(timed.plays[name]) / repeats).Round(time.Millisecond)
	}
	t.Logf("raw takes %v, the task %v, ping %v, the role %v", each("raw"), each("task"), each("ping"), each("role"))
	atMost(t, "the task against raw", ratio(each("task"), each("raw")), 1.5)
	atMost(t, "the role against ping", ratio(each("role"), each("ping")), 0.6)
}
