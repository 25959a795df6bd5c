// Package podpath says how pods will be attached to a host, and what the host path test is to try there. It touches no machine.
package podpath

import (
	"net/netip"
	"path"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

// standIns are the networks for benchmarks, from which the test takes addresses when the pod subnets are not known.
var standIns = map[bool]netip.Prefix{false: netip.MustParsePrefix("198.19.255.0/24"), true: netip.MustParsePrefix("2001:2::/64")}

// Applies reports whether the host will route for pods.
func Applies(p *profile.Profile) bool { return !p.EtcdOnly && !p.Plugin.Pods.OnHostNetwork }

// Stacks has false for IPv4 and true for IPv6, for those that are on.
func Stacks(p *profile.Profile) []bool {
	return lists.Where([]bool{false, true}, func(ipv6 bool) bool { return ipv6 && p.Options.IPv6 || !ipv6 && p.Options.IPv4 })
}

// OfStack returns the networks of one IP stack.
func OfStack(networks []netip.Prefix, ipv6 bool) []netip.Prefix {
	return lists.Where(networks, func(network netip.Prefix) bool { return network.Addr().Is6() == ipv6 })
}

// Subnet is the network from which the test pods of a stack get their addresses.
func Subnet(p *profile.Profile, ipv6 bool) netip.Prefix {
	return append(OfStack(p.Options.PodSubnets, ipv6), standIns[ipv6])[0]
}

// NodeAddress falls back on the host's first address when it has no default route. It is not valid without any.
func NodeAddress(p *profile.Profile, facts *node.Facts, ipv6 bool) netip.Addr {
	candidates := slices.Clone(p.Options.NodeAddresses)
	for _, link := range facts.Network.Links {
		candidates = append(candidates, lists.Map(link.Addresses, netip.Prefix.Addr)...)
	}
	address, _ := lists.Find(candidates, func(a netip.Addr) bool { return a.Is6() == ipv6 && a.IsGlobalUnicast() })
	return address
}

// OfPlugin reports whether the plugin makes interfaces with such a name.
func OfPlugin(p *profile.Profile, link string) bool {
	return slices.ContainsFunc(slices.Concat(p.Plugin.TunnelInterfaces, p.Plugin.Interfaces), func(pattern string) bool {
		matches, _ := path.Match(pattern, link)
		return matches
	})
}
