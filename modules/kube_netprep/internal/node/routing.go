package node

import "net/netip"

// MainTable is the number of the routing table in which plugins put their routes.
const MainTable = 254

// Routing is the policy routing of this network namespace: what "ip rule" and "ip route show table all" print.
type Routing struct {
	// Rules are in the order in which the kernel tries them. A kernel without policy routing has none.
	Rules  []RoutingRule
	Routes []TableRoute
}

// RouteKind is what a rule or a route does with a packet, in the words of the ip command.
type RouteKind string

// The kinds that let a packet go on. All others, such as "blackhole", "unreachable" and "prohibit", refuse it.
const (
	Lookup  RouteKind = "lookup"
	Goto    RouteKind = "goto"
	Nop     RouteKind = "nop"
	Unicast RouteKind = "unicast"
	Local   RouteKind = "local"
	Throw   RouteKind = "throw"
)

// RoutingRule is a line of "ip rule".
type RoutingRule struct {
	IPv6     bool
	Priority uint32

	// From and To are not valid where the rule matches all addresses.
	From, To       netip.Prefix
	Mark, MarkMask uint32
	// Incoming is an interface's name. "lo" stands for what the host itself sends.
	Incoming string
	// Selective says that it also matches on something else, such as a port or a user.
	Selective bool
	Inverted  bool

	Kind RouteKind
	// Table is for Lookup, and Target is the priority that a Goto leads to.
	Table, Target uint32
	// ShortestPrefix is one more than suppress_prefixlength, and 0 without it.
	ShortestPrefix int
}

// TableRoute is a route of any table.
type TableRoute struct {
	Table       uint32
	Destination netip.Prefix
	Metric      uint32
	Kind        RouteKind
	// Protocol says who added it, as "proto" does in the ip command.
	Protocol uint8
	// Link is that of the first next hop.
	Link string
}
