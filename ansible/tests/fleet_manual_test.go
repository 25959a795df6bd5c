package tests_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"kube_netprep/molecule/lab"
)

// It follows the pages on fleets, the audit and AWX, with their own inventory and playbooks.
func TestTheManualsFleetGivesTheManualsReport(t *testing.T) {
	t.Parallel()
	hosts := lab.NewSwitch(t, lab.With("tools")).Nodes("node1", "node2", "node3")
	c := installed(t, stable, hosts...).grouped(examples(t, "docs/fleets.md", "ini")[0])

	c.playbook(c.write(filepath.Join(c.home, "site.yml"), firstExample(t, "docs/fleets.md")), "--limit", "node1,node2").Succeeded()
	assert.Contains(t, sh(t, "cat", filepath.Join(c.home, "out/kube-proxy.yml")), "mode: nftables")
	hosts[1].Sh("sysctl -w net.ipv4.ip_forward=0")

	awx := examples(t, "docs/recipes.md", "yaml")[3:]
	o := c.playbook(c.write(filepath.Join(c.home, "audit.yml"), awx[0])).Failed()

	// The last three columns of the table come from this machine's kernel.
	for line := range strings.Lines(examples(t, "docs/audit.md", "text")[0]) {
		line, _, _ = strings.Cut(line, " …")
		assert.Contains(t, o.Output, "\n"+line)
	}

	var artifacts map[string]map[string]int
	documented, _, _ := strings.Cut(awx[1], "  can_move_to_nftables")
	require.NoError(t, yaml.Unmarshal([]byte(documented), &artifacts))
	require.Len(t, totals(o), len(artifacts["kube_netprep_audit"])+1)
	for name, count := range artifacts["kube_netprep_audit"] {
		assert.EqualValues(t, count, totals(o)[name], name)
	}
}
