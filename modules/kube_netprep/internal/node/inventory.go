package node

// Inventory is what the role has read in the inventory and no option carries. It is zero when the module runs without the role.
type Inventory struct {
	// Findings are about the inventory or the other hosts. The module judges them with its own.
	Findings []Finding `json:"findings"`
	// Ignored maps each variable that was meant for an option, and reaches none, to that option.
	Ignored map[string]string `json:"ignored"`
	// Modes holds the kube-proxy mode that an installer will start, by the setting that it reads.
	Modes map[string]Mode `json:"modes"`
	// DefaultMode is the one that the installer starts when nobody sets a mode.
	DefaultMode Mode `json:"default_mode"`
	// Kubespray says that kubespray installs the cluster.
	Kubespray bool `json:"kubespray"`
}
