package firewall

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

var withFirewalls = lab.With("firewalld", "tools", "ufw")

// summary is a firewall on one line.
func summary(f *node.Firewall) string {
	if f == nil {
		return "off"
	}
	var parts []string
	add := func(has bool, part ...any) {
		if has {
			parts = append(parts, fmt.Sprint(part...))
		}
	}
	add(f.AllowsAll, "all")
	add(f.Forwards, "forwards")
	add(len(f.Ports["tcp"]) > 0, "tcp ", f.Ports["tcp"])
	add(len(f.Ports["udp"]) > 0, "udp ", f.Ports["udp"])
	add(len(f.Protocols) > 0, "protocols ", f.Protocols)
	add(len(f.Trusted) > 0, "trusted ", f.Trusted)
	return strings.Join(parts, "; ")
}

func TestFirewalldFiles(t *testing.T) {
	const public, settings = "/etc/firewalld/zones/public.xml", "/etc/firewalld/firewalld.conf"
	shipped := fixture.Files{
		"/etc/protocols":                       "# ipencap 9\nipencap 4 IP-ENCAP\nudp 17 UDP\ngre 47 GRE # ipv4\n",
		"/etc/services":                        "bgp 179/tcp\n",
		"/usr/lib/firewalld/zones/public.xml":  `<?xml version="1.0" encoding="utf-8"?><zone><service name="ssh"/><forward/></zone>`,
		"/usr/lib/firewalld/zones/trusted.xml": `<zone target="ACCEPT"/>`,
		"/usr/lib/firewalld/services/ssh.xml":  `<service><port protocol="tcp" port="22"/></service>`,
		"/usr/lib/firewalld/services/a.xml":    `<service><port protocol="udp" port="1"/><include service="b"/></service>`,
		"/usr/lib/firewalld/services/b.xml":    `<service><port protocol="gre" port=""/><include service="a"/></service>`,
	}
	for name, c := range map[string]struct {
		host fixture.Files
		want string
	}{
		"as shipped":       {nil, "tcp 22"},
		"trusted default":  {fixture.Files{settings: "# DefaultZone=drop\nDefaultZone=trusted\n"}, "all; forwards"},
		"changed service":  {fixture.Files{"/etc/firewalld/services/ssh.xml": `<service><port protocol="tcp" port="2222"/></service>`}, "tcp 2222"},
		"circular include": {fixture.Files{public: `<zone><service name="a"/><service name="gone"/></zone>`}, "udp 1; protocols [47]"},
		"broken":           {fixture.Files{public: `<zone><port protocol="tcp" port="1"/>`}, ""},
		"names and comments": {fixture.Files{public: `<?xml version="1.0" encoding="ISO-8859-1"?><zone><!-- <port protocol="tcp" port="1"/> -->
			<port port='bgp' protocol='tcp'/><protocol value="IP-ENCAP"/><protocol value="4"/><protocol value="udp"/><protocol value="ipv4"/>
			<source-port protocol="tcp" port="2"/><forward-port protocol="tcp" port="3"/></zone>`}, "tcp 179; udp 1-65535; protocols [4]"},
		"rich rules": {fixture.Files{public: `<zone><rule><source address="10.0.0.0/8"/><port protocol="tcp" port="1-5"/><accept/></rule>
			<rule><port protocol="tcp" port="9"/><drop/></rule></zone>`}, "tcp 1-5"},
		"other zones": {fixture.Files{
			"/etc/firewalld/zones/docker.xml":   `<zone target="ACCEPT"><interface name="docker0"/></zone>`,
			"/etc/firewalld/zones/unused.xml":   `<zone><port protocol="tcp" port="1"/></zone>`,
			"/etc/firewalld/zones/internal.xml": `<zone><source address="10.0.0.0/8"/><port protocol="tcp" port="2"/></zone>`,
			"/etc/firewalld/zones/trusted.xml":  `<zone target="ACCEPT"><source address="192.0.2.1"/><source address="fd00::1/64"/><source ipset="x"/></zone>`,
		}, "tcp 2,22; trusted [192.0.2.1/32 fd00::/64]"},
		"forwarding policy": {fixture.Files{"/etc/firewalld/policies/p.xml": `<policy target="ACCEPT"><ingress-zone name="ANY"/><egress-zone name="public"/></policy>`}, "forwards; tcp 22"},
		"Docker's policy":   {fixture.Files{"/etc/firewalld/policies/p.xml": `<policy target="ACCEPT"><ingress-zone name="ANY"/><egress-zone name="docker"/></policy>`}, "tcp 22"},
	} {
		assert.Equal(t, c.want, summary(Firewalld(fixture.Root(t, shipped, c.host))), name)
	}
}

