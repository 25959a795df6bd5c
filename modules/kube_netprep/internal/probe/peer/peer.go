// Package peer is a host's part of the connectivity test and of the doctor, which adds rows for the pods that run.
//
// The controller visits each host three times. The first visit starts a responder, the second sets it probing its
// peers, and the third collects what it saw and stops it. A responder judges nothing: the controller finds the causes
// by setting the reports of all hosts side by side. schemas/responder.json describes what it is sent.
package peer

import (
	"net/netip"

	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/probe/peer/witness"
)

// Input is what the host's options and facts say about the network that it needs.
type Input struct {
	// Addresses has one node address for each IP stack.
	Addresses []netip.Addr
	// TunnelAddresses are those by which pod traffic leaves the host, in the IP stacks where that is known.
	TunnelAddresses []netip.Addr
	// EtcdClients are those who must reach etcd. Without any, the control plane and etcd's own hosts must.
	EtcdClients []netip.Prefix
	Waived      []node.Code
	Flows       []node.Flow
	Tunnels     []node.Tunnel
	// RoutedPods are the pod subnets, when the plugin sends their addresses over the network without a tunnel.
	RoutedPods []netip.Prefix
	// CrossSubnet says that it does so only within a subnet, and uses its tunnel to cross a router.
	CrossSubnet bool
	NodePorts   node.Ports
	// NodePortsForwarded says that kube-proxy translates them before the host's input rules can see them.
	NodePortsForwarded bool
	InUse, InContainer bool
	// PluginRules are the patterns of the plugin's own firewall rules.
	PluginRules []string
	Pods
	// Loaded holds the kinds of tunnel whose kernel module is loaded or built in.
	Loaded []string
	// Gaps are those that are known beforehand.
	Gaps []Gap
}

// Pods says whether the host counts for the MTU that the report recommends.
type Pods struct {
	RunsPods bool `json:"runs_pods"`
	// KnowsPlugin says that Tunnels is complete.
	KnowsPlugin bool `json:"knows_plugin"`
}

// Gap is something that cannot be tested.
type Gap struct {
	// Check is the name of the check that it leaves untested.
	Check string `json:"check"`
	What  string `json:"what"`
	Why   string `json:"why"`
	Fix   string `json:"fix"`
	// Stack is "IPv4" or "IPv6" when the gap is at one node address.
	Stack string `json:"stack,omitempty"`
}

// Host is the answer to the first visit.
type Host struct {
	Hostname    string `json:"hostname"`
	ProductUUID string `json:"product_uuid"`
	// Strangers are the node addresses that no interface of the host has.
	Strangers []netip.Addr  `json:"strangers"`
	Stacks    []Stack       `json:"stacks"`
	Tunnels   []node.Tunnel `json:"tunnels"`
	Gaps      []Gap         `json:"gaps"`
	InUse     bool          `json:"in_use"`
	// KubeletDown says that the node is in use, and that nothing answers on kubelet's port.
	KubeletDown bool        `json:"kubelet_down"`
	Waived      []node.Code `json:"waived"`
	Pods
	// Live is set for the doctor.
	Live *LiveHost `json:"live,omitempty"`
	// Process is the responder's ID and start time, by which the later visits find its program.
	Process [2]uint64 `json:"process"`
}

// Stack is what a host offers at one node address.
type Stack struct {
	Address netip.Addr   `json:"address"`
	Subnet  netip.Prefix `json:"subnet"`
	// TunnelAddress carries pod traffic, and NIC is its interface. It is usually the node address.
	TunnelAddress netip.Addr `json:"tunnel_address"`
	NIC           NIC        `json:"nic"`
	// Services can be probed, and Ends names the kinds of tunnel that have a test interface.
	Services []Service `json:"services"`
	Ends     []string  `json:"tunnels"`
	// SeesPods says that the host notices a packet with pod addresses.
	SeesPods bool `json:"sees_pods"`
}

// NIC is the interface that carries an address.
type NIC struct {
	Name   string `json:"name"`
	MAC    string `json:"mac"`
	MTU    int    `json:"mtu"`
	Driver string `json:"driver"`
	// Offloads are the settings that bear on tunnels.
	Offloads map[string]bool `json:"offloads"`
}

