//go:build full

package tests_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"kube_netprep/molecule/lab"
)

const full = true

func TestALargeFleetGetsOneModeInBatches(t *testing.T) {
	hosts := make([]*lab.Host, 30)
	for i := range hosts {
		hosts[i] = node(t, fmt.Sprintf("n%02d", i))
	}
	imitateEnterpriseLinux(t, hosts[len(hosts)-1])

	o := installed(t, newest, hosts...).play("serial: [2, 10]\n"+roleAndMode, "--forks", "8").Succeeded()
	for _, h := range hosts {
		assert.Equal(t, "nftables", o.Result(prepareTask, h.Name).ProxyMode)
	}
	assert.Len(t, lookedAt(t, o), len(hosts))
}

// Three nodes and a dead address stand for 300 hosts, each under many names.
func TestAnAuditOf300HostsFitsOnTwoScreens(t *testing.T) {
	ready, drifted, blocked := node(t, "ready"), node(t, "drifted"), node(t, "blocked")
	c := installed(t, stable, ready, drifted, blocked)
	c.playbook("kube_netprep.node.prepare", "-e", "kube_proxy_mode=nftables").Succeeded()
	drifted.Sh("sysctl -w net.ipv4.ip_forward=0")
	blocked.WriteFile("/etc/sysctl.d/zzz.conf", "net.ipv4.ip_forward = 0\n")

	var inventory struct {
		All struct{ Hosts map[string]map[string]any }
	}
	require.NoError(t, yaml.Unmarshal([]byte(sh(t, "cat", c.inventory[0])), &inventory))
	nodes := inventory.All.Hosts
	nodes["gone"] = map[string]any{"ansible_ssh_common_args": "-F /dev/null -o ProxyCommand=false"}
	inventory.All.Hosts = map[string]map[string]any{}
	for i := range 300 {
		kinds := []string{"ready", "drifted", "ready", "blocked", "ready", "ready", "gone"}
		inventory.All.Hosts[fmt.Sprintf("node%03d", i)] = nodes[kinds[i%len(kinds)]]
	}
	text, err := yaml.Marshal(inventory)
	require.NoError(t, err)
	c.inventory = []string{c.write(filepath.Join(c.home, "fleet.yml"), string(text))}

	o := c.playbook(auditPlaybook, "-e", "kube_proxy_mode=nftables").Failed("300 hosts: 172 ready, 43 drifted, 43 blocked, 42 unreachable.")
	_, report, _ := strings.Cut(o.Output, "\nHosts ")
	report, _, _ = strings.Cut(report, "\nok: ")
	t.Log(report)
	rows := 0
	for line := range strings.Lines(report) {
		rows += 1 + len(line)/120
	}
	assert.LessOrEqual(t, rows, 2*24)
	assert.Equal(t, 3, strings.Count(report, "Fix: "))
}

func TestOursAndKubespraysTasksAlternate(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, lab.With("python"))
	h.Sh("touch /etc/sysctl.conf; ln -s ../sysctl.conf /etc/sysctl.d/99-sysctl.conf")
	c := installed(t, newest, h)
	c.bin = lab.Tool(t, "collections")
	stock := filepath.Join(repo, "ansible/tests/testdata/tasks/stock.yml")
	ours := "import_role: {name: " + module + "}"
	round := `
vars: {kube_proxy_mode: iptables, kube_network_plugin: flannel, kube_apiserver_node_port_range: 30000-32767}
tasks:
  - import_tasks: ` + stock + `
  - ` + ours

	assert.Greater(t, len(c.play(round).Succeeded().Changes()), 3)
	settled := h.Fingerprint()
	o := c.play(round).Succeeded()
	assert.Empty(t, o.Changes())
	assert.Empty(t, o.Result(prepareTask, "node").Warnings)
	assert.Equal(t, settled, h.Fingerprint())
}