func TestUFWFiles(t *testing.T) {
	assert.Nil(t, UFW(fixture.Root(t)))
	assert.Nil(t, UFW(fixture.Root(t, fixture.Files{"/etc/ufw/ufw.conf": "#ENABLED=yes\nENABLED=no\n"})))
	assert.Equal(t, "all; protocols [4 112]", summary(UFW(fixture.Root(t, fixture.Files{
		"/etc/ufw/ufw.conf":   "ENABLED=\"yes\"\r\n",
		"/etc/default/ufw":    "DEFAULT_INPUT_POLICY=\"ACCEPT\"\nDEFAULT_FORWARD_POLICY=\"DROP\"\n",
		"/etc/ufw/user.rules": "### tuple ###\n### tuple ### allow tcp junk 0.0.0.0/0 any 0.0.0.0/0 in\n",
		"/etc/ufw/before.rules": `-A ufw-before-input -p 4 -j ACCEPT
-A ufw-before-input -s 10.0.0.0/8 -p 112 -j ACCEPT
#-A ufw-before-input -p 47 -j ACCEPT
-A ufw-before-input -p 50 -j DROP
-A ufw-before-output -p 51 -j ACCEPT
`}))))
}

func TestRulesThatUFWWrote(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t, withFirewalls) {
		return
	}
	fixture.Sh(t, "cp -a /etc/ufw /etc/default /tmp")
	for commands, want := range map[string]string{
		"allow OpenSSH; limit 6443/tcp comment 'the API'; allow 8472; allow log 179,30000:32767/tcp": "tcp 22,179,6443,8472,30000-32767; udp 8472",
		"allow out 53; allow in on cni0; allow from any port 53 proto udp; route allow in on cni0":   "",
		"allow from 10.0.0.0/8 to any port 10250 proto tcp; allow proto gre from any":                "tcp 10250; protocols [47]",
		"allow from 10.244.0.0/16": "",
		"allow from 10.244.0.0/16; allow from fd00::/48; default allow routed":      "forwards; trusted [10.244.0.0/16 fd00::/48]",
		"allow from 10.0.0.0/8; route allow from 10.244.0.0/16; deny from 10.1.1.1": "trusted [10.244.0.0/16]",
	} {
		fixture.Sh(t, "cp -a /tmp/ufw /tmp/default /etc; ufw "+strings.ReplaceAll(commands, "; ", "; ufw ")+"; sed -i s/^ENABLED=no/ENABLED=yes/ /etc/ufw/ufw.conf")
		assert.Equal(t, want, summary(UFW(hostfs.Host)), commands)
	}
	fixture.Sh(t, "chmod 0600 /etc/ufw/user.rules")
	assert.Nil(t, fixture.AsUser(t, func() *node.Firewall { return UFW(hostfs.Host) }), "rules that cannot be read are not missing")
}

const firstJudgedPort, judgedPorts = 7000, 16

// requirePacketsAgree connects from another namespace to each of the judged ports.
func requirePacketsAgree(t *testing.T, firewall *node.Firewall) {
	t.Helper()
	require.NotNil(t, firewall)
	fixture.Sh(t, `ip netns add peer; ip link add eth0 type veth peer name eth0 netns peer
ip address add 192.0.2.1/24 dev eth0; ip link set eth0 up
ip -n peer address add 192.0.2.2/24 dev eth0; ip -n peer link set eth0 up`)
	var clients []*exec.Cmd
	for i := range judgedPorts {
		port := strconv.Itoa(firstJudgedPort + i)
		fixture.Listen(t, "tcp", ":"+port)
		client := exec.Command("nsenter", "--net=/run/netns/peer", "socat", "-u", "/dev/null", "TCP:192.0.2.1:"+port+",connect-timeout=1.5")
		require.NoError(t, client.Start())
		clients = append(clients, client)
	}
	var reached node.Ports
	for i, client := range clients {
		if client.Wait() == nil {
			reached = reached.Union(node.Ports{{First: firstJudgedPort + i, Last: firstJudgedPort + i}})
		}
	}
	judged := node.Ports{{First: firstJudgedPort, Last: firstJudgedPort + judgedPorts - 1}}
	require.NotEmpty(t, reached)
	require.NotEqual(t, judged, reached)
	require.Equal(t, reached, judged.Without(judged.Without(firewall.Ports["tcp"])))
}

