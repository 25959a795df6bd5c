package catalog

// The rows of this file are the CNI project's own plugins, and the plugins that nothing is known of.

var macvlan = []Component{{
	Name: "macvlan", Evidence: Read, Why: "Gives each pod its own address on the host's interface.",
	Modules: names("macvlan"), Pods: Pods{OnHostNetwork: true},
}}

var bridge = []Component{{
	Name: "bridge", Evidence: Read, Why: "Puts pods on a bridge, where replies from a Service must pass through netfilter.",
	Modules: names("bridge veth"), Bridge: BridgeRequired, Pods: Pods{Interface: "cni0", Bridged: true},
}}

var portmap = Component{
	Name: "portmap", Evidence: Tested, Loses: "hostPorts", WhenText: "The plugin chains it",
	Why:     "Serves hostPorts. It uses iptables wherever that program works, whatever kube-proxy's mode.",
	Modules: names("xt_MASQUERADE xt_comment xt_addrtype xt_mark xt_multiport xt_nat xt_tcpudp"), IPTables: names("nat"),
}

var bandwidth = Component{
	Name: "bandwidth", Evidence: Tested, Loses: "pods with a bandwidth limit", Seldom: true, WhenText: "The plugin chains it",
	Why:     "Limits the bandwidth of the pods whose annotations ask for it.",
	Modules: names("sch_tbf sch_ingress cls_u32 act_mirred ifb"),
}

const (
	// UnknownPlugin is the value of kube_network_plugin when nobody names one.
	UnknownPlugin = "cni"
	cloudPlugin   = "cloud"
)

// otherPlugin stands for cni, custom_cni, cloud and none.
var otherPlugin = Component{Name: "any other plugin", Evidence: Read, Why: "Nothing is known of it, and it may use a bridge.", Bridge: BridgeWhenPossible}
