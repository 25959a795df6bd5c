// Package catalog is data: what each kube-proxy mode, network plugin, add-on, installer and distribution needs or offers.
// No other package names a plugin.
package catalog

import (
	"path"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Component is one user of the host's network stack. Each row stands alone: it lists all that it needs, even what
// another row usually brings.
type Component struct {
	// Name stands in needed_by, and Variant tells the rows of one name apart.
	Name, Variant string
	Why           string
	Evidence      Evidence

	// When selects an add-on's row, and WhenText says the same for the manual.
	When     func(Cluster) bool
	WhenText string
	// Loses makes the whole row optional. It is the feature that a host goes without when it lacks one of the modules.
	Loses string
	// Seldom says that few clusters use that feature, so its loss is only info.
	Seldom bool
	// ReplacesProxy says that a cluster with this row has no kube-proxy.
	ReplacesProxy bool

	Kernel   KernelMinimum
	Modules  []string
	Optional []Optional
	// IPv6Modules are required with ipv6_stack. When BothStacks is set, they are required wherever the kernel has IPv6 on.
	IPv6Modules []string
	BothStacks  bool
	// IPTables are the tables that it writes through iptables, which takes a back end and the iptables program.
	IPTables []string
	// Tools are further programs, by the name of their executable.
	Tools []string
	// Sysctls are all set to 1. Those of an IP stack that is off are left out.
	Sysctls []string
	Bridge  BridgeNeed

	Flows []Flow
	// Interfaces are the patterns of the names that NetworkManager and systemd-networkd must leave alone.
	Interfaces []string
	// OwnsRoutes says that systemd-networkd would remove its routes and rules as foreign.
	OwnsRoutes bool

	// The rest is set in a plugin's row alone.

	// Dataplane is a value of network_dataplane. The first row of a plugin has its usual one.
	Dataplane string
	// ImpliedBy names a boolean option that selects this row, whatever network_dataplane says.
	ImpliedBy string
	// FollowsProxy says that newer releases take this data plane by themselves when kube-proxy is in the mode of that name.
	FollowsProxy bool
	// Overheads holds, by tunnel, the bytes that it adds to the standard ones.
	Overheads map[string]int
	// Tunnel is the usual one, and TunnelPorts holds the ports that differ from a tunnel's standard ones.
	Tunnel      string
	TunnelPorts map[string]string
	// TunnelInterfaces holds the patterns of the names that it gives its tunnels.
	TunnelInterfaces []string
	// TunnelUses says what each of those is for, where it has one for each kind of tunnel.
	TunnelUses map[string]TunnelUse
	// Takes is how it picks its address on a host.
	Takes AddressChoice
	// VXLANID is the usual id of its VXLAN interface. It is 0 when that takes every id, and so shares its port with none.
	VXLANID uint32
	// Chains are the rows of the CNI plugins that it runs after itself.
	Chains []Component
	Pods   Pods
}

// Title names the row in the manual and in tests.
func (c Component) Title() string { return strings.TrimSuffix(c.Name+", "+c.Variant, ", ") }

// Makes reports whether a plugin gives such a name to a tunnel, to its pods' bridge or to a pod's interface.
func (c Component) Makes(link string) bool {
	return c.Pods.Interface != "" && strings.HasPrefix(link, c.Pods.Interface) || Matches(c.TunnelInterfaces, link)
}

// Matches reports whether one of the patterns matches a name.
func Matches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	})
}

// Uses reports whether the row needs a program on the host.
func (c Component) Uses(tool string) bool {
	return c.Loses == "" && (slices.Contains(c.Tools, tool) || tool == "iptables" && len(c.IPTables) > 0)
}

// Evidence says how we know that a row is enough.
type Evidence string

// The kinds of evidence, from the strongest.
const (
	Tested   Evidence = "A test runs the real program on a prepared host that can load no further module."
	Measured Evidence = "It was measured once against the real program. No test here runs that program."
	Read     Evidence = "It was only read from the program's source and documentation."
)

// KernelMinimum is the oldest kernel that will do. The zero value means any.
type KernelMinimum struct {
	Version node.Version
	// EnterpriseLinux is the first release whose older kernel has what is needed as a backport.
	EnterpriseLinux node.Version
}