func TestUFWAgreesWithPackets(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t, withFirewalls, lab.NoUplink()) {
		return
	}
	fixture.Sh(t, "ufw deny 7003:7007/tcp")
	random := rand.New(rand.NewPCG(1, 2))
	for range 10 {
		action := []string{"allow", "allow", "deny", "reject", "allow out"}[random.IntN(5)]
		first := firstJudgedPort + random.IntN(judgedPorts)
		t.Log(fixture.Sh(t, fmt.Sprintf("set -x; ufw %s %d:%d/%s >/dev/null", action, first, first+1+random.IntN(4), []string{"tcp", "tcp", "udp"}[random.IntN(3)])))
	}
	fixture.Sh(t, "ufw --force enable")
	requirePacketsAgree(t, UFW(hostfs.Host))
}

func TestFirewalldAgreesWithPackets(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t, withFirewalls, lab.NoUplink()) {
		return
	}
	running := func() *node.Firewall {
		if len(process.Find(hostfs.Host, "firewalld")) == 0 {
			return nil
		}
		return Firewalld(hostfs.Host)
	}
	assert.Nil(t, running(), "installed, but not running")
	fixture.Sh(t, "mkdir /run/dbus; dbus-daemon --system >/dev/null 2>&1; firewalld --nofork >/dev/null 2>&1 &")
	require.Eventually(t, func() bool { return exec.Command("firewall-cmd", "--state").Run() == nil }, time.Minute, 300*time.Millisecond)
	fixture.Sh(t, `firewall-cmd --permanent --add-port=7001-7003/tcp --add-port=7005/udp
firewall-cmd --permanent --add-protocol=ipencap
firewall-cmd --permanent --add-service=kube-worker
firewall-cmd --permanent --add-rich-rule='rule port port=7007 protocol=tcp accept' --add-rich-rule='rule port port=7008 protocol=tcp reject'
firewall-cmd --permanent --zone=work --add-port=7010/tcp
firewall-cmd --permanent --zone=trusted --add-source=10.244.0.0/16
firewall-cmd --reload`)
	assert.Equal(t, "tcp 22,7001-7003,7007,10250,30000-32767; udp 546,7005; protocols [4]; trusted [10.244.0.0/16]", summary(running()))
	requirePacketsAgree(t, running())
	fixture.Sh(t, "chmod 0700 /etc/firewalld")
	assert.Nil(t, fixture.AsUser(t, running), "rules that cannot be read are not missing")
}

func FuzzFirewallFiles(f *testing.F) {
	f.Add(`<zone target="ACCEPT"><source address="::1"/><port protocol="tcp" port="9-1"/><rule><service name="x"/><accept/></rule></zone>`)
	f.Add("### tuple ### route:allow_log any 1:5,7 0.0.0.0/0 any 10.0.0.0/8 A - in_a!out_b comment=41\n-A ufw-before-input -p 4 -j ACCEPT -s")
	f.Add("include \"*[\"; flush ruleset # \"\n[keyfile]\nunmanaged-devices+=except:interface-name:=a;*")
	f.Fuzz(func(t *testing.T, text string) {
		host := fixture.Files{"/etc/ufw/ufw.conf": "ENABLED=yes"}
		for _, file := range []string{"/etc/firewalld/zones/public.xml", "/etc/ufw/user.rules", "/etc/ufw/before.rules", "/etc/NetworkManager/NetworkManager.conf"} {
			host[file] = "\n" + text
		}
		r := fixture.Root(t, host)
		for _, firewall := range []*node.Firewall{UFW(r), Firewalld(r)} {
			for _, ports := range firewall.Ports {
				require.Equal(t, ports.Union(nil), ports)
			}
			for _, source := range firewall.Trusted {
				require.True(t, source.IsValid())
			}
		}
	})
}
