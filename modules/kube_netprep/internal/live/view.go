// Package live is the doctor's reasoning: what runs on a node, what differs between nodes, and why a test failed.
// It touches no machine.
//
// Each node makes a View of itself, and tells the others its Card. It then makes its Trials, and sends them in a Report
// with the causes that it can see alone. Diagnose sets the reports side by side.
package live

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// View is what a node shows at one moment.
type View struct {
	// Host is the node's name in the report, and NodeName its name in Kubernetes.
	Host, NodeName string
	// Agent is zero on a host that is no node.
	Agent  catalog.Agent
	Plugin catalog.Running
	// Programs holds the state of those that run.
	Programs map[string]ProgramState
	// LacksAPIServer says that it is of the control plane, and that its API server does not run.
	LacksAPIServer bool

	// Addresses has the node's address in each IP stack of its pods. Networks are all that its own interfaces have.
	Addresses []netip.Addr
	Networks  []HostAddress
	// Subnets hold this node's pods, and PodNetworks those of the cluster, where the plugin says so.
	Subnets, PodNetworks []netip.Prefix
	Tunnels              []Tunnel
	Bridge               Bridge
	Routes               []Route
	Routing              node.Routing
	// NotForwarding are the sysctls that keep pod traffic from being forwarded.
	NotForwarding []string

	Pods []Pod
	// Strays counts the interfaces that lead to a pod which was not found.
	Strays int

	// Proxies holds the rules of each mode that has some. The first is the one in use.
	Proxies []Proxy
	// ProxyLags says that kube-proxy itself reports rules that it cannot write. FatalSets would then explain that.
	ProxyLags bool
	FatalSets []node.Object
	// ProxyUnread says why the rules could not be read.
	ProxyUnread string
	DNS         DNS
	CNI         CNI
	Tables      []Table
}

// ProgramState is empty for a program that does not run.
type ProgramState string

// A program is frozen after SIGSTOP.
const (
	Running ProgramState = "running"
	Frozen  ProgramState = "frozen"
)

// HostAddress is an address of an interface that the cluster did not make.
type HostAddress struct {
	Prefix netip.Prefix `json:"prefix"`
	Link   string       `json:"link"`
}

// Tunnel is one of the plugin's tunnel interfaces.
type Tunnel struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	Up   bool   `json:"up"`
	Port uint16 `json:"port"`
	ID   int    `json:"id"`
	MAC  string `json:"mac"`
	// Local is where its outer packets come from, if it has chosen. Inner is its own address among the pods.
	Local netip.Addr `json:"local"`
	Inner netip.Addr `json:"inner"`
	// Neighbours and Remotes are its permanent neighbour entries and its FDB, which only its own node needs.
	Neighbours map[netip.Addr]string `json:"neighbours,omitempty"`
	Remotes    map[string]netip.Addr `json:"remotes,omitempty"`
}

// Bridge joins the node's pods. Its Name is empty where there is none.
type Bridge struct {
	Name      string
	Up        bool
	Addresses []netip.Prefix
	// Unfiltered are the sysctls that keep bridged packets from passing netfilter.
	Unfiltered []string
}

// Route is one of the main table.
type Route struct {
	To      netip.Prefix
	Gateway netip.Addr
	// Link is empty for a route that leads nowhere, such as a blackhole.
	Link string
}

// Pod is a network namespace that the plugin has attached to the node.
type Pod struct {
	// Name is NAMESPACE/NAME, or empty when the runtime's cache does not have it.
	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
	// Space is the path of its namespace, and Link the host's end of its interface.
	Space string `json:"space,omitempty"`
	Link  string `json:"link,omitempty"`
	// Flaw is what is wrong with its wiring, if anything.
	Flaw PodFlaw `json:"flaw,omitempty"`
}

// PodFlaw is said of a pod.
type PodFlaw string

// The flaws.
const (
	LinkDown  PodFlaw = "its interface on the node is down"
	OffBridge PodFlaw = "its interface is not on the bridge"
	DownIn    PodFlaw = "its own interface is down"
	NoWayOut  PodFlaw = "it has no default route"
)

// Address is the pod's in one IP stack, and is not valid when it has none there.
func (p Pod) Address(ipv6 bool) netip.Addr { return ofStack(p.Addresses, ipv6) }

// String names the pod for a person.
func (p Pod) String() string {
	if p.Name == "" {
		return "the pod at " + p.Addresses[0].String()
	}
	return "pod " + p.Name
}