// MetBy is true when the version cannot be read.
func (k KernelMinimum) MetBy(release string, distro node.Distro) bool {
	backported := k.EnterpriseLinux != node.Version{} && EnterpriseRelease(distro) != 0 && !strings.Contains(release, "uek") &&
		// CentOS Stream names only the major release, and is ahead of every minor one.
		(!node.VersionOf(distro.VersionID).Before(k.EnterpriseLinux) || distro.ID == "centos" && EnterpriseRelease(distro) == k.EnterpriseLinux[0])
	return backported || !node.VersionOf(release).Before(k.Version)
}

// Optional is a module that a component can do without. Its absence is silent when Loses is empty.
type Optional struct{ Module, Loses string }

// ModulesOf returns the names of optional modules.
func ModulesOf(optional []Optional) []string {
	return lists.Map(optional, func(o Optional) string { return o.Module })
}

// BridgeNeed says whether a plugin needs bridged traffic to pass through netfilter.
type BridgeNeed string

// The zero BridgeNeed leaves br_netfilter alone.
const (
	BridgeRequired     BridgeNeed = "yes"
	BridgeWithTunnel   BridgeNeed = "with a tunnel"
	BridgeWhenPossible BridgeNeed = "where the kernel has it"
)

// Flow is traffic that a host with this component must accept.
type Flow struct {
	Protocol node.Protocol
	// Ports is a port, a range, APIServerPort or NodePorts.
	Ports string
	// MovedBy names the plugin's option that gives another port.
	MovedBy string
	From    node.Source
	// Role limits it to the hosts that have this role.
	Role node.Role
}

// These stand for the ports that an option gives.
const (
	APIServerPort = "kube_apiserver_port"
	NodePorts     = "kube_apiserver_node_port_range"
)

func betweenNodes(protocol node.Protocol, ports string) Flow {
	return Flow{Protocol: protocol, Ports: ports, From: node.FromNodes}
}

func (f Flow) on(role node.Role) Flow {
	f.Role = role
	return f
}

// Pods says how a plugin attaches pods to the host.
type Pods struct {
	// Interface is the host's side: a bridge's name, or the beginning of each veth's. It is empty when that is not known.
	Interface string
	Bridged   bool
	// SingleAddress says that a pod's address is a /32 or a /128.
	SingleAddress bool
	// OnHostNetwork says that pods may take their addresses from the host's own network.
	OnHostNetwork bool
	// Forward is the accept that the plugin adds to the FORWARD chain of iptables' own filter table.
	Forward Placement
	// AdmitsTunnel says that it also accepts its tunnel in the INPUT chain of that table.
	AdmitsTunnel bool
	// AdmitsPods says that, as it is usually set up, it accepts its pods' traffic first of all in that chain.
	AdmitsPods bool
	// MayAdmitPods says that it does so or not, depending on who installed it.
	MayAdmitPods bool
	// AcceptsOwnPodsOnly says that its accept in FORWARD holds only for what comes from or goes to a pod on this node.
	AcceptsOwnPodsOnly bool
	// RoutedElsewhere says that the host's routes to pods lead to another interface than the one that their packets come from.
	RoutedElsewhere bool
	// CrossSubnet says that it uses its tunnel only to reach another subnet.
	CrossSubnet bool
	// OwnRules are the patterns of the chains, tables and comments of the rules by which it polices its cluster. They turn
	// away a pod or a node that it does not know, such as a test's, so what they do is no fault of the host.
	OwnRules []string
	// Switched says that eBPF programs or a virtual switch carry packets between pods, and not the host's routing.
	Switched bool
}

// Placement is where in a chain a plugin puts the rule that accepts its traffic.
type Placement string

// The zero Placement is no rule. An appended rule beats a drop policy, but not an earlier rule that rejects.
const (
	Appended Placement = "appended"
	Inserted Placement = "inserted"
)

// The lists that rows share.
var (
	conntrackModules = []string{"nf_conntrack", "nf_conntrack_netlink"}
	usualTables      = []string{"filter", "nat", "mangle"}
	allTables        = []string{"filter", "nat", "mangle", "raw"}
)

// names splits a list of module names.
func names(text string) []string { return strings.Fields(text) }
