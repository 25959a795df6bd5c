package finding

import "kube_netprep/modules/kube_netprep/internal/node"

// The findings about the kernel, the packages, the options and our own files.
var (
	NotRoot = Module.declare("not_root", node.Error,
		"Changes are needed and the module does not run as root.",
		"Set `become: true`.")
	ModeUnsupported = Module.declare("mode_unsupported", node.Error,
		"The Kubernetes version or the kernel version rules the mode out. nftables mode needs Kubernetes 1.29 and kernel 5.13, and ipvs mode is gone from Kubernetes 1.43.",
		"Choose another mode, or upgrade.")
	KernelTooOld = Module.declare("kernel_too_old", node.Warning,
		"The network plugin needs a newer kernel. It keeps the host from being ready.",
		"Boot a newer kernel, or choose another plugin or data plane.")
	DataplaneUnsupported = Module.declare("dataplane_unsupported", node.Error,
		"`network_dataplane` names a data plane that the plugin does not have.",
		"Choose one of those that the message lists, or leave the option unset.")
	InstallerAssumed = Module.declare("installer_assumed", node.Warning,
		"`kube_version` has the suffix of k3s or RKE2, but `kube_installer` is not set, so the host was judged for kubeadm.",
		"Set `kube_installer`.")
	ModuleMissing = Module.declare("module_missing", node.Error,
		"The kernel does not have a module. It is a warning when only a feature is lost, and info when few clusters use that feature.",
		"Install the package that is named, or choose one of the modes that would work.")
	ModuleBlocked = Module.declare("module_blocked", node.Error,
		"`blacklist`, `install`, `alias … off` or the kernel command line keeps a module from loading, now or at boot. It is a warning when only a feature is lost.",
		"Remove the line that is named.")
	ModuleFailed = Module.declare("module_failed", node.Error,
		"`modprobe` is absent, or could not load a module that is on disk. It is a warning when only a feature is lost.",
		"Read `modprobe`'s words in the message, and the kernel log.")
	ModulesLocked = Module.declare("modules_locked", node.Error,
		"`kernel.modules_disabled`, lockdown or signature enforcement stops loading, and something is not loaded yet. It is a warning when only a feature is lost.",
		"List the modules for the next boot, and reboot.")
	RebootRequired = Module.declare("reboot_required", node.Error,
		"The running kernel cannot be made ready, but another installed one can.",
		"Boot that kernel and run again.")
	KernelUpdateRequired = Module.declare("kernel_update_required", node.Error,
		"The running kernel's extra modules are no longer on offer, and no other installed kernel would do.",
		"Update the kernel, reboot and run again.")
	NextKernelUnready = Module.declare("next_kernel_unready", node.Warning,
		"The newest installed kernel, which is likely to boot next, lacks a required module.",
		"Install the package that is named before you reboot.")
	InChroot = Module.declare("in_chroot", node.Error,
		"The module runs in a chroot, so the running kernel is not this root's.",
		"Set `live: false`.")
	ContainerHost = Module.declare("container_host", node.Error,
		"A container lacks modules that only the outer host can load. It is a warning when only a feature is lost.",
		"Load and persist the listed modules on the outer host.")
	IPv6Disabled = Module.declare("ipv6_disabled", node.Error,
		"`ipv6_stack` is set on a host where IPv6 is off, now or after a boot.",
		"Undo the setting that is named.")
	SysctlUnknown = Module.declare("sysctl_unknown", node.Error,
		"The kernel has no such key, and no planned module provides it.",
		"Correct the name, or add its module to `additional_modules`.")
	SysctlReadonly = Module.declare("sysctl_readonly", node.Error,
		"A key must change and cannot be written here, as in a container.",
		"Set it on the outer host, or make `/proc/sys` writable.")
	SysctlRejected = Module.declare("sysctl_rejected", node.Error,
		"The kernel refused a value, or read back another. The value is not persisted.",
		"Correct the value in `additional_sysctl`.")
	SysctlConflict = Module.declare("sysctl_conflict", node.Error,
		"Another file sets a key otherwise. It is an error if that file wins at boot, a warning if it wins on `sysctl --system` or when ufw starts, and info if ours wins. It is a warning that blocks when `arp_ignore` would keep pods with a /32 address from answering.",
		"Change or remove the line that is named.")
	SysctlKept = Module.declare("sysctl_kept", node.Warning,
		"A key that is no longer needed has left the boot file, but the kernel refused to put it back, as with a one-way switch.",
		"Reboot.")
	EphemeralPortsLow = Module.declare("ephemeral_ports_low", node.Warning,
		"Reserving the NodePorts, or the ports in `additional_sysctl`, would leave outgoing connections fewer than 10,000 ports and less than half of `ip_local_port_range`. The ports in that range are then not reserved. When others have reserved the whole range, it keeps the host from being ready.",
		"Narrow the range, or move `net.ipv4.ip_local_port_range`.")
	LinkNotForwarding = Module.declare("link_not_forwarding", node.Warning,
		"IPv4 forwarding is off on the interface of the default route, now or after a boot, although it is on for the host. It blocks when that interface has the node's address.",
		"Set that interface's key in `additional_sysctl`.")
	IPv6RouteUnguarded = Module.declare("ipv6_route_unguarded", node.Info,
		"An image has `ipv6_stack`, and its interfaces are not known yet. One that leaves router advertisements to the kernel will get no address or default route from them.",
		"Set that interface's `accept_ra` to 2 in `additional_sysctl`.")
	BootServiceMasked = Module.declare("boot_service_masked", node.Error,
		"`systemd-modules-load` or `systemd-sysctl` is masked, so a boot file would have no effect. It is a warning in a container.",
		"Unmask it.")
	PackageMissing = Module.declare("package_missing", node.Warning,
		"A tool is absent, and packages are unmanaged or the host is immutable.",
		"Install it, or add it to the image.")
	PackageFailed = Module.declare("package_failed", node.Error,
		"The package manager failed or timed out. The message has its last lines, and the lock holder if there is one.",
		"Mend the repository, raise `package_timeout`, or stage the listed packages.")
	StrictARPRequired = Module.declare("strict_arp_required", node.Error,
		"ipvs mode runs beside MetalLB or kube-vip's ARP, and `kube_proxy_strict_arp` is off.",
		"Set it to true, or leave it unset.")
	IPVSConflict = Module.declare("ipvs_conflict", node.Warning,
		"kube-proxy will delete another user's IPVS services: in ipvs mode at each sync, and in nftables mode whenever it starts.",
		"In ipvs mode, add the addresses to `kube_proxy_exclude_cidrs`. In nftables mode, restart their owner after kube-proxy.")
	IPVSDeprecated = Module.declare("ipvs_deprecated", node.Warning,
		"ipvs mode is used on Kubernetes 1.35 or later.",
		"Move to nftables.")
	IPVSKept = Module.declare("ipvs_kept", node.Info,
		"A reset kept IPVS services that do not belong to Kubernetes.",
		"Set `flush_ipvs: true` to remove them too.")
	ForwardingKept = Module.declare("forwarding_kept", node.Info,
		"Forwarding stays on because a bridge of Docker, Podman, LXD, libvirt or the like exists.",
		"Turn it off yourself if nothing needs it.")
	ModeNeedsConfig = Module.declare("mode_needs_config", node.Warning,
		"`auto` chose nftables and it is not running yet. Left alone, every installer starts kube-proxy in iptables mode.",
		"Give kubeadm the returned `kube_proxy_config`, or give k3s or RKE2 the returned `installer_config`.")
	RemovalFailed = Module.declare("removal_failed", node.Error,
		"Some of kube-proxy's objects, or with `remove_plugin` the plugin's, cannot be listed or removed, as when another program's rule refers to one. With this error waived, a reset does all the rest.",
		"Remove what refers to them, and run again.")
	StateUnreadable = Module.declare("state_unreadable", node.Error,
		"The state file is damaged or has a newer format. It is left as it is.",
		"Use the newer release, restore the file, or move it away.")
	WriteFailed = Module.declare("write_failed", node.Error,
		"One of our files cannot be written or removed, as on a full or read-only file system.",
		"Mend the file system and run again.")
)
