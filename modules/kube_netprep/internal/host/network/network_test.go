package network

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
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
	found := network.Links[i]
	kernels, err := net.InterfaceByName(name)
	require.NoError(t, err)
	assert.Equal(t, kernels.Index, found.Index)
	found.Index = 0
	return found
}

func ipBatch(t *testing.T, count int, format string) {
	t.Helper()
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, format+"\n", i/250, i%250+1)
	}
	require.NoError(t, os.WriteFile("/tmp/batch", []byte(lines.String()), 0o644))
	fixture.Sh(t, "ip -batch /tmp/batch")
}

func TestNetwork(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t, lab.NoUplink()) {
		return
	}
	fixture.Sh(t, twoLinks+`ip link add docker0 type bridge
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

	network := Observe()
	assert.Equal(t, node.Link{Name: "lo", Type: "device", Addresses: fixture.Prefixes("127.0.0.1/8", "::1/128")}, link(t, network, "lo"))
	assert.Equal(t, node.Link{Name: "eth0", Type: "veth", Addresses: fixture.Prefixes("192.0.2.10/24", "2001:db8::10/64")}, link(t, network, "eth0"))
	assert.Equal(t, fixture.Prefixes("198.51.100.1/32"), link(t, network, "eth1").Addresses)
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
	fixture.Sh(t, twoLinks+"ip route add default via fe80::1 dev eth0 proto ra")
	ipBatch(t, 10_000, "address add 10.96.%d.%d/32 dev eth1")
	ipBatch(t, 20_000, "route add 10.200.%d.%d/32 via 192.0.2.1")
	ipBatch(t, 11_000, "route add 2001:db8:%d:%d::/64 dev eth1")

	start := time.Now()
	network := Observe()
	t.Log("took", time.Since(start))
	assert.Len(t, link(t, network, "eth1").Addresses, 10_000)
	assert.Len(t, network.Routes, 1+20_000+11_000)
	assert.Empty(t, network.Unreadable)
	assert.Equal(t, []string{"eth0"}, network.AdvertisedLinks)
}

func TestInterruptedListingIsRepeatedButNotForEver(t *testing.T) {
	interrupted := func(times int) func() ([]int, error) {
		return func() ([]int, error) {
			if times--; times >= 0 {
				return []int{1}, netlink.ErrDumpInterrupted
			}
			return []int{1, 2}, nil
		}
	}
	items, err := whole("routes", interrupted(3))
	require.NoError(t, err)
	assert.Equal(t, []int{1, 2}, items)

	items, err = whole("routes", interrupted(math.MaxInt))
	require.ErrorContains(t, err, "listing the routes")
	assert.Equal(t, []int{1}, items)
}

func TestOverlapIsFoundAmongManyRoutes(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, lab.NoUplink())
	h.Sh(twoLinks + `ip route add 172.20.5.0/24 via 192.0.2.1
for i in $(seq 0 10000); do echo "route add 11.$((i / 256)).$((i % 256)).0/24 via 192.0.2.1"; done | ip -batch -`)
	assert.Contains(t, h.Check(lab.Args{"kube_pods_subnet": "172.20.0.0/16"}).Finding("subnet_overlap").Message, "172.20.5.0/24")
	assert.Zero(t, h.Check(lab.Args{"kube_pods_subnet": "172.21.0.0/16"}).Finding("subnet_overlap"))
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
		fixture.Sh(t, "sysctl -w net.ipv6.conf."+step.write+"; ip link add new0 type bridge")
		refused := exec.Command("ip", "address", "add", "2001:db8::1/64", "dev", "new0").Run() != nil
		fixture.Sh(t, "ip link del new0")

		cause := Observe().IPv6Off
		require.Equal(t, refused, cause != nil, step.write)
		require.Equal(t, refused, step.subject != "", step.write)
		if refused {
			assert.Equal(t, step.subject, cause.Subject)
		}
	}
}

func TestIPv6OffInTheKernel(t *testing.T) {
	const loaded, options = "/sys/module/ipv6/parameters/disable", "/etc/modprobe.d/cis.conf"
	for seen, host := range map[string]fixture.Files{
		"the kernel command line has ipv6.disable=1": {"/proc/cmdline": "ro ipv6.disable=1 quiet\n", loaded: "1\n"},
		"the kernel command line has ipv6.disable_ipv6=1": {
			"/proc/cmdline": "ipv6.disable_ipv6=1\n", "/proc/sys/net/ipv6/conf/default/disable_ipv6": "1\n",
		},
		options + `:2 has "options ipv6 disable=1"`:                {loaded: "1\n", options: "#options ipv6 disable=1\noptions\tipv6 autoconf=0 disable=1\r\n"},
		"the ipv6 module was loaded with disable=1":                {loaded: "1\n"},
		"the kernel has no IPv6, or its ipv6 module is not loaded": {"/proc/cmdline": "ipv6.disable=0\n"},
	} {
		cause := ipv6Off(fixture.Root(t, fixture.Files{"/proc/sys/net/ipv4/ip_forward": "0"}, host))
		require.NotNil(t, cause, seen)
		assert.Equal(t, seen, cause.Seen)
	}
	oddName := fixture.Files{"/proc/sys/net/ipv4/ip_forward": "0", loaded: "1\n", "/etc/modprobe.d/a $(b).conf": "options ipv6 disable=1\n"}
	assert.Equal(t, "remove disable=1 from '/etc/modprobe.d/a $(b).conf' and reboot", ipv6Off(fixture.Root(t, oddName)).Fix)
	assert.Nil(t, ipv6Off(fixture.Root(t)), "no /proc")
	builtIn := fixture.Files{"/proc/sys/net/ipv6/conf/default/disable_ipv6": "0\n", loaded: "0\n", options: "options ipv6 disable=1\n"}
	assert.Nil(t, ipv6Off(fixture.Root(t, builtIn)))
}
