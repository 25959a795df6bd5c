package catalog

import (
	"maps"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// felixModules are what Calico's policy engine uses with iptables. It panics without xt_CT or xt_MASQUERADE.
var felixModules = slices.Concat(conntrackModules, names(`ip_set ip_set_hash_ip ip_set_hash_net xt_set xt_comment xt_conntrack
	xt_addrtype xt_mark xt_multiport ipt_rpfilter veth xt_CT xt_MASQUERADE xt_tcpudp`))

var (
	felixNFTModules = slices.Concat(conntrackModules, names("nf_tables nft_chain_nat nft_ct nft_fib_ipv4 nft_masq nft_nat veth ip_set"))
	felixNFTKernel  = KernelMinimum{Version: node.Version{5, 13}}
)

var felixOptional = []Optional{
	{"ip_set_hash_ipport", "policies with named ports"}, {"xt_nat", "floating addresses"},
	// iptables-nft writes an NFLOG rule as nftables' own log expression.
	{"xt_NFLOG", "flow logs"}, {"nft_log", "flow logs"}, {"nfnetlink_log", "flow logs"},
}

var (
	calicoTunnels = map[string]TunnelUse{
		"tunl*": {Kind: IPIP}, "vxlan.calico": {Kind: VXLAN}, "vxlan-v6.calico": {Kind: VXLAN, IPv6: true},
		"wireguard.cali": {Kind: WireGuard}, "wg-v6.cali": {Kind: WireGuard, IPv6: true},
	}
	calicoTunnelInterfaces = slices.Sorted(maps.Keys(calicoTunnels))
	calicoInterfaces       = names("cali* tunl* vxlan.calico")
	felixRules             = names("cali-* cali:* calico")
	calicoPods             = Pods{Interface: "cali", SingleAddress: true, Forward: Appended, AdmitsTunnel: true, MayAdmitPods: true, AcceptsOwnPodsOnly: true, OwnRules: felixRules}
)

// calicoTakes is its method first-found, which goes through the interfaces from the last to the first.
var calicoTakes = AddressChoice{
	LastBut: names("docker cbr dummy podman virbr lxcbr veth lo"), PinnedAs: FollowsNode,
	Pin: "set Calico's IP_AUTODETECTION_METHOD to kubernetes-internal-ip (nodeAddressAutodetectionV4.kubernetes: NodeInternalIP with its operator)",
}

const calicoVXLANID = 4096

var calico = []Component{
	{
		Name: "calico", Variant: "iptables", Dataplane: "iptables", Evidence: Measured,
		Why:     "Routes pod traffic and enforces policy with iptables and ipsets, whatever kube-proxy's mode.",
		Modules: felixModules, Optional: felixOptional, IPv6Modules: names("ip6t_rpfilter"), IPTables: allTables, Tools: names("ipset"),
		Tunnel: VXLAN, VXLANID: calicoVXLANID, TunnelInterfaces: calicoTunnelInterfaces, TunnelUses: calicoTunnels, Interfaces: calicoInterfaces,
		Takes:  calicoTakes,
		Chains: []Component{portmap, bandwidth}, Pods: calicoPods,
	},
	{
		Name: "calico", Variant: "nftables", Dataplane: "nftables", Evidence: Measured,
		Why:          "Routes pod traffic and enforces policy with nftables alone, so it needs no xt module and no iptables. It still dies without ip_set.",
		FollowsProxy: true,
		Kernel:       felixNFTKernel,
		Modules:      felixNFTModules,
		IPv6Modules:  names("nft_fib_ipv6"),
		Tunnel:       VXLAN, VXLANID: calicoVXLANID, TunnelInterfaces: calicoTunnelInterfaces, TunnelUses: calicoTunnels, Interfaces: calicoInterfaces,
		Takes:  calicoTakes,
		Chains: []Component{portmap, bandwidth}, Pods: Pods{Interface: "cali", SingleAddress: true, OwnRules: felixRules},
	},
	{
		Name: "calico", Variant: "eBPF", Dataplane: "ebpf", ImpliedBy: "calico_bpf_enabled", ReplacesProxy: true, Evidence: Read,
		Why:     "Serves Services and enforces policy with BPF programs on each interface, and keeps a few iptables rules.",
		Kernel:  KernelMinimum{Version: node.Version{5, 10}, EnterpriseLinux: node.Version{8, 4}},
		Modules: slices.Concat(felixModules, names("sch_ingress cls_bpf")), IPv6Modules: names("ip6t_rpfilter"), IPTables: allTables, Tools: names("ipset"),
		Tunnel: VXLAN, TunnelInterfaces: calicoTunnelInterfaces, TunnelUses: calicoTunnels, Interfaces: calicoInterfaces,
		Takes:  calicoTakes,
		Chains: []Component{portmap, bandwidth}, Pods: Pods{Interface: "cali", SingleAddress: true, Forward: Inserted, OwnRules: felixRules, Switched: true},
	},
}

var calicoAddOns = []Component{
	{
		Name: "calico", Variant: "BGP", Evidence: Read,
		When: func(c Cluster) bool {
			backend, given := c.PluginOptions["calico_network_backend"]
			return c.Plugin == "calico" && (backend == "bird" || !given && !slices.Contains(c.Tunnels, VXLAN))
		},
		WhenText: "`calico_network_backend` is `bird`, or is unset and Calico does not use VXLAN",
		Why:      "Announces each node's pod addresses to the others.",
		Flows:    []Flow{{Protocol: node.TCP, Ports: "179", MovedBy: "calico_bgp_listen_port", From: node.FromNodes}},
	},
	{
		Name: "calico", Variant: "IPv6", Evidence: Read,
		When:     func(c Cluster) bool { return c.Plugin == "calico" && c.IPv6 },
		WhenText: "`ipv6_stack`",
		Why:      "Has a second tunnel interface for IPv6.", Interfaces: names("vxlan-v6.calico"),
	},
	{
		Name: "calico", Variant: "WireGuard", Evidence: Read,
		When:     func(c Cluster) bool { return c.Plugin == "calico" && slices.Contains(c.Tunnels, WireGuard) },
		WhenText: "`network_tunnels` has `wireguard`",
		Why:      "Has a WireGuard interface for each IP stack.", Interfaces: names("wireguard.cali wg-v6.cali"),
	},
	{
		Name: "calico", Variant: "Typha", Evidence: Read,
		When:     func(c Cluster) bool { return c.Plugin == "calico" && c.has("typha_enabled") },
		WhenText: "`typha_enabled`",
		Why:      "Passes the API server's updates on to the nodes. It can run on any of them.",
		Flows:    []Flow{betweenNodes(node.TCP, "5473")},
	},
}
