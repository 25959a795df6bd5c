package catalog

import "kube_netprep/modules/kube_netprep/internal/node"

var kubeOVN = []Component{{
	Name: "kube-ovn", Dataplane: "iptables", Evidence: Read,
	Why: "Switches pod traffic with Open vSwitch and masquerades with iptables.",
	Modules: names(`openvswitch xt_MASQUERADE veth ip_set ip_set_hash_ip ip_set_hash_net xt_set xt_mark xt_conntrack xt_state
		xt_tcpudp xt_comment xt_addrtype xt_nat ipt_REJECT`),
	IPv6Modules: names("ip6t_REJECT"), IPTables: usualTables, Bridge: BridgeWithTunnel, Flows: []Flow{betweenNodes(node.TCP, "6641-6644")},
	// OVN puts its port numbers into an option of the Geneve header.
	Overheads: map[string]int{Geneve: 8},
	Tunnel:    Geneve, TunnelInterfaces: names("genev_sys_* vxlan_sys_*"), Pods: Pods{Interface: "ovn0", Bridged: true, Forward: Inserted, AdmitsPods: true, Switched: true},
}}
