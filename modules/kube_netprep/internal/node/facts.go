package node

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
)

// The files that every prepared host has.
const (
	ModulesFile = "/etc/modules-load.d/kube_netprep.conf"
	SysctlFile  = sysctlconf.OwnFile
	StateDir    = "/var/lib/kube_netprep"
	StateFile   = StateDir + "/state.json"
	// OptionsFile holds the options that were last applied, for the command on the node.
	OptionsFile = StateDir + "/options.json"
)

// OwnFiles are all the files that a plan may write or remove, apart from StateFile, in the order in which it does so.
var OwnFiles = []string{ModulesFile, SysctlFile, NetworkManagerFile, NetworkdConfigFile, NetworkdLinksFile}

// The services that apply the two drop-ins at boot.
const (
	ModulesUnit = "systemd-modules-load.service"
	SysctlUnit  = "systemd-sysctl.service"
)

// Facts is everything that was observed about a host. In an image, what describes a running system is left zero.
type Facts struct {
	// Image says that the root is judged apart from the running system: under live: false, or in a chroot.
	Image bool

	System      System
	Kernels     Kernels
	Packages    Packages
	Network     Network
	Kubernetes  Kubernetes
	Kubelet     Kubelet
	PluginFiles PluginFiles
	Neighbours  Neighbours
	Netfilter   Netfilter
	Inventory   Inventory

	// These depend on the needs. Listeners hold ports that the cluster will serve on.
	Listeners  []Listener
	Dependents Dependents
	// Rules is all that the kernel's packet filters hold.
	Rules rules.Ruleset

	// Inert says that this run may send no packet, as in check mode.
	Inert bool
	// KernelTest and HostPath are what packets showed.
	KernelTest KernelOutcome
	HostPath   HostPath

	// Sysctls holds, by canonical name, those of the keys asked about that exist now.
	Sysctls map[string]LiveSysctl
	// SysctlConfig is the other boot files.
	SysctlConfig sysctlconf.Config

	// Files holds OwnFiles and StateFile.
	Files map[string]File
	// Record is what earlier runs have stored. Without a state file, or when RecordError says why that cannot be read,
	// it is what the boot files show.
	Record      Record
	RecordError string
	// ModeAtStart is the mode that was on record before this run.
	ModeAtStart Mode

	// Unread says, by path, why a file or a directory could not be read in full.
	Unread map[string]string

	Attempts
}

// System is the operating system and our standing in it.
type System struct {
	Distro Distro
	// Privileged says that the process runs as root.
	Privileged bool
	// Container names the container's kind, such as "lxc"; it is empty on a machine or a VM.
	Container string
	// GuestNetwork says that this is not the kernel's first network namespace, so conntrack sizes cannot be set here.
	GuestNetwork bool
	// Chroot says that the root folder is not that of the running system.
	Chroot bool
	// MaskedUnits holds those of ModulesUnit and SysctlUnit that systemd will not start.
	MaskedUnits []string
}

// Distro is from os-release. ID and Like are in lower case.
type Distro struct {
	ID, VersionID, PlatformID, PrettyName string
	Like                                  []string
}

// Packages is how software gets onto the host.
type Packages struct {
	// Manager is apt, dnf, dnf5, yum, microdnf, tdnf, zypper, pacman or apk; it is empty when there is none.
	Manager string
	// InstallCommand is what an operator would type before package names, such as "apt-get install".
	InstallCommand string
	// Immutable says why packages cannot be installed, such as "/usr is read-only"; it is empty when they can.
	Immutable string
	// Tools says which of the programs asked about are on the host.
	Tools map[string]bool
	// LegacyIPTables says that the host's iptables program uses the legacy back end.
	LegacyIPTables bool
}

// Network is the links and routes of this network namespace.
type Network struct {
	Links []Link
	// Routes are those of the main table that lead somewhere, without default routes.
	Routes []Route
	// Routing has the rules, and the routes of every table.
	Routing Routing
	// Uplinks have an IPv4 default route.
	Uplinks []string
	// AdvertisedLinks have an IPv6 default route that was learned from a router advertisement.
	AdvertisedLinks []string
	// DefaultSources holds the source address of each IP stack's default route.
	DefaultSources []netip.Addr
	// Expiring are the addresses that have a lifetime, as a DHCP lease has.
	Expiring []netip.Addr
	// IPv6Off is nil while IPv6 is on.
	IPv6Off *Cause
	// Unreadable says why the lists may not be whole; it is empty when they are.
	Unreadable string
}

// HasLink reports whether the host has an interface of this name.
func (n Network) HasLink(name string) bool {
	return slices.ContainsFunc(n.Links, func(link Link) bool { return link.Name == name })
}

// LinkWith names the interface that has the address, and is empty when none has.
func (n Network) LinkWith(address netip.Addr) string {
	for _, link := range n.Links {
		if slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool { return own.Addr() == address }) {
			return link.Name
		}
	}
	return ""
}

// Link is a network interface.
type Link struct {
	Name string
	// Type is netlink's word, such as "device", "veth", "bridge" or "dummy".
	Type  string
	Index int
	// Master is the bridge that it is a port of, or empty.
	Master    string
	Addresses []netip.Prefix
	// Tunnel is zero unless the Type is vxlan or geneve.
	Tunnel TunnelEnd
}

// Route is a network that the host reaches over a link.
type Route struct {
	Destination netip.Prefix
	Link        string
	// Gateway says that it leads through a router, and is not on the link itself.
	Gateway bool
}

// Cause is a setting that was seen, and how to undo it.
type Cause struct{ Subject, Seen, Fix string }

// Kubernetes is what runs in this network namespace.
type Kubernetes struct {
	// Processes are those that make a node one in use: kubelet, kube-proxy, an installer's agent, the API server and the cluster's etcd.
	Processes []Process
	// Pods are the host's ends of the pods' interfaces.
	Pods []string
	// ProxyMode is what a live kube-proxy answered; it is empty when none did.
	ProxyMode Mode
	// KubeletPort is the listener on 10250, or nil. Its PID is 0 when the owner cannot be seen.
	KubeletPort *Process
}

// InUse reports whether a cluster depends on the host.
func (k Kubernetes) InUse() bool { return len(k.Processes) > 0 || len(k.Pods) > 0 }

// PluginFiles are the files of network plugins.
type PluginFiles struct {
	Paths []string
	// Networks are the cluster's pod subnets, where a file names them.
	Networks []netip.Prefix
}

// Process is a running program.
type Process struct {
	PID  int
	Name string
}

// Place is a line of a file.
type Place struct {
	File string
	Line int
}

// LiveSysctl is a key of the running kernel.
type LiveSysctl struct {
	// Value has its fields separated by single spaces.
	Value string
	// Unreadable says that the key is write-only, or closed to this user.
	Unreadable bool
	// Writable says that root could write it here.
	Writable bool
}

// File is one of our files.
type File struct {
	Exists  bool
	Content string
	// Irregular says that it is a link, has another owner or mode than we give it, or that a cut-off write left something.
	Irregular bool
	// FolderMissing says that its folder has to be made.
	FolderMissing bool
	// Unwritable says why root could not replace it; it is empty when root could.
	Unwritable string
}
