package system

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

func TestNetworkManagerFiles(t *testing.T) {
	const (
		main, etc, lib = "/etc/NetworkManager/NetworkManager.conf", "/etc/NetworkManager/conf.d/", "/usr/lib/NetworkManager/conf.d/"
		key            = "[keyfile]\nunmanaged-devices"
	)
	for name, c := range map[string]struct {
		host files
		want []string
	}{
		"nothing": {files{main: "[main]\nunmanaged-devices=a\n[keyfile]\n#unmanaged-devices=b\n", etc + "c.conf.bak": key + "=c"}, nil},
		"kinds of specification": {
			files{main: key + " = interface-name:cali*;interface-name:~tunl?, interface-name:=eth1;eth2;flannel*;mac:00:11:22:33:44:55;type:veth;\r\n"},
			[]string{"cali*", "tunl?", "eth1", "eth2"},
		},
		"a later file replaces":   {files{lib + "z.conf": key + "=a", main: key + "=b", etc + "a.conf": key + "=c"}, []string{"c"}},
		"or adds and removes":     {files{main: key + "=a;b", etc + "1.conf": key + "+=c", etc + "2.conf": key + "-=a"}, []string{"b", "c"}},
		"a key counts once":       {files{main: key + "+=a\nunmanaged-devices+=b"}, []string{"b"}},
		"an empty file masks":     {files{lib + "a.conf": key + "=a", etc + "a.conf": ""}, nil},
		"a disabled file":         {files{etc + "a.conf": "[.config]\nenable=false\n" + key + "=a"}, nil},
		"Ubuntu's default":        {files{lib + "a.conf": key + "=*,except:type:wifi"}, []string{"*"}},
		"only exceptions":         {files{main: key + "=except:interface-name:eth0"}, []string{"*"}},
		"an exception wins":       {files{main: key + "=a,b,except:interface-name:a"}, []string{"b"}},
		"device sections":         {files{main: "[device-a]\nmatch-device=interface-name:a*\nmanaged=0\n[device-b]\nmatch-device=b\nmanaged=1\n[device]\nx=no"}, []string{"a*"}},
		"a section for all links": {files{main: "[device]\nmanaged=false"}, []string{"*"}},
	} {
		assert.Equal(t, c.want, fixture(t, c.host).networkManager().Unmanaged, name)
	}
}

func TestNetworkdFiles(t *testing.T) {
	const (
		main, etc, lib = "/etc/systemd/networkd.conf", "/etc/systemd/networkd.conf.d/", "/usr/lib/systemd/networkd.conf.d/"
		routes, rules  = "[Network]\nManageForeignRoutes=", "[Network]\nManageForeignRoutingPolicyRules="
		neither        = routes + "no\n" + rules + "no\n"
	)
	for name, c := range map[string]struct {
		host    files
		removes bool
	}{
		"by default":           {nil, true},
		"commented out":        {files{main: "[Network]\n#ManageForeignRoutes=no\n;ManageForeignRoutingPolicyRules=no\n"}, true},
		"only one is off":      {files{main: routes + "no"}, true},
		"both are off":         {files{main: neither}, false},
		"in two files":         {files{"/usr/lib/systemd/networkd.conf": routes + " False\r\n", lib + "a.conf": rules + "0"}, false},
		"a later name wins":    {files{etc + "a.conf": neither, lib + "b.conf": rules + "yes"}, true},
		"the same name masks":  {files{lib + "a.conf": neither, etc + "a.conf": "-> /dev/null"}, true},
		"nonsense is ignored":  {files{main: neither + rules + "maybe"}, false},
		"in the wrong section": {files{main: routes + "no\n[DHCPv4]\nManageForeignRoutingPolicyRules=no"}, true},
	} {
		assert.Equal(t, c.removes, fixture(t, c.host).networkdRemovesForeign(), name)
	}
}

func TestManagersCountWhileTheyRun(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	startAs(t, "systemd-networkd-wait-online")
	_, neighbours := Running()
	assert.Equal(t, node.Neighbours{}, neighbours)

	startAs(t, "systemd-networkd")
	startAs(t, "NetworkManager")
	k, neighbours := Running()
	assert.Equal(t, node.Neighbours{NetworkManager: &node.NetworkManager{}, NetworkdRemovesForeign: true}, neighbours)
	assert.Empty(t, k.Processes)
}

func FuzzNeighbourFiles(f *testing.F) {
	f.Add(`<zone target="ACCEPT"><source address="::1"/><port protocol="tcp" port="9-1"/><rule><service name="x"/><accept/></rule></zone>`)
	f.Add("### tuple ### route:allow_log any 1:5,7 0.0.0.0/0 any 10.0.0.0/8 A - in_a!out_b comment=41\n-A ufw-before-input -p 4 -j ACCEPT -s")
	f.Add("include \"*[\"; flush ruleset # \"\n[keyfile]\nunmanaged-devices+=except:interface-name:=a;*")
	f.Fuzz(func(t *testing.T, text string) {
		host := files{"/etc/ufw/ufw.conf": "ENABLED=yes"}
		for _, file := range []string{"/etc/firewalld/zones/public.xml", "/etc/ufw/user.rules", "/etc/ufw/before.rules", "/etc/NetworkManager/NetworkManager.conf"} {
			host[file] = "\n" + text
		}
		r := fixture(t, host)
		for _, firewall := range []*node.Firewall{r.ufw(), r.firewalld()} {
			for _, ports := range firewall.Ports {
				require.Equal(t, ports.Union(nil), ports)
			}
			for _, source := range firewall.Trusted {
				require.True(t, source.IsValid())
			}
		}
		require.NotContains(t, r.networkManager().Unmanaged, "")
		require.NotEmpty(t, nftStatements(text))
	})
}
