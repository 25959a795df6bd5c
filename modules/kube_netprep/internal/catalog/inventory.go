package catalog

// Inventories is what the inventories of the installers call the plugins' settings. The role reads it from the copy
// that make generate writes, so its Python names no plugin.
type Inventories struct {
	// Variables are kubespray's.
	Variables []Variable `json:"variables"`
	// Replacements are the options that can take kube-proxy away.
	Replacements []string `json:"replacements"`
	// Beside holds the options that add a second plugin, each with that plugin.
	Beside map[string]string `json:"beside"`
	// FollowProxy are the plugins that kubespray puts on nftables when kube-proxy is.
	FollowProxy []string `json:"follow_proxy"`
	// NodeGroups are kubespray's groups for a plugin's own nodes, by their older names.
	NodeGroups map[string]string `json:"node_groups"`
	// Plugins holds the plugin that each installer uses when it is told nothing.
	Plugins map[string]string `json:"plugins"`
	// K3sKeys are the keys of k3s's config.yaml that are about its plugin.
	K3sKeys map[string]string `json:"k3s_keys"`
	// RKE2Options are the options that follow from how RKE2 installs a plugin.
	RKE2Options map[string]map[string]any `json:"rke2_options"`
}

// Variable is one of kubespray's that is no option of the module.
type Variable struct {
	Name    string   `json:"name"`
	Plugins []string `json:"plugins"`
	Gives   Gift     `json:"gives"`
	Default string   `json:"default,omitempty"`
	// Tunnel is the one that the variable asks for. Without it, the variable's value names the tunnel.
	Tunnel string `json:"tunnel,omitempty"`
	// Stack limits it to IPv4 or IPv6.
	Stack int `json:"stack,omitempty"`
	// Value is the one that a variable of a data store has when the store is etcd, or the TCP port that a switch opens.
	Value string `json:"value,omitempty"`
	// With names a switch that must be on, and Unless an option that must be off.
	With   string `json:"only_with,omitempty"`
	Unless string `json:"unless,omitempty"`
}

// Gift is what a variable gives.
type Gift string

// A switch is true or false. A mode is on unless it is Never. A data plane is Enabled for nftables, Disabled or Auto.
const (
	aSwitch    Gift = "switch"
	aMode      Gift = "mode"
	aTunnel    Gift = "tunnel"
	aVXLANPort Gift = "vxlan_port"
	aDataplane Gift = "dataplane"
	aDataStore Gift = "data_store"
	aPort      Gift = "port"
	// aPool replaces the pod subnet, unless the variable that gives aPoolMode has another value than its default.
	aPool     Gift = "pool"
	aPoolMode Gift = "pool_mode"
	// The tunnel's interface is given by its name, by a regular expression, or by a method such as interface=eth1.
	anInterface        Gift = "interface"
	anInterfacePattern Gift = "interface_pattern"
	anAddressMethod    Gift = "address_method"
)

// Meanings words the gifts for the role's argument specs. Ansible fails on a variable there that it cannot template, so
// those about interfaces, which are often made from facts, are left to the manual.
var Meanings = map[Gift]string{
	aSwitch: givesTunnels, aMode: givesTunnels, aTunnel: givesTunnels,
	aVXLANPort: "Gives `network_tunnel_port` with its plugin.",
	aDataplane: "`Enabled` gives its plugin the nftables data plane. `Auto` does so when kube-proxy is in nftables mode.",
	aDataStore: "If its plugin keeps its data in etcd, every node may reach etcd.",
	aPort:      "Adds its port to `additional_flows`.",
	aPool:      givesPool, aPoolMode: givesPool,
}

const (
	givesTunnels = "Gives `network_tunnels` with its plugin."
	givesPool    = "With `cluster-pool`, its plugin's pool replaces `kube_pods_subnet`."
)

// InventoryNames returns the whole table.
func InventoryNames() Inventories {
	ofCalico, ofCilium, ofFlannel := names("calico"), names("cilium"), names("flannel canal")
	return Inventories{
		Variables: []Variable{
			{
				Name: "calico_vxlan_mode", Plugins: ofCalico, Gives: aMode, Default: "always", Tunnel: VXLAN, Stack: 4,
			},
			{Name: "calico_vxlan_mode_ipv6", Plugins: ofCalico, Gives: aMode, Default: "always", Tunnel: VXLAN, Stack: 6},
			{
				Name: "calico_ipip_mode", Plugins: ofCalico, Gives: aMode, Default: "never", Tunnel: IPIP, Stack: 4,
			},
			{Name: "calico_wireguard_enabled", Plugins: ofCalico, Gives: aSwitch, Tunnel: WireGuard},
			{Name: "flannel_backend_type", Plugins: ofFlannel, Gives: aTunnel, Default: VXLAN},
			{Name: "cilium_tunnel_mode", Plugins: ofCilium, Gives: aTunnel, Default: VXLAN},
			{
				Name: "cilium_encryption_enabled", Plugins: ofCilium, Gives: aSwitch,
			},
			{
				Name: "cilium_encryption_type", Plugins: ofCilium, Gives: aTunnel, Default: IPsec, With: "cilium_encryption_enabled",
			},
			{Name: "kube_ovn_tunnel_type", Plugins: names("kube-ovn"), Gives: aTunnel, Default: Geneve},
			{
				Name: "calico_nftable_mode", Plugins: ofCalico, Gives: aDataplane, Default: "disabled", Unless: "calico_bpf_enabled",
			},
			{Name: "calico_vxlan_port", Plugins: ofCalico, Gives: aVXLANPort},
			{Name: "flannel_vxlan_port", Plugins: ofFlannel, Gives: aVXLANPort},
			{Name: "flannel_interface", Plugins: ofFlannel, Gives: anInterface},
			{Name: "flannel_interface_regexp", Plugins: ofFlannel, Gives: anInterfacePattern},
			{
				Name: "calico_ip_auto_method", Plugins: ofCalico, Gives: anAddressMethod, Default: "can-reach=$(NODEIP)", Stack: 4,
			},
			{Name: "calico_ip6_auto_method", Plugins: ofCalico, Gives: anAddressMethod, Default: "first-found", Stack: 6},
			{Name: "calico_datastore", Plugins: ofCalico, Gives: aDataStore, Value: "etcd"},
			{Name: "cilium_identity_allocation_mode", Plugins: ofCilium, Gives: aDataStore, Value: "kvstore"},
			{Name: "cilium_enable_hubble", Plugins: ofCilium, Gives: aPort, Value: "4244"},
			{Name: "cilium_pool_cidr", Plugins: ofCilium, Gives: aPool, Stack: 4},
			{Name: "cilium_pool_cidr_ipv6", Plugins: ofCilium, Gives: aPool, Stack: 6},
			{Name: "cilium_ipam_mode", Plugins: ofCilium, Gives: aPoolMode, Default: "cluster-pool"},
		},
		Replacements: names("calico_bpf_enabled cilium_kube_proxy_replacement kube_router_run_service_proxy"),
		Beside:       map[string]string{"cilium_deploy_additionally": "cilium"},
		FollowProxy:  names("flannel"),
		NodeGroups:   map[string]string{"calico-rr": "calico_rr"},
		Plugins:      map[string]string{k3s.Name: k3s.Plugin, rke2.Name: rke2.Plugin},
		K3sKeys:      map[string]string{"backend": "flannel-backend", "interface": "flannel-iface", "external": "flannel-external-ip"},
		// RKE2 installs Calico with its operator, which always runs Typha.
		RKE2Options: map[string]map[string]any{"calico": {"typha_enabled": true}},
	}
}
