package finding

import "kube_netprep/modules/kube_netprep/internal/node"

// Explanation is a finding code's entry in the manual.
type Explanation struct {
	Code node.Code
	// Severity is the usual one; When names the exceptions.
	Severity  node.Severity
	When, Fix string
}

// Explanations has an entry for every code of the module.
var Explanations = []Explanation{
	{node.NotRoot, node.Error, "Changes are needed and the module does not run as root.", "Set `become: true`."},
	{node.ModeUnsupported, node.Error, "The Kubernetes version or the kernel version rules the mode out. nftables mode needs Kubernetes 1.29 and kernel 5.13, and ipvs mode is gone from Kubernetes 1.43.", "Choose another mode, or upgrade."},
	{node.KernelTooOld, node.Warning, "The network plugin needs a newer kernel. It keeps the host from being ready.", "Boot a newer kernel, or choose another plugin or data plane."},
	{node.DataplaneUnsupported, node.Error, "`network_dataplane` names a data plane that the plugin does not have.", "Choose one of those that the message lists, or leave the option unset."},
	{node.InstallerAssumed, node.Warning, "`kube_version` has the suffix of k3s or RKE2, but `kube_installer` is not set, so the host was judged for kubeadm.", "Set `kube_installer`."},
	{node.ModuleMissing, node.Error, "The kernel does not have a module. It is a warning when only a feature is lost, and info when few clusters use that feature.", "Install the package that is named, or choose one of the modes that would work."},
	{node.ModuleBlocked, node.Error, "`blacklist`, `install`, `alias … off` or the kernel command line keeps a module from loading, now or at boot. It is a warning when only a feature is lost.", "Remove the line that is named."},
	{node.ModuleFailed, node.Error, "`modprobe` is absent, or could not load a module that is on disk. It is a warning when only a feature is lost.", "Read `modprobe`'s words in the message, and the kernel log."},
	{node.ModulesLocked, node.Error, "`kernel.modules_disabled`, lockdown or signature enforcement stops loading, and something is not loaded yet. It is a warning when only a feature is lost.", "List the modules for the next boot, and reboot."},
	{node.RebootRequired, node.Error, "The running kernel cannot be made ready, but another installed one can.", "Boot that kernel and run again."},
	{node.KernelUpdateRequired, node.Error, "The running kernel's extra modules are no longer on offer, and no other installed kernel would do.", "Update the kernel, reboot and run again."},
	{node.NextKernelUnready, node.Warning, "The newest installed kernel, which is likely to boot next, lacks a required module.", "Install the package that is named before you reboot."},
	{node.InChroot, node.Error, "The module runs in a chroot, so the running kernel is not this root's.", "Set `live: false`."},
	{node.ContainerHost, node.Error, "A container lacks modules that only the outer host can load. It is a warning when only a feature is lost.", "Load and persist the listed modules on the outer host."},
	{node.IPv6Disabled, node.Error, "`ipv6_stack` is set on a host where IPv6 is off, now or after a boot.", "Undo the setting that is named."},
	{node.SysctlUnknown, node.Error, "The kernel has no such key, and no planned module provides it.", "Correct the name, or add its module to `additional_modules`."},
	{node.SysctlReadonly, node.Error, "A key must change and cannot be written here, as in a container.", "Set it on the outer host, or make `/proc/sys` writable."},
	{node.SysctlRejected, node.Error, "The kernel refused a value, or read back another. The value is not persisted.", "Correct the value in `additional_sysctl`."},
	{node.SysctlConflict, node.Error, "Another file sets a key otherwise. It is an error if that file wins at boot, a warning if it wins on `sysctl --system` or when ufw starts, and info if ours wins. It is a warning that blocks when `arp_ignore` would keep pods with a /32 address from answering.", "Change or remove the line that is named."},
	{node.SysctlKept, node.Warning, "A key that is no longer needed has left the boot file, but the kernel refused to put it back, as with a one-way switch.", "Reboot."},
	{node.EphemeralPortsLow, node.Warning, "Reserving the NodePorts, or the ports in `additional_sysctl`, would leave outgoing connections fewer than 10,000 ports and less than half of `ip_local_port_range`. The ports in that range are then not reserved. When others have reserved the whole range, it keeps the host from being ready.", "Narrow the range, or move `net.ipv4.ip_local_port_range`."},
	{node.NotChecked, node.Warning, "A file or the firewall's rules could not be read in full, so a problem there would be missed. It is info for the rules when the module does not run as root.", "Run as root, or mend what the message names."},
	{node.LinkNotForwarding, node.Warning, "IPv4 forwarding is off on the interface of the default route, now or after a boot, although it is on for the host. It blocks when that interface has the node's address.", "Set that interface's key in `additional_sysctl`."},
	{node.IPv6RouteUnguarded, node.Info, "An image has `ipv6_stack`, and its interfaces are not known yet. One that leaves router advertisements to the kernel will get no address or default route from them.", "Set that interface's `accept_ra` to 2 in `additional_sysctl`."},
	{node.BootServiceMasked, node.Error, "`systemd-modules-load` or `systemd-sysctl` is masked, so a boot file would have no effect. It is a warning in a container.", "Unmask it."},
	{node.PackageMissing, node.Warning, "A tool is absent, and packages are unmanaged or the host is immutable.", "Install it, or add it to the image."},
	{node.PackageFailed, node.Error, "The package manager failed or timed out. The message has its last lines, and the lock holder if there is one.", "Mend the repository, raise `package_timeout`, or stage the listed packages."},
	{node.PortInUse, node.Warning, "Another program or tunnel interface holds a port that the node's roles or its plugin need. It blocks when the two cannot share the port.", "Stop or move what is named."},
	{node.NodeAddressMissing, node.Warning, "`node_address` is on none of the host's interfaces. It blocks.", "Give an address of this host, or add it to an interface."},
	{node.ServiceRouteMissing, node.Warning, "No route covers the Service network, as on a host without a default route. It blocks when `kube_service_addresses` is known.", "Add a default route, or the route in the finding."},
	{node.PodRouteCaptured, node.Warning, "A routing rule, often a VPN's, wins over the routes to pods. It blocks when `kube_pods_subnet` is known.", "Add the rule in the finding."},
	{node.IPTablesIncompatible, node.Warning, "One of iptables' tables holds a rule that was written with nft, so iptables cannot list the table. It blocks when iptables cannot check a rule there either.", "Move the rule to a table of its own."},
	{node.HostPathFailed, node.Warning, "A connection of the [host path test](host-path-test.md) failed, and neither a firewall rule nor a route explains it. It blocks when the plugin and the pod subnets are known.", "Look for packet marks, address translation, traffic control or IPsec policies."},
	{node.HostPathUntested, node.Info, "The [host path test](host-path-test.md) could not run, or could not tell whether a rule will do harm.", "Give the option that is named, or run without check mode."},
	{node.SubnetOverlap, node.Warning, "A cluster subnet overlaps a host network that the cluster did not create.", "Choose another subnet."},
	{node.StrictARPRequired, node.Error, "ipvs mode runs beside MetalLB or kube-vip's ARP, and `kube_proxy_strict_arp` is off.", "Set it to true, or leave it unset."},
	{node.IPVSConflict, node.Warning, "kube-proxy will delete another user's IPVS services: in ipvs mode at each sync, and in nftables mode whenever it starts.", "In ipvs mode, add the addresses to `kube_proxy_exclude_cidrs`. In nftables mode, restart their owner after kube-proxy."},
	{node.IPVSDeprecated, node.Warning, "ipvs mode is used on Kubernetes 1.35 or later.", "Move to nftables."},
	{node.IPVSKept, node.Info, "A reset kept IPVS services that do not belong to Kubernetes.", "Set `flush_ipvs: true` to remove them too."},
	{node.ForwardingKept, node.Info, "Forwarding stays on because a bridge of Docker, Podman, LXD, libvirt or the like exists.", "Turn it off yourself if nothing needs it."},
	{node.ModeNeedsConfig, node.Warning, "`auto` chose nftables and it is not running yet. Left alone, every installer starts kube-proxy in iptables mode.", "Give kubeadm the returned `kube_proxy_config`, or give k3s or RKE2 the returned `installer_config`."},
	{node.ModeChange, node.Warning, "kube-proxy runs in another mode. The message says what will behave differently.", "Switch kube-proxy, then run with the same options and `remove_stale: true`."},
	{node.StaleProxyState, node.Warning, "Another kube-proxy mode left objects behind.", "Run with the same options and `remove_stale: true` once the chosen mode runs, or reset a node that is not in use."},
	{node.FirewallBlocks, node.Warning, "firewalld, ufw or a rule of your own stops cluster traffic. It blocks when that is certain.", "Run the commands in the finding."},
	{node.FirewallUnsaved, node.Error, "`manage_firewall` must reload firewalld, and that would discard rules that were added without `--permanent`, or load saved ones that could shut someone out. Nothing was changed.", "Save or discard those rules, and run again."},
	{node.FirewallFailed, node.Error, "firewalld or ufw cannot be changed, or rejected the change. Its previous files were put back.", "Mend what the message names, and run again."},
	{node.FirewallKept, node.Info, "Kubernetes runs on the host, so firewall rules that are no longer needed stay.", "Run with `remove_stale` once nothing depends on them."},
	{node.RulesetFlushed, node.Warning, "A restart of `nftables.service`, or a reload of firewalld or ufw, deletes the rules of Kubernetes.", "Run the commands in the finding."},
	{node.IPTablesBackendsMixed, node.Warning, "Both the legacy and the nft back end of iptables hold rules.", "Move every program to one back end, and reboot."},
	{node.NetworkManagerConflict, node.Warning, "NetworkManager or systemd-networkd would take over the plugin's interfaces, or remove its routes and rules.", "Set `manage_network_manager`, or add the drop-in in the finding."},
	{node.NodeInUse, node.Error, "A reset was asked for while kubelet, kube-proxy, k3s, rke2 or kubelite runs.", "Drain the node and stop them, or set `force: true`."},
	{node.RemovalFailed, node.Error, "Some of kube-proxy's objects cannot be listed or removed, as when another program's rule refers to one. With this error waived, a reset does all the rest.", "Remove what refers to them, and run again."},
	{node.StateUnreadable, node.Error, "The state file is damaged or has a newer format. It is left as it is.", "Use the newer release, restore the file, or move it away."},
	{node.WriteFailed, node.Error, "One of our files cannot be written or removed, as on a full or read-only file system.", "Mend the file system and run again."},
	{node.VerifyFailed, node.Error, "The kernel refused a step of the packet test, or a change did not hold. In check mode it is a warning that the last test failed, and `ready` is false.", "Look at the step and the module that are named."},
	{node.VerifySkipped, node.Info, "No network namespace can be made here, so the packet test did not run.", "Run as root outside a restricted container."},
}

func usualSeverity(code node.Code) node.Severity {
	for _, entry := range Explanations {
		if entry.Code == code {
			return entry.Severity
		}
	}
	return node.Error
}
