package catalog

import "slices"

var canal = []Component{{
	Name: "canal", Dataplane: "iptables", Evidence: Measured,
	Why:     "Calico's policy over flannel's network.",
	Modules: slices.Concat(felixModules, flannelModules), Optional: felixOptional, IPv6Modules: names("ip6t_rpfilter"),
	IPTables: allTables, Tools: names("ipset"), Bridge: BridgeRequired,
	Tunnel: VXLAN, VXLANID: 1, TunnelPorts: flannelPorts, TunnelInterfaces: names("flannel*"), Interfaces: names("cali* flannel*"),
	Takes:  flannelTakes,
	Chains: []Component{portmap, bandwidth}, Pods: Pods{Interface: "cali", SingleAddress: true, Forward: Appended, OwnRules: felixRules},
}}
