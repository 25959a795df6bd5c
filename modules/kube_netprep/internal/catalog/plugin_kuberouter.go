package catalog

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// policyControllerModules are what kube-router uses for network policy. k3s has the same controller built in.
var policyControllerModules = names(`ip_set xt_set ip_set_hash_ip ip_set_hash_net ipt_REJECT nfnetlink_log nft_limit nft_log xt_NFLOG
	xt_addrtype xt_comment xt_conntrack xt_limit xt_mark xt_multiport xt_physdev xt_tcpudp`)

var kubeRouter = []Component{{
	Name: "kube-router", Dataplane: "iptables", Evidence: Measured,
	Why:     "Puts pods on a bridge, announces them over BGP and enforces policy with iptables and ipsets.",
	Modules: slices.Concat(names("bridge veth"), policyControllerModules, names("xt_MASQUERADE")), IPv6Modules: names("ip6t_REJECT"),
	IPTables: usualTables, Tools: names("ipset"), Bridge: BridgeRequired, Flows: []Flow{betweenNodes(node.TCP, "179")}, OwnsRoutes: true,
	Tunnel: IPIP, TunnelInterfaces: names("tun-*"),
	Pods: Pods{
		Interface: "kube-bridge", Bridged: true, Forward: Inserted, AdmitsPods: true, CrossSubnet: true,
		OwnRules: names("KUBE-ROUTER-* KUBE-POD-FW-* KUBE-NWPLCY-* kube-router-filter-*"),
	},
}}

var kubeRouterAddOns = []Component{{
	Name: "kube-router", Variant: "service proxy", ReplacesProxy: true, Evidence: Measured,
	When:     func(c Cluster) bool { return c.Plugin == "kube-router" && c.has("kube_router_run_service_proxy") },
	WhenText: "`kube_router_run_service_proxy`",
	Why:      "Replaces kube-proxy, with IPVS on a dummy interface.",
	Modules:  names("ip_vs ip_vs_rr dummy nf_conntrack ip_set_hash_ipport xt_ipvs xt_nat"), IPTables: usualTables, Tools: names("ipvsadm"),
}}
