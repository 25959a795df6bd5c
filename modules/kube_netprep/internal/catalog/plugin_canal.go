package catalog

import "slices"

var canal = []Component{
	{
		Name: "canal", Variant: "iptables", Dataplane: "iptables", Evidence: Measured,
		Why:     "Calico's policy over flannel's network.",
		Modules: slices.Concat(felixModules, flannelModules), Optional: felixOptional, IPv6Modules: names("ip6t_rpfilter"),
		IPTables: allTables, Tools: names("ipset"), Bridge: BridgeRequired,
		Tunnel: VXLAN, VXLANID: 1, TunnelPorts: flannelPorts, TunnelInterfaces: names("flannel*"), Interfaces: names("cali* flannel*"), Takes: flannelTakes,
		Chains: []Component{portmap, bandwidth}, Pods: Pods{Interface: "cali", SingleAddress: true, Forward: Appended, MayAdmitPods: true, OwnRules: felixRules},
	},
	{
		Name: "canal", Variant: "nftables", Dataplane: "nftables", FollowsProxy: true, Evidence: Read,
		Why:    "Calico's policy over flannel's network, both with nftables.",
		Kernel: felixNFTKernel, Modules: slices.Concat(felixNFTModules, names("bridge")), IPv6Modules: names("nft_fib_ipv6"), Bridge: BridgeRequired,
		Tunnel: VXLAN, VXLANID: 1, TunnelPorts: flannelPorts, TunnelInterfaces: names("flannel*"), Interfaces: names("cali* flannel*"), Takes: flannelTakes,
		Chains: []Component{portmap, bandwidth}, Pods: Pods{Interface: "cali", SingleAddress: true, OwnRules: felixRules},
	},
}
