package tests_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

func TestThePlaybooksRunUnderMitogen(t *testing.T) {
	t.Parallel()
	hosts := lab.NewSwitch(t, lab.With("python", "tools")).Nodes("a", "b")
	c := installed(t, "mitogen", hosts...)
	plugins := sh(t, filepath.Join(c.bin, "python"), "-c", "import ansible_mitogen; print(ansible_mitogen.__path__[0])")
	// Mitogen reads this setting in place of the one among the lab's SSH options.
	c = c.with("ANSIBLE_HOST_KEY_CHECKING=false", "ANSIBLE_STRATEGY=mitogen_linear", "ANSIBLE_STRATEGY_PLUGINS="+plugins+"/plugins/strategy")

	o := c.playbook("kube_netprep.node.prepare", "-vvv").Succeeded()
	assert.Equal(t, map[string]string{"a": "changed", "b": "changed"}, o.Statuses(prepareTask))
	assert.NotContains(t, o.Output, "SSH: EXEC", "Ansible's own connection was used")
	assert.Contains(t, c.playbook("kube_netprep.node.connectivity").Succeeded().Output, "2 pairs tested")
	assert.Len(t, c.playbook("kube_netprep.node.reset").Succeeded().Changes(), len(hosts))
	assert.False(t, exists(hosts[0], bootFile))
}

// Ansible runs inside the node here, since a local connection prepares the machine that it is on.
func TestThePlaybooksRunOverALocalConnection(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, lab.With("ansible-core", "tools"))
	file, err := tarball()
	assert.NoError(t, err)
	h.Put(file, "/opt/lab/collection.tar.gz")
	asUser := func(command string) string {
		return h.Sh(lab.Quote("runuser", "-l", lab.User, "-c", "LC_ALL=C.UTF-8 "+command+" </dev/null 2>&1 | cat"))
	}
	playbook := func(name string, flags ...string) string {
		return asUser("ansible-playbook -c local -i localhost, kube_netprep.node." + name + " " + strings.Join(flags, " "))
	}
	asUser("ansible-galaxy collection install --offline /opt/lab/collection.tar.gz")

	assert.Regexp(t, `changed=1 +unreachable=0 +failed=0`, playbook("prepare", "-e kube_proxy_mode=nftables"))
	assert.Equal(t, "1", h.Sh("sysctl -n net.ipv4.ip_forward"))
	assert.Regexp(t, `changed=1 +unreachable=0 +failed=0`, playbook("reset", "--become-method su -e ansible_become_password="+lab.RootPassword))
	assert.False(t, exists(h, bootFile))
}
