// Package podpath decides what the host path test tries for a profile, and how much each loss proves. It touches no machine.
package podpath

import (
	"net/netip"
	"path"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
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

// Peers are the other nodes, or the networks that hold them.
func Peers(p *profile.Profile) []netip.Prefix {
	return lists.Where(p.Options.ClusterNodes, func(n netip.Prefix) bool {
		return slices.Contains(Stacks(p), n.Addr().Is6()) && (!n.IsSingleIP() || !slices.Contains(p.Options.NodeAddresses, n.Addr()))
	})
}

// OfPlugin reports whether the plugin makes interfaces with such a name.
func OfPlugin(p *profile.Profile, link string) bool {
	return slices.ContainsFunc(slices.Concat(p.Plugin.TunnelInterfaces, p.Plugin.Interfaces), func(pattern string) bool {
		matches, _ := path.Match(pattern, link)
		return matches
	})
}

// Test describes the test for a host.
func Test(p *profile.Profile, facts *node.Facts) node.HostPathTest {
	pods := p.Plugin.Pods
	test := node.HostPathTest{
		NodePorts: []uint16{catalog.KubeletPort}, PodLink: pods.Interface, Bridged: pods.Bridged,
		PluginAppends: pods.Forward == catalog.Appended, PluginInserts: pods.Forward == catalog.Inserted, PluginRules: pods.OwnRules,
		FromNodes: lists.Where(p.Flows, func(f node.Flow) bool { return f.From == node.FromNodes }),
	}
	if len(p.Options.Roles) == 0 || slices.Contains(p.Options.Roles, node.ControlPlane) {
		test.NodePorts = lists.Union([]uint16{p.Options.APIServerPort}, catalog.KubeletPort)
	}
	for _, ipv6 := range Stacks(p) {
		stack := node.PathStack{Pods: Subnet(p, ipv6), StandIn: len(OfStack(p.Options.PodSubnets, ipv6)) == 0, Node: NodeAddress(p, facts, ipv6)}
		for _, link := range facts.Network.Links {
			// A single address says nothing of where the other nodes are.
			if own, has := lists.Find(link.Addresses, func(a netip.Prefix) bool { return a.Addr() == stack.Node }); has && !own.IsSingleIP() {
				stack.Peers, stack.Uplink = own.Masked(), link.Name
			}
		}
		stack.Peers = append(OfStack(Peers(p), ipv6), stack.Peers)[0]
		test.Stacks = append(test.Stacks, stack)
	}
	return test
}

// Obstacle says why the test must not run. usable are the planned modules that the kernel has.
func Obstacle(p *profile.Profile, facts *node.Facts, usable []string, findings []node.Finding) string {
	needed := []string{"veth"}
	if p.Plugin.Pods.Bridged {
		needed = append(needed, "bridge")
	}
	for _, module := range needed {
		state := facts.Kernels.Current.Modules[module].State
		if state != node.Loaded && state != node.Builtin && !facts.Kernels.Monolithic && !slices.Contains(usable, module) {
			return "the test needs the module " + module + ", which is not loaded and which no known plugin or additional_modules asks for"
		}
	}
	for _, pods := range p.Options.PodSubnets {
		if slices.ContainsFunc(findings, func(f node.Finding) bool { return f.Code == finding.SubnetOverlap && f.Subject == pods.String() }) {
			return "the test would take addresses from " + pods.String() + ", which other hosts may have"
		}
	}
	return ""
}

// Needs is the test without what only the reading of the rules uses.
func Needs(test node.HostPathTest) node.HostPathTest {
	test.FromNodes, test.Stacks = nil, lists.Map(test.Stacks, func(s node.PathStack) node.PathStack { s.Peers, s.Uplink = netip.Prefix{}, ""; return s })
	return test
}

// Surroundings is what the outcome of a test depends on, beside the firewall's rules. It holds only plain values.
// Forwarding is left out: a host where it is off has a change pending, and the run that makes the change tests again.
func Surroundings(test node.HostPathTest, facts *node.Facts) []any {
	routes := lists.Where(facts.Network.Routing.Routes, func(route node.TableRoute) bool {
		return slices.ContainsFunc(test.Stacks, func(s node.PathStack) bool {
			return route.Destination.Overlaps(s.Pods) || route.Destination.Contains(s.Node)
		})
	})
	taken := slices.ContainsFunc(facts.Network.Links, func(link node.Link) bool { return link.Name == test.PodLink })
	return []any{facts.Network.Routing.Rules, routes, taken}
}
