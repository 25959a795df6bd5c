package node

// Code names a kind of finding. Codes are public API.
type Code string

// The codes; finding.Explanations says what each means.
const (
	NotRoot                Code = "not_root"
	ModeUnsupported        Code = "mode_unsupported"
	ModuleMissing          Code = "module_missing"
	ModuleBlocked          Code = "module_blocked"
	ModuleFailed           Code = "module_failed"
	ModulesLocked          Code = "modules_locked"
	RebootRequired         Code = "reboot_required"
	KernelUpdateRequired   Code = "kernel_update_required"
	NextKernelUnready      Code = "next_kernel_unready"
	InChroot               Code = "in_chroot"
	ContainerHost          Code = "container_host"
	IPv6Disabled           Code = "ipv6_disabled"
	SysctlUnknown          Code = "sysctl_unknown"
	SysctlReadonly         Code = "sysctl_readonly"
	SysctlRejected         Code = "sysctl_rejected"
	SysctlConflict         Code = "sysctl_conflict"
	SysctlKept             Code = "sysctl_kept"
	EphemeralPortsLow      Code = "ephemeral_ports_low"
	KernelTooOld           Code = "kernel_too_old"
	DataplaneUnsupported   Code = "dataplane_unsupported"
	InstallerAssumed       Code = "installer_assumed"
	NotChecked             Code = "not_checked"
	LinkNotForwarding      Code = "link_not_forwarding"
	IPv6RouteUnguarded     Code = "ipv6_route_unguarded"
	BootServiceMasked      Code = "boot_service_masked"
	PackageMissing         Code = "package_missing"
	PackageFailed          Code = "package_failed"
	NodeAddressMissing     Code = "node_address_missing"
	ServiceRouteMissing    Code = "service_route_missing"
	PodRouteCaptured       Code = "pod_route_captured"
	IPTablesIncompatible   Code = "iptables_incompatible"
	HostPathFailed         Code = "host_path_failed"
	HostPathUntested       Code = "host_path_untested"
	PortInUse              Code = "port_in_use"
	SubnetOverlap          Code = "subnet_overlap"
	StrictARPRequired      Code = "strict_arp_required"
	IPVSConflict           Code = "ipvs_conflict"
	IPVSDeprecated         Code = "ipvs_deprecated"
	IPVSKept               Code = "ipvs_kept"
	ForwardingKept         Code = "forwarding_kept"
	ModeNeedsConfig        Code = "mode_needs_config"
	ModeChange             Code = "mode_change"
	StaleProxyState        Code = "stale_proxy_state"
	FirewallBlocks         Code = "firewall_blocks"
	FirewallUnsaved        Code = "firewall_unsaved"
	FirewallFailed         Code = "firewall_failed"
	FirewallKept           Code = "firewall_kept"
	RulesetFlushed         Code = "ruleset_flushed"
	IPTablesBackendsMixed  Code = "iptables_backends_mixed"
	NetworkManagerConflict Code = "network_manager_conflict"
	NodeInUse              Code = "node_in_use"
	RemovalFailed          Code = "removal_failed"
	StateUnreadable        Code = "state_unreadable"
	WriteFailed            Code = "write_failed"
	VerifyFailed           Code = "verify_failed"
	VerifySkipped          Code = "verify_skipped"
)

// Severity says what a finding does to the task.
type Severity string

// An error fails the task, a warning also goes to Ansible's warnings, an info does neither.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Finding is something about the host that an operator should know.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Subject  string   `json:"subject"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`
	// Blocks says that it keeps the host from being ready.
	Blocks bool `json:"blocks"`
	// EndsWithReboot says that a reboot is all that its fix takes.
	EndsWithReboot bool `json:"-"`
}

// As returns the finding with another severity than its code usually has.
func (f Finding) As(severity Severity) Finding {
	f.Severity = severity
	return f
}

// Blocking marks a warning about an obstacle that is certain. The task does not fail, but the host is not ready.
func (f Finding) Blocking() Finding {
	f.Blocks = true
	return f
}
