package podpath

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

// The ports on which the second pod of the test listens. They stand for whatever pods serve, and for DNS.
const (
	TCPPort = 8080
	UDPPort = 53
)

// Test describes the test that sends pod traffic through the host's own firewall and routes. It holds only plain values.
type Test struct {
	Stacks []Stack
	// NodePorts are the TCP ports of the node that a pod must reach.
	NodePorts []uint16
	// PodLink is the name of the pods' bridge if they are Bridged, and otherwise how the name of each pod's interface begins.
	// It is empty when that is not known.
	PodLink string
	Bridged bool
}

// Stack is one IP stack of the test.
type Stack struct {
	Pods netip.Prefix
	// Node is the node's address. Without one, only the way from pod to pod is tested.
	Node netip.Addr
}

// TestFor describes the test for a host.
func TestFor(p *profile.Profile, facts *node.Facts) Test {
	test := Test{NodePorts: NodePorts(p), PodLink: p.Plugin.Pods.Interface, Bridged: p.Plugin.Pods.Bridged}
	for _, ipv6 := range Stacks(p) {
		test.Stacks = append(test.Stacks, Stack{Subnet(p, ipv6), NodeAddress(p, facts, ipv6)})
	}
	return test
}

// NodePorts are kubelet's port, and the API server's unless the node is known to be no control plane.
func NodePorts(p *profile.Profile) []uint16 {
	if len(p.Options.Roles) == 0 || slices.Contains(p.Options.Roles, node.ControlPlane) {
		return lists.Union([]uint16{p.Options.APIServerPort}, catalog.KubeletPort)
	}
	return []uint16{catalog.KubeletPort}
}

// IsWanted reports whether the test belongs to a run on this host. On a node in use, its pods would get in the plugin's way.
func IsWanted(p *profile.Profile) bool { return Applies(p) && !p.InUse && p.Options.Verify != "never" }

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

// Record is what to keep of the test's outcome. Forwarding is not part of the host's digest: a host where it is off has
// a change pending, and the run that makes the change tests again.
func Record(p *profile.Profile, facts *node.Facts) node.HostPathRecord {
	test := TestFor(p, facts)
	routes := lists.Where(facts.Network.Routing.Routes, func(route node.TableRoute) bool {
		return slices.ContainsFunc(test.Stacks, func(s Stack) bool { return route.Destination.Overlaps(s.Pods) || route.Destination.Contains(s.Node) })
	})
	return node.HostPathRecord{
		Needs:  node.Digest(test, facts.Kernels.Current.Release),
		Host:   node.Digest(facts.Network.Routing.Rules, routes, facts.Network.HasLink(test.PodLink), facts.Rules.Digest),
		Losses: facts.HostPath.Losses, PodLinkTaken: facts.HostPath.PodLinkTaken,
	}
}

// Recall returns what the last test still says of the host. A run that cannot test again keeps even a stale loss.
func Recall(p *profile.Profile, facts *node.Facts) node.HostPath {
	last, now := facts.Record.HostPathTest, Record(p, facts)
	lost, stale := len(last.Losses) > 0, last.Host != now.Host
	switch {
	case !IsWanted(p), last.Needs != now.Needs && (last.Needs != "" || !lost):
		return node.HostPath{}
	case lost && facts.Inert, !stale && facts.Rules.Digest != "":
		return node.HostPath{Tested: true, Recalled: true, Stale: stale, Losses: last.Losses, PodLinkTaken: last.PodLinkTaken}
	}
	return node.HostPath{Stale: stale}
}