func ofStack(addresses []netip.Addr, ipv6 bool) netip.Addr {
	address, _ := lists.Find(addresses, func(a netip.Addr) bool { return a.Is6() == ipv6 })
	return address
}

// DNS is what pods are told.
type DNS struct {
	Server netip.Addr
	Domain string
	// Cached says that Server is a cache on the node itself.
	Cached bool
	// Upstreams are the resolvers that kubelet hands to the DNS servers, from the file UpstreamFile.
	Upstreams    []netip.Addr
	UpstreamFile string
}

// CNI is what the container runtime needs to give a new pod its network.
type CNI struct {
	// Unread says why the runtime's settings are not known. All else is then zero.
	Unread string
	// Config is the file in ConfigDirectory that counts, if there is one, and Invalid says what is wrong with it.
	ConfigDirectory, Config, Invalid string
	// Programs are those that the configuration needs, and Missing those of them that no directory of Directories has.
	Directories, Programs, Missing []string
	// Elsewhere holds the path of each missing program that another directory has.
	Elsewhere []string
	// MissingFile is one that a program reads.
	MissingFile string
	// LeaseDirectory is where host-local keeps the Leases. It is empty when another program hands out the addresses.
	LeaseDirectory string
	Leases         []netip.Addr
	// Ranges holds how many addresses the configuration allows in an IP stack, where it names fewer than the subnet has.
	Ranges map[int]int
	// LookedAt is the time of the look, in seconds since 1970.
	LookedAt int64
}

// Table is a table of the kernel that can fill up.
type Table struct {
	Check, Name string
	// Sysctl sets the Limit, which is 0 when the table could not be read.
	Sysctl      string
	Used, Limit int
}

// Card is what a node tells the others about itself.
type Card struct {
	Host      string         `json:"host"`
	Number    uint16         `json:"number"`
	Addresses []netip.Addr   `json:"addresses"`
	Subnets   []netip.Prefix `json:"subnets"`
	Tunnels   []Tunnel       `json:"tunnels"`
	// Anchors are the pods in which the responder listens, and from which it connects.
	Anchors []Pod `json:"anchors"`
}

// Card leaves out what only the node itself needs.
func (v *View) Card(number uint16, anchors []Pod) Card {
	return Card{
		Host: v.Host, Number: number, Addresses: v.Addresses, Subnets: v.Subnets,
		Tunnels: lists.Map(v.Tunnels, func(t Tunnel) Tunnel { t.Neighbours, t.Remotes = nil, nil; return t }),
		Anchors: lists.Map(anchors, func(p Pod) Pod { return Pod{Name: p.Name, Addresses: p.Addresses} }),
	}
}

// tunnel returns the tunnel for the pods of an IP stack.
func (c Card) tunnel(ipv6 bool) (Tunnel, bool) {
	return lists.Find(c.Tunnels, func(t Tunnel) bool { return t.Inner.IsValid() && t.Inner.Is6() == ipv6 })
}

// IsNode reports whether the host has joined a cluster.
func (v *View) IsNode() bool { return v.Agent.Unit != "" }

// PodAt returns the pod that has the address.
func (v *View) PodAt(address netip.Addr) (Pod, bool) {
	return lists.Find(v.Pods, func(p Pod) bool { return slices.Contains(p.Addresses, address) })
}

// podAddresses are all that the node itself answers for among the pods.
func (v *View) podAddresses() (all []netip.Addr) {
	for _, pod := range v.Pods {
		all = append(all, pod.Addresses...)
	}
	for _, tunnel := range v.Tunnels {
		all = append(all, tunnel.Inner)
	}
	return append(all, lists.Map(v.Bridge.Addresses, netip.Prefix.Addr)...)
}

// routeTo returns the longest route of the main table.
func (v *View) routeTo(address netip.Addr) (best Route, found bool) {
	for _, route := range v.Routes {
		if route.To.Contains(address) && (!found || route.To.Bits() > best.To.Bits()) {
			best, found = route, true
		}
	}
	return best, found
}

// lent are the addresses of the node's subnets that another node's pod has borrowed, as some plugins allow.
func (v *View) lent() []netip.Addr {
	routes := lists.Where(v.Routes, func(r Route) bool { return r.To.IsSingleIP() && r.Gateway.IsValid() && holds(v.Subnets, r.To.Addr()) })
	return lists.Map(routes, func(r Route) netip.Addr { return r.To.Addr() })
}

func holds(networks []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(address) })
}
