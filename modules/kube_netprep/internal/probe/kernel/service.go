package kernel

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	servicePort, endpointPort = 80, 8080
	masqueradeMark            = 0x4000
)

// stack is an IP family, with its test addresses and its part of the module names.
type stack struct {
	name string
	// family is the number of both the address family and netfilter's.
	family           uint8
	legacy           xtables.Family
	suffix, xtPrefix string
	network          netip.Prefix
}

var (
	ipv4 = stack{"IPv4", unix.AF_INET, xtables.IPv4, "_ipv4", "ipt_", netip.MustParsePrefix("192.0.2.0/24")}
	ipv6 = stack{"IPv6", unix.AF_INET6, xtables.IPv6, "_ipv6", "ip6t_", netip.MustParsePrefix("2001:db8::/64")}
)

func (s stack) client() netip.Addr   { return s.network.Addr().Next() }
func (s stack) endpoint() netip.Addr { return s.client().Next() }
func (s stack) virtual() netip.Addr  { return s.endpoint().Next() }

// stacks are those that the cluster uses.
func (t *trial) stacks() []stack {
	var stacks []stack
	if t.IPv4 {
		stacks = append(stacks, ipv4)
	}
	if t.IPv6 {
		stacks = append(stacks, ipv6)
	}
	return stacks
}

func (t *trial) uses(s stack) bool { return s == ipv4 && t.IPv4 || s == ipv6 && t.IPv6 }

// families are those whose own modules can be tried: kube-proxy writes rules for both wherever the kernel has both.
func (t *trial) families() []stack {
	if t.IPv6 || exists("/proc/sys/net/ipv6") {
		return []stack{ipv4, ipv6}
	}
	return []stack{ipv4}
}

// loopback is the first link of every namespace.
func loopback() netlink.Link { return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}} }

func (t *trial) prepareNamespace() {
	// The ingress qdisc goes first, because a link that is up has to be halted for it.
	t.tryTrafficControl()
	t.do("bring up the loopback link", "", func() error { return netlink.LinkSetUp(loopback()) })
	if t.IPv6 {
		// A new namespace can start with IPv6 off on a host that has turned it on. If it stays off, the next step says so.
		_ = setSysctl("ipv6/conf/all/disable_ipv6", "0")
	}
	for _, s := range t.stacks() {
		t.do("add "+s.name+" addresses", "", func() error {
			// The kernel adds the route to an IPv6 address in the background; this one is there at once.
			everyAddress := &netlink.Route{LinkIndex: 1, Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: unix.RT_SCOPE_HOST, Dst: ipNet(s.network)}
			// Masquerade falls back on a link's first address, which must not be the client's.
			return errors.Join(addAddress(loopback(), s.endpoint()), addAddress(loopback(), s.client()), netlink.RouteAdd(everyAddress))
		})
	}
}

func addAddress(link netlink.Link, address netip.Addr) error {
	return netlink.AddrAdd(link, &netlink.Addr{IPNet: ipNet(netip.PrefixFrom(address, address.BitLen())), Flags: unix.IFA_F_NODAD})
}

func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

// setSysctl writes a key under net, which is the calling thread's namespace's own.
func setSysctl(key, value string) error {
	return os.WriteFile("/proc/sys/net/"+key, []byte(value), 0o600)
}

// serve builds a Service and connects to it. Nothing listens at the virtual address, so only the datapath can answer.
func (t *trial) serve(s stack) {
	target, masquerades := netip.AddrPortFrom(s.virtual(), servicePort), false
	step := fmt.Sprintf("connect to an %s Service through %s", s.name, t.Datapath)
	switch t.Datapath {
	case node.NFTables:
		masquerades = t.buildNFTService(s)
	case node.IPTables:
		masquerades = t.buildIPTablesService(s)
	case node.IPVS:
		masquerades = t.buildIPVSService(s)
	default:
		target, step = netip.AddrPortFrom(s.endpoint(), endpointPort), "connect over "+s.name+" loopback"
	}
	t.do(step, "", func() error {
		translated, err := s.connect(target)
		if err == nil && masquerades && !translated {
			return errors.New("the connection was not masqueraded")
		}
		return err
	})
}
