package netmanager

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

func TestNetworkManagerFiles(t *testing.T) {
	const (
		main, etc, lib = "/etc/NetworkManager/NetworkManager.conf", "/etc/NetworkManager/conf.d/", "/usr/lib/NetworkManager/conf.d/"
		key            = "[keyfile]\nunmanaged-devices"
	)
	for name, c := range map[string]struct {
		host fixture.Files
		want []string
	}{
		"nothing": {fixture.Files{main: "[main]\nunmanaged-devices=a\n[keyfile]\n#unmanaged-devices=b\n", etc + "c.conf.bak": key + "=c"}, nil},
		"kinds of specification": {
			fixture.Files{main: key + " = interface-name:cali*;interface-name:~tunl?, interface-name:=eth1;eth2;flannel*;mac:00:11:22:33:44:55;type:veth;\r\n"},
			[]string{"cali*", "tunl?", "eth1", "eth2"},
		},
		"a later file replaces":   {fixture.Files{lib + "z.conf": key + "=a", main: key + "=b", etc + "a.conf": key + "=c"}, []string{"c"}},
		"or adds and removes":     {fixture.Files{main: key + "=a;b", etc + "1.conf": key + "+=c", etc + "2.conf": key + "-=a"}, []string{"b", "c"}},
		"a key counts once":       {fixture.Files{main: key + "+=a\nunmanaged-devices+=b"}, []string{"b"}},
		"an empty file masks":     {fixture.Files{lib + "a.conf": key + "=a", etc + "a.conf": ""}, nil},
		"a disabled file":         {fixture.Files{etc + "a.conf": "[.config]\nenable=false\n" + key + "=a"}, nil},
		"Ubuntu's default":        {fixture.Files{lib + "a.conf": key + "=*,except:type:wifi"}, []string{"*"}},
		"only exceptions":         {fixture.Files{main: key + "=except:interface-name:eth0"}, []string{"*"}},
		"an exception wins":       {fixture.Files{main: key + "=a,b,except:interface-name:a"}, []string{"b"}},
		"device sections":         {fixture.Files{main: "[device-a]\nmatch-device=interface-name:a*\nmanaged=0\n[device-b]\nmatch-device=b\nmanaged=1\n[device]\nx=no"}, []string{"a*"}},
		"a section for all links": {fixture.Files{main: "[device]\nmanaged=false"}, []string{"*"}},
	} {
		assert.Equal(t, c.want, networkManager(fixture.Root(t, c.host)).Unmanaged, name)
	}
}

func TestNetworkdFiles(t *testing.T) {
	const (
		main, etc, lib = "/etc/systemd/networkd.conf", "/etc/systemd/networkd.conf.d/", "/usr/lib/systemd/networkd.conf.d/"
		routes, rules  = "[Network]\nManageForeignRoutes=", "[Network]\nManageForeignRoutingPolicyRules="
		neither        = routes + "no\n" + rules + "no\n"
	)
	for name, c := range map[string]struct {
		host    fixture.Files
		removes bool
	}{
		"by default":           {nil, true},
		"commented out":        {fixture.Files{main: "[Network]\n#ManageForeignRoutes=no\n;ManageForeignRoutingPolicyRules=no\n"}, true},
		"only one is off":      {fixture.Files{main: routes + "no"}, true},
		"both are off":         {fixture.Files{main: neither}, false},
		"in two files":         {fixture.Files{"/usr/lib/systemd/networkd.conf": routes + " False\r\n", lib + "a.conf": rules + "0"}, false},
		"a later name wins":    {fixture.Files{etc + "a.conf": neither, lib + "b.conf": rules + "yes"}, true},
		"the same name masks":  {fixture.Files{lib + "a.conf": neither, etc + "a.conf": "-> /dev/null"}, true},
		"nonsense is ignored":  {fixture.Files{main: neither + rules + "maybe"}, false},
		"in the wrong section": {fixture.Files{main: routes + "no\n[DHCPv4]\nManageForeignRoutingPolicyRules=no"}, true},
	} {
		assert.Equal(t, c.removes, networkdRemovesForeign(fixture.Root(t, c.host)), name)
	}
}

func TestManagersCountWhileTheyRun(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	fixture.StartAs(t, "systemd-networkd-wait-online")
	assert.Empty(t, process.Find(hostfs.Host, Programs...))

	fixture.StartAs(t, "systemd-networkd")
	fixture.StartAs(t, "NetworkManager")
	manager, networkd := Observe(hostfs.Host, process.Find(hostfs.Host, Programs...))
	assert.Equal(t, &node.NetworkManager{Running: true}, manager)
	assert.True(t, networkd.Running && networkd.RemovesForeign)
}

func FuzzNetworkManagerFiles(f *testing.F) {
	f.Add("[keyfile]\nunmanaged-devices+=except:interface-name:=a;*")
	f.Fuzz(func(t *testing.T, text string) {
		require.NotContains(t, networkManager(fixture.Root(t, fixture.Files{"/etc/NetworkManager/NetworkManager.conf": text})).Unmanaged, "")
	})
}
