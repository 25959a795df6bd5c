package lab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The networks of a switch. The nodes share the first pair, and the outsider is routed to them from the second.
const (
	NodesIPv4    = "192.0.2.0/24"
	NodesIPv6    = "2001:db8::/64"
	OutsiderIPv4 = "198.51.100.10"
	OutsiderIPv6 = "2001:db8:1::10"
)

const switchScript = `
echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
ip -batch - <<END
link add lan address 02:ff:00:00:00:01 up type bridge mcast_snooping 0
link add wan address 02:ff:00:00:00:02 up type bridge mcast_snooping 0
address add 192.0.2.1/24 dev lan
address add 2001:db8::1/64 dev lan
address add 198.51.100.1/24 dev wan
address add 2001:db8:1::1/64 dev wan
END
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
for setting in /proc/sys/net/bridge/bridge-nf-call-*; do [ ! -e "$setting" ] || echo 0 >"$setting"; done`

// StartSwitch starts a machine with a bridge for nodes and one for outsiders, which routes between the two only.
func StartSwitch(detached bool) (*Machine, error) {
	m, err := Start(Config{Name: "switch", Layers: []string{"tools"}, Uplink: Uplink{None: true}, Detached: detached})
	if err != nil {
		return nil, err
	}
	if _, err := output(m.Command("sh", "-ec", switchScript)); err != nil {
		return nil, errors.Join(err, m.Stop())
	}
	return m, nil
}

// SwitchPort is the uplink of a switch's nth node. The first has 192.0.2.11 and 2001:db8::11.
func SwitchPort(hub *Machine, n int) Uplink {
	last := strconv.Itoa(10 + n)
	return Uplink{Far: hub, Bridge: "lan", Port: "port" + strconv.Itoa(n), Addresses: []netip.Prefix{
		netip.MustParsePrefix("192.0.2." + last + "/24"), netip.MustParsePrefix("2001:db8::" + last + "/64"),
	}}
}

// Switch is a network of nodes, in which a test can plant faults that no node can see in its own configuration.
type Switch struct {
	*Host
	options []Option
	nodes   int
}

// NewSwitch starts a switch that ends with the test. The options apply to every node of it.
func NewSwitch(t testing.TB, options ...Option) *Switch {
	t.Helper()
	NeedRoot(t)
	m, err := StartSwitch(false)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Stop()) })
	return &Switch{Host: &Host{Machine: m, t: t}, options: options}
}

// Node starts the next node. Addresses among the options replaces those of SwitchPort.
func (s *Switch) Node(name string, options ...Option) *Host {
	s.t.Helper()
	s.nodes++
	return s.plug(name, SwitchPort(s.Machine, s.nodes), options)
}

// Nodes starts a node for each name.
func (s *Switch) Nodes(names ...string) []*Host {
	s.t.Helper()
	hosts := make([]*Host, len(names))
	for i, name := range names {
		hosts[i] = s.Node(name)
	}
	return hosts
}

// Outsider starts the one machine that can reach the nodes and is not in their network.
func (s *Switch) Outsider() *Host {
	s.t.Helper()
	uplink := Uplink{Far: s.Machine, Bridge: "wan", Port: "outsider"}
	return s.plug("outsider", uplink, []Option{Addresses(OutsiderIPv4+"/24", OutsiderIPv6+"/64")})
}

func (s *Switch) plug(name string, uplink Uplink, options []Option) *Host {
	s.t.Helper()
	all := append([]Option{Named(name), func(c *Config) { c.Uplink = uplink }}, s.options...)
	return Node(s.t, append(all, options...)...)
}

// IPv4 is the address that a node's eth0 was given, or empty.
func (h *Host) IPv4() string { return h.address(netip.Addr.Is4) }

// IPv6 is the address that a node's eth0 was given, or empty.
func (h *Host) IPv6() string { return h.address(netip.Addr.Is6) }

func (h *Host) address(wanted func(netip.Addr) bool) string {
	for _, prefix := range h.Uplink.Addresses {
		if wanted(prefix.Addr()) {
			return prefix.Addr().String()
		}
	}
	return ""
}

// Everything is the match for a node that is cut off.
const Everything = ""

// LongerThan is the match for an MTU black hole.
func LongerThan(bytes int) string { return "meta length > " + strconv.Itoa(bytes) }

// TCPInVXLAN matches TCP over IPv4 inside VXLAN, which is what broken tunnel offload loses.
func TCPInVXLAN(port int) string {
	return fmt.Sprintf("udp dport %d @th,224,16 0x0800 @th,312,8 6", port)
}

// DropFrom loses what a node sends, if any of the nft matches fits it, such as "tcp dport 10250".
// The fault lasts until mend is called, or the node reboots.
func (s *Switch) DropFrom(h *Host, matches ...string) (mend func()) {
	s.t.Helper()
	return s.drop("ingress", h, matches)
}

// DropTo is DropFrom for what is on its way to a node.
func (s *Switch) DropTo(h *Host, matches ...string) (mend func()) {
	s.t.Helper()
	return s.drop("egress", h, matches)
}

func (s *Switch) drop(hook string, h *Host, matches []string) (mend func()) {
	s.t.Helper()
	table := "netdev fault" + rand.Text()[:8]
	s.Sh("nft " + Quote(fmt.Sprintf("table %s { chain lose { type filter hook %s device %s priority 0; %s drop; }; }",
		table, hook, h.Uplink.Port, strings.Join(matches, " drop; "))))
	return func() { s.Sh("nft delete table " + table) }
}
