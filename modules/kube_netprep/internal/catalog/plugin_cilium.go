package catalog

import "kube_netprep/modules/kube_netprep/internal/node"

var (
	ciliumKernel  = KernelMinimum{Version: node.Version{5, 10}, EnterpriseLinux: node.Version{8, 10}}
	ciliumModules = names(`cls_bpf sch_ingress veth xt_comment xt_mark xt_set ip_set_hash_ip xt_CT xt_TPROXY
		xt_MASQUERADE xt_nat xt_conntrack xt_tcpudp`)
	// Without xt_socket Cilium works around the match, at a small cost in speed.
	ciliumOptional = []Optional{{Module: "xt_socket"}}
	ciliumHealth   = []Flow{betweenNodes(node.TCP, "4240")}
)

var cilium = []Component{{
	Name: "cilium", Dataplane: "ebpf", Evidence: Read,
	Why:    "Attaches BPF programs to interfaces, and keeps a few iptables rules for masquerading and its proxy.",
	Kernel: ciliumKernel, Modules: ciliumModules, Optional: ciliumOptional, IPTables: allTables, Tools: names("ipset"), Flows: ciliumHealth,
	Tunnel: VXLAN, TunnelPorts: map[string]string{VXLAN: "8472", WireGuard: "51871"}, TunnelInterfaces: names("cilium_*"),
	Pods: Pods{Interface: "lxc", SingleAddress: true, Forward: Inserted, OwnRules: names("CILIUM_*"), Switched: true, RoutedElsewhere: true},
}}

var ciliumAddOns = []Component{
	{
		Name: "cilium", Variant: "in place of kube-proxy", ReplacesProxy: true, Evidence: Read,
		When:     func(c Cluster) bool { return c.Plugin == "cilium" && c.has("cilium_kube_proxy_replacement") },
		WhenText: "`cilium_kube_proxy_replacement`",
		Why:      "Serves Services with the BPF programs that it has anyway.",
	},
	{
		Name: "cilium", Variant: "beside another plugin", Evidence: Read,
		When:     func(c Cluster) bool { return c.Plugin != "cilium" && c.has("cilium_deploy_additionally") },
		WhenText: "`cilium_deploy_additionally`",
		Why:      "Enforces policy, and leaves the network between the nodes to the other plugin.",
		Kernel:   ciliumKernel, Modules: ciliumModules, Optional: ciliumOptional, IPTables: allTables, Tools: names("ipset"), Flows: ciliumHealth,
	},
}
