package node

import (
	"net/netip"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
)

// KernelOutcome is how the packet test ended. It is zero until the test has run.
type KernelOutcome struct {
	Passed bool
	// FailedStep is the one that the kernel refused, and Module the one that the step uses, if any.
	FailedStep, Module string
	// Cause is the kernel's answer. Without a FailedStep, it says why the test could not start.
	Cause string
}

// Leg is a connection that the host path test makes.
type Leg string

// The legs. The record stores them.
const (
	PodToPod  Leg = "pod-to-pod"
	PodToNode Leg = "pod-to-node"
	NodeToPod Leg = "node-to-pod"
)

// Words names the leg in a sentence.
func (l Leg) Words() string {
	return map[Leg]string{PodToPod: "from one pod to another", PodToNode: "from a pod to the node", NodeToPod: "from the node to a pod"}[l]
}

// HostPath is what the host path test showed.
type HostPath struct {
	// Tested says that packets were sent, and Recalled that an earlier run sent them.
	Tested, Recalled bool
	// Stale says that the host's rules or routes have changed since an earlier run tested. A pass then no longer counts.
	Stale  bool
	Losses []Loss
	// PodLinkTaken says that the host already has the pods' bridge, so that the test had to use another name.
	PodLinkTaken bool
	// Skipped says why the test could not be set up.
	Skipped string
}

// Loss is a connection that failed. At most one of Rule, Detour and Suspects is set.
type Loss struct {
	Leg      Leg      `json:"leg"`
	IPv6     bool     `json:"ipv6,omitempty"`
	Protocol Protocol `json:"protocol"`
	Port     uint16   `json:"port,omitempty"`
	// Rule took a packet of the connection, or else, with Discovery, one of the IPv6 neighbour discovery before it.
	Rule      *rules.Place `json:"rule,omitempty"`
	Discovery bool         `json:"discovery,omitempty"`
	// Detour says that the host's routes lead elsewhere, so that no packet was sent.
	Detour *Detour `json:"detour,omitempty"`
	// Suspects are the chains on the way that can drop packets and could not be traced.
	Suspects []rules.ChainName `json:"suspects,omitempty"`
}

// Detour is where the kernel routes a packet for a pod, when that is not the pod's interface.
type Detour struct {
	// The test takes other addresses each time, so the record leaves them out.
	From, To netip.Addr `json:"-"`
	// Table and Link are set when there is a route, and Refusal is the kernel's answer when there is none.
	Table   int    `json:"table,omitempty"`
	Link    string `json:"link,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}