// Service is one port of a flow, or a protocol without ports.
type Service struct {
	// Flow is such as "2379-2380/tcp".
	Flow     string   `json:"flow"`
	Check    string   `json:"check"`
	NeededBy []string `json:"needed_by"`
	// From says who must reach it. Where that is not every node, Senders may give their addresses.
	From     Need           `json:"from"`
	Senders  []netip.Prefix `json:"senders,omitempty"`
	Protocol uint8          `json:"protocol"`
	Port     uint16         `json:"port"`
	// Foreign says that another program listens, so that only the handshake is tested.
	Foreign bool `json:"foreign"`
	// Tunnel is the kind of tunnel that uses the flow. Such a flow has no answers, only packets in both directions.
	Tunnel string `json:"tunnel"`
	// Forwarded says that the flow need only reach the host, since its input rules never see the real traffic.
	Forwarded bool `json:"forwarded"`
}

// Need is who must be able to reach a service.
type Need string

// The nodes stand in for the clients, but a network may keep them apart. The servers are the control plane and etcd's hosts.
const (
	ofNodes   Need = "nodes"
	ofServers Need = "servers"
	ofClients Need = "clients"
)

// Order is what the second visit brings.
type Order struct {
	// Services holds each distinct list once, since most hosts offer the same.
	Services [][]Service `json:"services"`
	Targets  []Target    `json:"targets"`
	// Callers is the number of hosts that probe this one.
	Callers int `json:"callers"`
	// Live is for the doctor.
	Live live.Order `json:"live"`
}

// Target is a peer at one of its node addresses.
type Target struct {
	Number        uint16     `json:"number"`
	Address       netip.Addr `json:"address"`
	TunnelAddress netip.Addr `json:"tunnel_address"`
	MTU           int        `json:"mtu"`
	// Services is an index into those of the Order.
	Services int      `json:"services"`
	Tunnels  []string `json:"tunnels"`
	Pods     bool     `json:"pods"`
}

// Report is the answer to the third visit.
type Report struct {
	Outcomes []Outcome `json:"outcomes"`
	// Heard lists the hosts from which a probe came that needs no answer.
	Heard     []Heard           `json:"heard"`
	Testimony witness.Testimony `json:"testimony"`
	// Stopped is when the responder stopped answering, in seconds since the second visit.
	Stopped float64 `json:"stopped"`
	// Stalled is the longest time for which the responder got no CPU, in seconds.
	Stalled float64 `json:"stalled"`
	// Live is set for the doctor. The controller only hands it to the judge.
	Live *live.Report `json:"live,omitempty"`
}

// Outcome is how the probes of a target went. A probe that is not listed has passed.
type Outcome struct {
	Address netip.Addr `json:"address"`
	Number  uint16     `json:"number"`
	// Began is in seconds since the second visit.
	Began float64 `json:"began"`
	// Answered says that the target answered anything at all, and Unresolved that its next hop has no MAC address.
	Answered   bool      `json:"answered"`
	Unresolved bool      `json:"unresolved,omitempty"`
	Failures   []Failure `json:"failures,omitempty"`
	// PathMTU is the largest packet that passed, or 0. Signalled says that the kernel knows of that limit.
	PathMTU   int  `json:"path_mtu"`
	Signalled bool `json:"signalled,omitempty"`
	// Broken gives, for a kind of tunnel, which of "udp", "tcp" and "transfer" failed inside it.
	Broken map[string][]string `json:"broken,omitempty"`
	// Stalled says that this host was short of CPU during every attempt, so that the failures prove nothing.
	Stalled  bool  `json:"stalled,omitempty"`
	SentPods bool  `json:"sent_pods,omitempty"`
	Gaps     []Gap `json:"gaps,omitempty"`
}

// Failure is a probe that got no answer.
type Failure struct {
	// Service is an index into the target's services.
	Service int          `json:"service"`
	Symptom node.Symptom `json:"symptom"`
}

// Heard is what came from some hosts to one node address.
type Heard struct {
	Address netip.Addr `json:"address"`
	// What is a tunnel's protocol and port, such as "17 8472", or "pods".
	// "unmet " and a kind of tunnel says that this end could not be set up for them.
	What string   `json:"what"`
	From []uint16 `json:"from"`
}
