//go:build vm

package kmod

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

func TestVMLoadsModules(t *testing.T) {
	if !lab.InVM(t) {
		return
	}
	require.NoError(t, exec.Command("sh", "-ec", `
		rm -f /usr/lib/modprobe.d/systemd.conf
		mkdir -p /etc/modprobe.d
		echo 'install macvlan /bin/true' >/etc/modprobe.d/test.conf
		echo 'install ip_set /sbin/modprobe --ignore-install ip_set && touch /tmp/wrapped' >>/etc/modprobe.d/test.conf`).Run())

	assert.Empty(t, Load([]string{"dummy", "ifb", "xt-set", "ip_conntrack"}))
	assert.FileExists(t, "/tmp/wrapped")
	assert.NoFileExists(t, "/sys/class/net/dummy0")
	assert.NoFileExists(t, "/sys/class/net/ifb0")

	failures := Load([]string{"macvlan", "no_such_module", "veth"})
	assert.Len(t, failures, 2)
	assert.Contains(t, failures, "macvlan")
	assert.Contains(t, failures["no_such_module"].Reason, "not found")

	require.NoError(t, os.WriteFile("/proc/sys/kernel/modules_disabled", []byte("1"), 0o644))
	assert.True(t, Load([]string{"geneve"})["geneve"].Denied)
	kernels := Observe([]string{"veth"}, true)
	assert.NotEmpty(t, kernels.Locked)
	assert.Equal(t, node.Module{State: node.Loaded, OnDisk: true}, kernels.Current.Modules["veth"])
}
