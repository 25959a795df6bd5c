package catalog

var (
	flannelModules = names("bridge veth xt_comment xt_mark xt_MASQUERADE")
	flannelPorts   = map[string]string{VXLAN: "8472"}
	flannelTakes   = AddressChoice{
		OfDefaultRoute: true, PinnedAs: TheInterface,
		Pin: "give flanneld the argument --iface=" + TheInterface + " (flannel_interface in kubespray, flannel.iface in RKE2's canal chart)",
	}
)

var flannel = []Component{
	{
		Name: "flannel", Variant: "iptables", Dataplane: "iptables", Evidence: Measured,
		Why:     "Puts pods on a bridge and masquerades with iptables. From 0.26 it exits without br_netfilter.",
		Modules: flannelModules, IPTables: names("filter nat"), Bridge: BridgeRequired,
		Tunnel: VXLAN, VXLANID: 1, TunnelPorts: flannelPorts, TunnelInterfaces: names("flannel*"), Interfaces: names("flannel*"),
		Takes:  flannelTakes,
		Chains: []Component{portmap}, Pods: Pods{Interface: "cni0", Bridged: true, Forward: Appended},
	},
	{
		Name: "flannel", Variant: "nftables", Dataplane: "nftables", Evidence: Measured,
		Why:     "Puts pods on a bridge and masquerades with nftables. Replies from a Service still need br_netfilter.",
		Modules: names("nf_tables nft_chain_nat nft_masq bridge veth"), Bridge: BridgeRequired,
		Tunnel: VXLAN, VXLANID: 1, TunnelPorts: flannelPorts, TunnelInterfaces: names("flannel*"), Interfaces: names("flannel*"),
		Takes:  flannelTakes,
		Chains: []Component{portmap}, Pods: Pods{Interface: "cni0", Bridged: true},
	},
}
