//go:build bench

package bench_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// sprayed is what kubespray deploys unless told otherwise.
var sprayed = typical.With(lab.Args{"kube_proxy_mode": "ipvs", "enable_nodelocaldns": true})

// stockPlay runs testdata/baseline.yml on the packages, modules and sysctls that the module finds a host to need.
func stockPlay(t *testing.T, needs lab.Result) object {
	var packages, modules []string
	for _, need := range needs.Packages {
		packages = append(packages, need.Name)
	}
	for _, need := range needs.Modules {
		if need.State == "loaded" || need.State == "loadable" {
			modules = append(modules, need.Name)
		}
	}
	sysctls := map[string]string{}
	for _, need := range needs.Sysctls {
		sysctls[need.Name] = need.Value
	}
	t.Logf("the work is %d packages, %d modules and %d sysctls", len(packages), len(modules), len(sysctls))
	playbook, err := filepath.Abs("testdata/baseline.yml")
	require.NoError(t, err)
	return object{
		"ansible.builtin.import_playbook": playbook,
		"vars":                            object{"baseline_packages": packages, "baseline_modules": modules, "baseline_sysctls": sysctls},
	}
}

func TestAgainstStockModules(t *testing.T) {
	const stockName = "Prepare with stock modules"
	c := newController(t)
	connect, ours := play("connect", roundTrip), play("ours", ourRole(sprayed))
	start := func(t *testing.T) (*lab.Host, string) {
		h := lab.VM(t, lab.With("python", "tools"))
		return h, lab.Inventory(t, h)
	}

	var oursFresh time.Duration
	require.True(t, t.Run("ours", func(t *testing.T) {
		_, inventory := start(t)
		fresh := c.run(t, inventory, c.write(t, connect, ours))
		require.Equal(t, 1, fresh.changedHosts())
		oursFresh = middle(fresh.plays["ours"])
	}))

	h, inventory := start(t)
	stock := stockPlay(t, h.Check(sprayed))
	stockFresh := middle(c.run(t, inventory, c.write(t, connect, stock)).plays[stockName])
	t.Logf("on a fresh node stock modules take %v, the role %v", stockFresh, oursFresh)
	atLeast(t, "times faster on a fresh node", ratio(stockFresh, oursFresh), 5)

	for _, action := range h.Check(sprayed).Actions {
		assert.Equal(t, "file", action.Kind, "the baseline left %s undone", action.Name)
	}
	c.run(t, inventory, c.write(t, ours))
	again := c.run(t, inventory, c.write(t, connect, ours, ours, ours, stock, ours, ours))
	require.Zero(t, again.changedHosts(), again.output)
	stockAgain, oursAgain := middle(again.plays[stockName]), middle(again.plays["ours"])
	t.Logf("on a converged node stock modules take %v, the role %v", stockAgain, oursAgain)
	atLeast(t, "times faster on a converged node", ratio(stockAgain, oursAgain), 50)

	requireNearPythonsStart(t, converged(t, h, sprayed), 15)
}
