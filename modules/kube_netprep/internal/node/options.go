// Package node holds the plain values that the stages of a run hand to each other.
package node

import (
	"fmt"
	"net/netip"
	"slices"
)

// Mode is a kube-proxy mode.
type Mode string

// The values of kube_proxy_mode and of the result's proxy_mode.
const (
	Auto     Mode = "auto"
	IPTables Mode = "iptables"
	IPVS     Mode = "ipvs"
	NFTables Mode = "nftables"
	NoProxy  Mode = "none"
)

// Modes are the modes that kube-proxy can run in.
var Modes = []Mode{IPTables, IPVS, NFTables}

// KubeVersion is the minor version of Kubernetes 1.
type KubeVersion int

func (v KubeVersion) String() string { return fmt.Sprintf("1.%d", int(v)) }

// Options are the module's arguments, coerced, defaulted and valid; schemas/options.json defines them.
// A nil pointer or a nil list is an option that was left unset.
type Options struct {
	State       string      `mapstructure:"state"`
	Live        bool        `mapstructure:"live"`
	KubeVersion KubeVersion `mapstructure:"kube_version"`
	// KubePatch is the third number of kube_version, or -1 without one.
	KubePatch int `mapstructure:"-"`
	// VersionSuffix is what follows the plus sign in kube_version.
	VersionSuffix string `mapstructure:"-"`
	Installer     string `mapstructure:"kube_installer"`
	// Given holds the names of the options that were set.
	Given map[string]bool `mapstructure:"-"`
	// EarlierUnknown says that the host was prepared, and that the options of that run are not on record.
	EarlierUnknown bool `mapstructure:"-"`

	Roles           []Role         `mapstructure:"node_roles"`
	NodeAddresses   []netip.Addr   `mapstructure:"node_address"`
	AddressPinned   bool           `mapstructure:"node_address_pinned"`
	ClusterNodes    []netip.Prefix `mapstructure:"cluster_nodes"`
	ClusterClients  []netip.Prefix `mapstructure:"cluster_clients"`
	EtcdClients     []netip.Prefix `mapstructure:"etcd_clients"`
	AdditionalFlows []GivenFlow    `mapstructure:"additional_flows"`
	EtcdEvents      bool           `mapstructure:"etcd_events_cluster_enabled"`

	ProxyMode     Mode           `mapstructure:"kube_proxy_mode"`
	ProxyRemove   bool           `mapstructure:"kube_proxy_remove"`
	Scheduler     string         `mapstructure:"kube_proxy_scheduler"`
	StrictARP     *bool          `mapstructure:"kube_proxy_strict_arp"`
	ExcludeCIDRs  []netip.Prefix `mapstructure:"kube_proxy_exclude_cidrs"`
	NodePorts     Ports          `mapstructure:"kube_apiserver_node_port_range"`
	APIServerPort uint16         `mapstructure:"kube_apiserver_port"`

	IPv4           bool           `mapstructure:"ipv4_stack"`
	IPv6           bool           `mapstructure:"ipv6_stack"`
	PodSubnets     []netip.Prefix `mapstructure:"kube_pods_subnet"`
	ServiceSubnets []netip.Prefix `mapstructure:"kube_service_addresses"`

	Plugin          string   `mapstructure:"kube_network_plugin"`
	Tunnels         []string `mapstructure:"network_tunnels"`
	Dataplane       string   `mapstructure:"network_dataplane"`
	TunnelPort      uint16   `mapstructure:"network_tunnel_port"`
	TunnelInterface string   `mapstructure:"tunnel_interface"`
	// PluginOptions holds, by name, the options of single plugins. Only the catalog reads them.
	PluginOptions   map[string]any `mapstructure:"-"`
	BridgeNetfilter *bool          `mapstructure:"bridge_netfilter"`
	NodeLocalDNS    bool           `mapstructure:"enable_nodelocaldns"`
	MetalLB         bool           `mapstructure:"metallb_enabled"`

	KubeVIP        bool       `mapstructure:"kube_vip_enabled"`
	KubeVIPLB      bool       `mapstructure:"kube_vip_lb_enable"`
	KubeVIPARP     bool       `mapstructure:"kube_vip_arp_enabled"`
	KubeVIPMethod  string     `mapstructure:"kube_vip_lb_fwdmethod"`
	KubeVIPAddress netip.Addr `mapstructure:"kube_vip_address"`

	// Sysctls have canonical names (sysctlconf.Canonical), each once.
	Sysctls []Setting `mapstructure:"additional_sysctl"`
	// Modules are spelled with underscores, each once.
	Modules         []string `mapstructure:"additional_modules"`
	IgnorePreflight []string `mapstructure:"kubeadm_ignore_preflight_errors"`

	ManageFirewall       bool `mapstructure:"manage_firewall"`
	PartialNodes         bool `mapstructure:"cluster_nodes_partial"`
	ManageNetworkManager bool `mapstructure:"manage_network_manager"`

	ManagePackages bool   `mapstructure:"manage_packages"`
	PackageTimeout int    `mapstructure:"package_timeout"`
	Verify         string `mapstructure:"verify"`
	IgnoreFindings []Code `mapstructure:"ignore_findings"`
	RequireReady   bool   `mapstructure:"require_ready"`
	RemoveStale    bool   `mapstructure:"remove_stale"`
	RemovePlugin   bool   `mapstructure:"remove_plugin"`
	FlushIPVS      bool   `mapstructure:"flush_ipvs"`
	Force          bool   `mapstructure:"force"`
}

// OptionsOfOneRun names the options that say how to run, and not what the host needs.
var OptionsOfOneRun = []string{"state", "live", "verify", "package_timeout", "require_ready", "remove_stale", "remove_plugin", "flush_ipvs", "force"}

// Setting is a sysctl with a value.
type Setting struct {
	Name  string `mapstructure:"name"`
	Value string `mapstructure:"value"`
}

// GivenFlow is an item of additional_flows. Ports is a valid list, and empty for a protocol without ports.
type GivenFlow struct {
	Protocol Protocol
	Ports    string
	From     Source
}

// Problem is one thing wrong with the arguments. Message names the option.
type Problem struct {
	Option  string
	Message string
}

// Resets reports whether the run undoes the preparation.
func (o Options) Resets() bool { return o.State == "absent" }

// KubeVIPBalances reports whether kube-vip balances the API server through IPVS on this host.
func (o Options) KubeVIPBalances() bool { return o.KubeVIP && o.KubeVIPLB }

// LimitsClients reports whether cluster_clients leaves out some address of an IP stack that is on.
func (o Options) LimitsClients() bool {
	clients := Merge(o.ClusterClients...)
	return o.ClusterClients != nil && (o.IPv4 && !slices.Contains(clients, AnyIPv4) || o.IPv6 && !slices.Contains(clients, AnyIPv6))
}
