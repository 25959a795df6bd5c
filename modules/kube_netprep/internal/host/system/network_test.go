package system

import (
	"fmt"
	"math"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

const twoLinks = `sysctl -qw net.ipv6.conf.default.addr_gen_mode=1
ip link add eth0 type veth peer name eth1
ip link set eth0 up; ip link set eth1 up
ip address add 192.0.2.10/24 dev eth0
`

func route(destination, link string, gateway bool) node.Route {
	return node.Route{Destination: netip.MustParsePrefix(destination), Link: link, Gateway: gateway}
}

func link(t *testing.T, network node.Network, name string) node.Link {
	t.Helper()
	i := slices.IndexFunc(network.Links, func(l node.Link) bool { return l.Name == name })
	require.GreaterOrEqual(t, i, 0, "no link %s", name)
	return network.Links[i]
}

func ipBatch(t *testing.T, count int, format string) {
	t.Helper()
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, format+"\n", i/250, i%250+1)
	}
	require.NoError(t, os.WriteFile("/tmp/batch", []byte(lines.String()), 0o644))
	sh(t, "ip -batch /tmp/batch")
}

func TestNetwork(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t, lab.NoUplink()) {
		return
	}
	sh(t, twoLinks+`ip link add docker0 type bridge
ip address add 2001:db8::10/64 dev eth0 nodad
ip address add 198.51.100.1 peer 198.51.100.2/32 dev eth1
ip route add default via 192.0.2.1
ip route add 10.1.0.0/16 via 192.0.2.1
ip route add 10.2.0.0/16 nexthop via 192.0.2.1 nexthop dev eth1
ip route add 10.3.0.0/16 via inet6 2001:db8::1 dev eth0
ip route add 10.4.0.0/16 dev eth0 table 7
ip route add 10.5.0.0/16 dev eth0 table 1000
ip route add blackhole 10.6.0.0/26
ip route add unreachable 2001:db8:6::/48
ip route add 2001:db8:1::/48 via fe80::1 dev eth0 proto ra
ip route add default via fe80::1 dev eth0 metric 1
ip route add default via fe80::1 dev eth1 proto ra metric 2`)

	network := Network()
	assert.Equal(t, node.Link{Name: "lo", Type: "device", Addresses: prefixes("127.0.0.1/8", "::1/128")}, link(t, network, "lo"))
	assert.Equal(t, node.Link{Name: "eth0", Type: "veth", Addresses: prefixes("192.0.2.10/24", "2001:db8::10/64")}, link(t, network, "eth0"))
	assert.Equal(t, prefixes("198.51.100.1/32"), link(t, network, "eth1").Addresses)
	assert.Equal(t, node.Link{Name: "docker0", Type: "bridge"}, link(t, network, "docker0"))
	assert.ElementsMatch(t, []node.Route{
		route("192.0.2.0/24", "eth0", false), route("198.51.100.2/32", "eth1", false), route("2001:db8::/64", "eth0", false),
		route("10.1.0.0/16", "eth0", true), route("10.3.0.0/16", "eth0", true), route("2001:db8:1::/48", "eth0", true),
		route("10.2.0.0/16", "eth0", true), route("10.2.0.0/16", "eth1", false),
	}, network.Routes)
	assert.Equal(t, []string{"eth1"}, network.AdvertisedLinks)
	assert.Nil(t, network.IPv6Off)
}

func TestNetworkOfALargeNode(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t, lab.NoUplink()) {
		return
	}
	sh(t, twoLinks+"ip route add default via fe80::1 dev eth0 proto ra")
	ipBatch(t, 10_000, "address add 10.96.%d.%d/32 dev eth1")
	ipBatch(t, 2*routeLimit, "route add 10.200.%d.%d/32 via 192.0.2.1")
	ipBatch(t, routeLimit+1000, "route add 2001:db8:%d:%d::/64 dev eth1")

	start := time.Now()
	network := Network()
	t.Log("took", time.Since(start))
	assert.Len(t, link(t, network, "eth1").Addresses, 10_000)
	assert.Len(t, network.Routes, 2*routeLimit)
	assert.Equal(t, []string{"eth0"}, network.AdvertisedLinks)
}

// A removal in the middle of a dump makes the kernel pass over an address that is still there.
func TestInterruptedDumpIsRepeated(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t, lab.NoUplink()) {
		return
	}
	sh(t, twoLinks)
	ipBatch(t, 3000, "address add 10.96.%d.%d/32 dev eth1")
	disturbed := false
	addresses := dump(unix.RTM_GETADDR, make([]byte, unix.SizeofIfAddrmsg), math.MaxInt, func(header []byte, a attributes) []onLink[netip.Prefix] {
		if !disturbed {
			disturbed = true
			sh(t, "ip address del 10.96.0.1/32 dev eth1")
		}
		return parseAddress(header, a)
	})
	var got []string
	for _, address := range addresses {
		got = append(got, address.item.String())
	}
	slices.Sort(got)
	assert.Equal(t, sh(t, "ip -o address | awk '{print $4}' | LC_ALL=C sort"), strings.Join(got, "\n"))
}

func TestIPv6SysctlsAsTheKernelTakesThem(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	for _, step := range []struct{ write, subject string }{
		{"lo.disable_ipv6=1", ""},
		{"default.disable_ipv6=1", "net.ipv6.conf.default.disable_ipv6"},
		{"all.disable_ipv6=1", "net.ipv6.conf.all.disable_ipv6"},
		{"default.disable_ipv6=0", ""},
	} {
		sh(t, "sysctl -w net.ipv6.conf."+step.write+"; ip link add new0 type bridge")
		refused := exec.Command("ip", "address", "add", "2001:db8::1/64", "dev", "new0").Run() != nil
		sh(t, "ip link del new0")

		cause := Network().IPv6Off
		require.Equal(t, refused, cause != nil, step.write)
		require.Equal(t, refused, step.subject != "", step.write)
		if refused {
			assert.Equal(t, step.subject, cause.Subject)
		}
	}
}

func TestIPv6OffInTheKernel(t *testing.T) {
	const loaded, options = "/sys/module/ipv6/parameters/disable", "/etc/modprobe.d/cis.conf"
	for seen, host := range map[string]files{
		"the kernel command line has ipv6.disable=1": {"/proc/cmdline": "ro ipv6.disable=1 quiet\n", loaded: "1\n"},
		"the kernel command line has ipv6.disable_ipv6=1": {
			"/proc/cmdline": "ipv6.disable_ipv6=1\n", "/proc/sys/net/ipv6/conf/default/disable_ipv6": "1\n",
		},
		options + `:2 has "options ipv6 disable=1"`:                {loaded: "1\n", options: "#options ipv6 disable=1\noptions\tipv6 autoconf=0 disable=1\r\n"},
		"the ipv6 module was loaded with disable=1":                {loaded: "1\n"},
		"the kernel has no IPv6, or its ipv6 module is not loaded": {"/proc/cmdline": "ipv6.disable=0\n"},
	} {
		cause := fixture(t, files{"/proc/sys/net/ipv4/ip_forward": "0"}, host).ipv6Off()
		require.NotNil(t, cause, seen)
		assert.Equal(t, seen, cause.Seen)
	}
	builtIn := files{"/proc/sys/net/ipv6/conf/default/disable_ipv6": "0\n", loaded: "0\n", options: "options ipv6 disable=1\n"}
	assert.Nil(t, fixture(t, builtIn).ipv6Off())
}
