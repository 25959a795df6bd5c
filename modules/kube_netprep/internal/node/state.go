package node

// StateVersion is the format of the state file that this release writes.
const StateVersion = 1

// State is the content of StateFile; schemas/state.json defines it.
type State struct {
	Version int `json:"version"`
	// Mode and Plugin are what the host was last prepared for. They are empty until a run has finished.
	Mode   Mode   `json:"mode,omitempty"`
	Plugin string `json:"plugin,omitempty"`
	// NodePorts and KubeVIPs tell a reset which IPVS services belong to Kubernetes.
	NodePorts string    `json:"node_ports,omitempty"`
	KubeVIPs  []KubeVIP `json:"kube_vips,omitempty"`

	Modules []RecordedModule `json:"modules,omitempty"`
	Sysctls []RecordedSysctl `json:"sysctls,omitempty"`
	// Folders are those that were made to hold the drop-ins.
	Folders []string `json:"folders,omitempty"`

	LastTest PacketTest `json:"last_test,omitzero"`
}

// PacketTest is the outcome of a packet test.
type PacketTest struct {
	// Digest stands for the needs and the kernel release that were tested.
	Digest string `json:"digest"`
	// FailedStep is empty for a pass.
	FailedStep string `json:"failed_step,omitempty"`
}

// KubeVIP is an IPVS service of kube-vip. Without an Address, the Port alone identifies it.
type KubeVIP struct {
	Address string `json:"address,omitempty"`
	Port    uint16 `json:"port"`
}

// RecordedModule is a line of ModulesFile.
type RecordedModule struct {
	Name     string   `json:"name"`
	NeededBy []string `json:"needed_by"`
}

// RecordedSysctl is a sysctl that we hold.
type RecordedSysctl struct {
	Name string `json:"name"`
	// Value is ours. Of the reserved ports it is our share alone.
	Value string `json:"value"`
	// Pending says that the kernel may not have taken Value yet. Previous is then our earlier value, if it was still live.
	Pending  bool     `json:"pending,omitempty"`
	Previous *string  `json:"previous,omitempty"`
	NeededBy []string `json:"needed_by"`
	// Retired says that it has left the boot file, and that only a reset puts it back.
	Retired bool `json:"retired,omitempty"`
	// Original is the live value before we came; it is nil when that could not be seen, as in an image.
	Original *string `json:"original"`
	// SideEffects holds the original values of the keys that the kernel overwrote when this one was switched.
	SideEffects map[string]string `json:"side_effects,omitempty"`
}

// Sysctl returns the record of a key, or nil.
func (s State) Sysctl(name string) *RecordedSysctl {
	for i := range s.Sysctls {
		if s.Sysctls[i].Name == name {
			return &s.Sysctls[i]
		}
	}
	return nil
}
