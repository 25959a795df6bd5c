package modeswitch

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/host/network"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Evidence is what a node shows of the way in which its Services are used.
type Evidence struct {
	Hostname string `json:"hostname"`
	// Mode is the one that kube-proxy reports, or empty.
	Mode      node.Mode    `json:"mode"`
	Addresses []netip.Addr `json:"addresses"`
	// HasAdmin says that kubeadm's admin.conf is here.
	HasAdmin bool `json:"has_admin"`
	// Uses are the node's own addresses and ports at which connections were passed on to another.
	Uses []Use `json:"uses"`
	// LocalhostPackets is kube-proxy's own count of the calls to NodePorts on localhost since the node booted.
	LocalhostPackets int `json:"localhost_packets"`
	// OpenConnections counts the TCP connections through kube-proxy's IPVS services.
	OpenConnections int `json:"open_connections"`
	// DropsForwarded says that iptables' FORWARD chain has the policy DROP, which kube-proxy's accept rules overrule.
	DropsForwarded bool `json:"drops_forwarded"`
}

// Use counts the connections to one address and port.
type Use struct {
	Address     netip.Addr `json:"address"`
	Port        uint16     `json:"port"`
	Connections uint64     `json:"connections"`
}

func look() (*Evidence, error) {
	proxy := observeProxy()
	e := &Evidence{Mode: proxy.mode, HasAdmin: hostfs.Host.Exists("/etc/kubernetes/admin.conf"), Uses: []Use{}}
	e.Hostname, _ = os.Hostname()
	e.Addresses, _ = addresses()
	if e.Mode == "" {
		return e, nil
	}
	e.LocalhostPackets = int(proxy.series("iptables_localhost_nodeports_accepted_packets_total")[""])
	e.DropsForwarded = slices.ContainsFunc(ruleset.Snapshot(netfilter.Observe()).Bases, func(b rules.Base) bool {
		return b.Table == "filter" && b.Name == "FORWARD" && b.DropPolicy
	})

	count := translatedFlows
	if e.Mode == node.IPVS {
		count, e.OpenConnections = balancedFlows, openConnections()
	}
	counts, err := count()
	if err != nil {
		return nil, fmt.Errorf("the connections to NodePorts cannot be listed: %w", err)
	}
	for at, connections := range counts {
		if connections > 0 && (at.Addr().IsLoopback() || slices.Contains(e.Addresses, at.Addr())) {
			e.Uses = append(e.Uses, Use{at.Addr(), at.Port(), connections})
		}
	}
	return e, nil
}

// addresses returns the host's own, and those that ipvs mode has put on its interface.
func addresses() (own []netip.Addr, ofServices map[netip.Addr]bool) {
	ofServices = map[netip.Addr]bool{}
	for _, link := range network.Observe().Links {
		for _, address := range lists.Map(link.Addresses, netip.Prefix.Addr) {
			if link.Name == catalog.IPVSLink {
				ofServices[address] = true
			} else if address.IsGlobalUnicast() {
				own = append(own, address)
			}
		}
	}
	return own, ofServices
}

// translatedFlows counts what conntrack remembers, which is the open connections and those of the last two minutes.
func translatedFlows() (map[netip.AddrPort]uint64, error) {
	counts := map[netip.AddrPort]uint64{}
	for _, family := range []netlink.InetFamily{unix.AF_INET, unix.AF_INET6} {
		flows, err := netlink.ConntrackTableList(netlink.ConntrackTable, family)
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return nil, err
		}
		for _, flow := range flows {
			if to, valid := netip.AddrFromSlice(flow.Forward.DstIP); valid && (!flow.Forward.DstIP.Equal(flow.Reverse.SrcIP) || flow.Forward.DstPort != flow.Reverse.SrcPort) {
				counts[netip.AddrPortFrom(to.Unmap(), flow.Forward.DstPort)]++
			}
		}
	}
	return counts, nil
}
