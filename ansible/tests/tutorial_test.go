package tests_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// requirePrinted requires each line of a sample in the output. A line that ends in an ellipsis was cut.
func requirePrinted(t *testing.T, sample, output string) {
	t.Helper()
	for line := range strings.SplitSeq(sample, "\n") {
		require.Contains(t, output, "\n"+strings.TrimSuffix(line, " …"))
	}
}

func TestTheTutorialEndsWithAWorkingNetwork(t *testing.T) {
	t.Parallel()
	hosts := lab.NewSwitch(t, lab.With("firewalld", "tools", "ufw")).Nodes("node1", "node2", "node3")
	for _, h := range hosts {
		h.StartFirewalld()
	}
	inventory, printed := examples(t, "docs/tutorial.md", "yaml"), examples(t, "docs/tutorial.md", "text")
	c := installed(t, stable, hosts...)
	file := c.write(filepath.Join(c.home, "hosts.yml"), inventory[0])
	c.inventory = append(c.inventory, file)

	audit := c.playbook("kube_netprep.node.audit").Failed().Output
	requirePrinted(t, printed[0], audit)
	assert.NotContains(t, audit, "Which mode would auto choose?", "the inventory sets the mode")

	c.write(file, strings.Replace(inventory[0], "  vars:\n", "  vars:\n"+inventory[1], 1))
	assert.Len(t, c.playbook("kube_netprep.node.prepare").Succeeded().Changes(), len(hosts))

	// The README runs both playbooks in one command.
	report := c.run("ansible-playbook", append(c.inventoryArgs(), "kube_netprep.node.prepare", "kube_netprep.node.connectivity")...).Succeeded().Output
	requirePrinted(t, printed[1], report)
	requirePrinted(t, examples(t, "README.md", "text")[0], report)
}

func TestTheRecipesWork(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, lab.With("tools"))
	recipes := examples(t, "docs/recipes.md", "yaml")
	handlers, cloudConfig, verify := recipes[0], recipes[1], recipes[2]
	c := installed(t, oldest, h).grouped("[all:vars]\nkube_proxy_mode=nftables\nkube_network_plugin=flannel\n")
	run := func(playbook string) lab.Outcome {
		return c.playbook(c.write(filepath.Join(c.home, "recipe.yml"), playbook))
	}

	run(verify).Failed("Needs ")
	o := run(handlers).Succeeded()
	assert.Equal(t, map[string]string{"node": "skipped"}, o.Statuses("Reboot"))
	assert.Contains(t, o.Output, "net.ipv4.ip_forward, ", "the handler ran")
	run(verify).Succeeded()

	// cloud-init runs each list as a command.
	_, command, _ := strings.Cut(cloudConfig, "- [kube_netprep, ")
	h.Sh(nodeCommand + " --reset")
	assert.Contains(t, h.Sh(nodeCommand+" "+strings.NewReplacer(",", "", "]", "").Replace(command)), "Ready for kube-proxy in nftables mode after")
}
