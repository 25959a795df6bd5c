package node

import (
	"fmt"
	"hash/fnv"
	"io"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
)

// RecordVersion is the format of the state file that this release writes.
const RecordVersion = 3

// Record is the content of StateFile; schemas/state.json defines it.
type Record struct {
	Version int `json:"version"`
	// Mode and Plugin are what the host was last prepared for. They are empty until a run has finished.
	Mode   Mode   `json:"mode,omitempty"`
	Plugin string `json:"plugin,omitempty"`
	// Dataplane is the plugin's, if one was asked for.
	Dataplane string `json:"dataplane,omitempty"`
	// NodePorts and KubeVIPs tell a reset which IPVS services belong to Kubernetes.
	NodePorts string    `json:"node_ports,omitempty"`
	KubeVIPs  []KubeVIP `json:"kube_vips,omitempty"`

	// Addresses and SearchAnswers are what a real run last found around the host.
	Addresses     []RecordedAddress `json:"addresses,omitempty"`
	SearchAnswers []SearchAnswer    `json:"search_answers,omitempty"`

	Owned OwnedList `json:"owned,omitempty"`

	KernelTest   KernelTestRecord `json:"kernel_test,omitzero"`
	HostPathTest HostPathRecord   `json:"host_path_test,omitzero"`
}

// KernelTestRecord is how the packet test last ended.
type KernelTestRecord struct {
	// Digest stands for what was tested.
	Digest string `json:"digest"`
	// FailedStep is empty for a pass.
	FailedStep string `json:"failed_step,omitempty"`
}

// HostPathRecord is how the host path test last ended.
type HostPathRecord struct {
	// Needs stands for what was tested, and Host for the rules and routes that it met. Format 2 did not say either.
	Needs        string `json:"needs,omitempty"`
	Host         string `json:"host,omitempty"`
	Losses       []Loss `json:"losses,omitempty"`
	PodLinkTaken bool   `json:"pod_link_taken,omitempty"`
}

// KubeVIP is an IPVS service of kube-vip. Without an Address, the Port alone identifies it.
type KubeVIP struct {
	Address string `json:"address,omitempty"`
	Port    uint16 `json:"port"`
}

// Owned is one thing on the host that a reset must undo.
type Owned struct {
	// Kind is one of ownedKinds.
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Value is ours. Of the reserved ports it is our share alone.
	Value    string   `json:"value,omitempty"`
	NeededBy []string `json:"needed_by,omitempty"`
	// Original is the value before we came. It is nil for what did not exist, or could not be seen, as in an image.
	Original *string `json:"original,omitempty"`
	// Pending says that the host may not have taken Value yet. Previous is then our earlier value, if it was still live.
	Pending  bool    `json:"pending,omitempty"`
	Previous *string `json:"previous,omitempty"`
	// Retired says that a sysctl has left the boot file, and that only a reset puts it back.
	Retired bool `json:"retired,omitempty"`
	// SideEffects holds the original values of the sysctls that the kernel overwrote when this one was switched.
	SideEffects map[string]string `json:"side_effects,omitempty"`
}

// ownedKinds are in the order of the record.
var ownedKinds = []Kind{KindModule, KindSysctl, KindDirectory, KindFile, KindFirewallRule}

// OwnedList holds each thing once. Its methods return copies, and leave the list as it is.
type OwnedList []Owned

func (l OwnedList) index(kind Kind, name string) int {
	return slices.IndexFunc(l, func(o Owned) bool { return o.Kind == kind && o.Name == name })
}

// Find returns an entry, or nil.
func (l OwnedList) Find(kind Kind, name string) *Owned {
	if i := l.index(kind, name); i >= 0 {
		return new(l[i])
	}
	return nil
}

// Sysctl returns the entry of a key, or nil.
func (l OwnedList) Sysctl(name string) *Owned { return l.Find(KindSysctl, name) }

// Of returns the entries of one kind.
func (l OwnedList) Of(kind Kind) OwnedList {
	return slices.DeleteFunc(slices.Clone(l), func(o Owned) bool { return o.Kind != kind })
}

// With returns the list with these entries added, or put in the place of those with their kind and name.
func (l OwnedList) With(entries ...Owned) OwnedList {
	l = slices.Clone(l)
	for _, entry := range entries {
		if i := l.index(entry.Kind, entry.Name); i >= 0 {
			l[i] = entry
		} else {
			l = append(l, entry)
		}
	}
	slices.SortStableFunc(l, func(a, b Owned) int { return slices.Index(ownedKinds, a.Kind) - slices.Index(ownedKinds, b.Kind) })
	return l
}

// Digest stands for plain values, which must hold no pointer.
func Digest(values ...any) string {
	sum := fnv.New128a()
	texts := lists.Map(values, func(value any) string { return fmt.Sprintf("%+v", value) })
	_, _ = io.WriteString(sum, strings.Join(texts, " "))
	return fmt.Sprintf("%x", sum.Sum(nil))
}
