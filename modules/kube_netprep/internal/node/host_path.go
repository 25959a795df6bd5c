package node

import "net/netip"

// HostPathTest describes the test that sends pod traffic through the host's own firewall and routes.
type HostPathTest struct {
	Stacks []PathStack
	// NodePorts are the TCP ports of the node that a pod must reach.
	NodePorts []uint16
	// PodLink is the name of the pods' bridge if they are Bridged, and otherwise how the name of each pod's interface begins.
	// It is empty when that is not known.
	PodLink string
	Bridged bool
	// PluginAppends and PluginInserts say that the plugin will accept pod traffic in chain FORWARD of iptables' filter
	// table, with a rule after or before all others.
	PluginAppends, PluginInserts bool
	// PluginRules are the patterns of the plugin's own rules, for FilterRule.IsOneOf.
	PluginRules []string
	// FromNodes are the flows that other nodes must get through. No packet can try them here, so the rules are read.
	FromNodes []Flow
}

// PathStack is one IP stack of the test.
type PathStack struct {
	Pods netip.Prefix
	// StandIn says that the pods' real addresses are not known.
	StandIn bool
	// Node is the node's address. Without one, only the way from pod to pod is tested.
	Node netip.Addr
	// Peers is another node or a network of them, and Uplink the interface by which they arrive, where those are known.
	Peers  netip.Prefix
	Uplink string
}

// Leg is a connection that the test makes.
type Leg string

// The legs, as a sentence names them.
const (
	PodToPod  Leg = "from one pod to another"
	PodToNode Leg = "from a pod to the node"
	NodeToPod Leg = "from the node to a pod"
)

// HostPath is what is known of the way through the host.
type HostPath struct {
	// Tested says that packets were sent. No Losses then means that every connection worked, or will once the plugin has
	// added its rules. Without packets the Losses are those that the rules make certain, and there may be more.
	Tested bool
	Losses []Loss
	Closed []ClosedFlow
	// Skipped says why a test that was due could not run.
	Skipped string
	// PodLinkTaken says that the host already has the pods' bridge, so that the test had to use another name.
	PodLinkTaken bool
}

// ClosedFlow is a flow from other nodes that a rule is sure to take.
type ClosedFlow struct {
	Flow Flow
	IPv6 bool
	Rule FilterRule
}

// Loss is a connection that failed. At most one of Rule, Detour and Suspects is set.
type Loss struct {
	Leg  Leg
	From netip.Addr
	To   netip.AddrPort
	// Symptom is what the connecting side saw, such as "connection refused". It is empty when no answer came.
	Symptom string

	// Rule took a packet of the connection, or else, with Discovery, one of the IPv6 neighbour discovery before it.
	Rule      *FilterRule
	Discovery bool
	// Detour says that the host's routes lead elsewhere, so that no packet was sent.
	Detour *Detour
	// Suspects are the chains on the way that can drop packets and could not be traced.
	Suspects []FilterChain

	// Doubt says why the connection may work all the same once the plugin has added its rules.
	Doubt string
}

// Detour is where the kernel routes a packet for a pod, when that is not the pod's interface.
type Detour struct {
	From, To netip.Addr
	// Table and Link are set when there is a route, and Refusal is the kernel's answer when there is none.
	Table         int
	Link, Refusal string
}
