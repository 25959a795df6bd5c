// Package policy decides what a host needs and what is wrong with it. It touches no machine.
package policy

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Consumer is one user of the host's network stack: a kube-proxy mode, a plugin or an add-on.
type Consumer struct {
	// Name stands in needed_by, and Variant tells the rows of one name apart.
	Name, Variant string
	Why           string

	Modules  []string
	Optional []Optional
	// IPv6Modules are required with ipv6_stack. When BothStacks is set, they are required wherever the kernel has IPv6 on.
	IPv6Modules []string
	BothStacks  bool
	// IPTables are the tables that it writes through iptables, which takes a back end and the iptables program.
	IPTables []string
	// Tools are further programs, by the name of their executable.
	Tools  []string
	Bridge BridgeNeed
	// Tunnel is the plugin's usual one.
	Tunnel string

	Ports []Port
	// UnmanagedLinks must be left alone by NetworkManager. OwnsRoutes says that systemd-networkd would remove its routes.
	UnmanagedLinks []string
	OwnsRoutes     bool
	// SharesHostNetwork says that pods may take their addresses from the host's own network.
	SharesHostNetwork bool

	// Proven says that a test runs the real program on a kernel that has these modules and can load no other.
	Proven bool
}

// Optional is a module that a consumer can do without. Its absence is silent when Loses is empty.
type Optional struct{ Module, Loses string }

// BridgeNeed says whether a plugin needs bridged traffic to pass through netfilter.
type BridgeNeed string

// The zero BridgeNeed leaves br_netfilter alone.
const (
	BridgeRequired     BridgeNeed = "yes"
	BridgeWithTunnel   BridgeNeed = "with a tunnel"
	BridgeWhenPossible BridgeNeed = "where the kernel has it"
)

// Port is traffic between nodes that a firewall must let in.
type Port struct {
	// Protocol is "tcp" or "udp" with Ports, or "ipip".
	Protocol, Ports string
	// Tunnel limits it to hosts that use that tunnel.
	Tunnel string
}

const (
	kubeProxy  = "kube-proxy"
	kubeVIP    = "kube-vip"
	kubeRouter = "kube-router"
	// schedulerModule stands for the module of kube_proxy_scheduler.
	schedulerModule = "ip_vs_<scheduler>"
)

var (
	conntrackModules = []string{"nf_conntrack", "nf_conntrack_netlink"}
	proxyMatches     = []string{"xt_comment", "xt_conntrack", "xt_addrtype", "xt_mark", "xt_MASQUERADE", "ipt_REJECT"}
	usualTables      = []string{"filter", "nat", "mangle"}
	allTables        = []string{"filter", "nat", "mangle", "raw"}
)

var proxyModes = map[node.Mode]Consumer{
	node.IPTables: {
		Name: kubeProxy, Variant: "iptables mode", Proven: true,
		Why:     "Picks an endpoint with iptables rules and rewrites the connection with NAT.",
		Modules: slices.Concat(conntrackModules, proxyMatches, []string{"xt_statistic", "xt_tcpudp", "xt_nat"}),
		Optional: []Optional{
			{"xt_recent", "session affinity, and the first Service that asks for it will stop all Service updates"},
			{Module: "xt_nfacct"}, {Module: "nfnetlink_acct"},
		},
		IPv6Modules: []string{"ip6t_REJECT"}, BothStacks: true, IPTables: usualTables,
	},
	node.IPVS: {
		Name: kubeProxy, Variant: "ipvs mode", Proven: true,
		Why: "Balances with IPVS on a dummy link, and filters and masquerades with iptables and ipsets.",
		Modules: slices.Concat(conntrackModules, proxyMatches, []string{
			"ip_vs", schedulerModule, "dummy", "xt_set", "ip_set", "ip_set_hash_ip", "ip_set_hash_ipport",
			"ip_set_hash_ipportip", "ip_set_hash_ipportnet", "ip_set_bitmap_port",
		}),
		Optional: []Optional{
			{"xt_physdev", "Services with external addresses"},
			{"xt_ipvs", "load balancer Services with source ranges"},
		},
		IPv6Modules: []string{"ip6t_REJECT"}, BothStacks: true, IPTables: usualTables,
		Tools: []string{"ipvsadm", "ipset"}, UnmanagedLinks: []string{ipvsLink},
	},
	node.NFTables: {
		Name: kubeProxy, Variant: "nftables mode", Proven: true,
		Why: "Looks a Service up in an nftables map and rewrites the connection with NAT.",
		Modules: slices.Concat(conntrackModules, []string{
			"nf_tables", "nft_chain_nat", "nft_ct", "nft_fib_ipv4", "nft_masq", "nft_nat", "nft_numgen", "nft_reject_ipv4",
		}),
		IPv6Modules: []string{"nft_fib_ipv6", "nft_reject_ipv6"}, BothStacks: true, Tools: []string{"nft"},
	},
}

var (
	calicoModules = slices.Concat(conntrackModules, []string{
		"ip_set", "ip_set_hash_ip", "ip_set_hash_net", "xt_set", "xt_comment", "xt_conntrack", "xt_addrtype", "xt_mark",
		"xt_multiport", "ipt_rpfilter", "veth",
	})
	flannelModules = []string{"bridge", "veth", "xt_comment", "xt_mark", "xt_MASQUERADE"}
	flannelPorts   = []Port{{"udp", "8472", "vxlan"}, {"udp", "51820-51821", "wireguard"}}
)

var plugins = []Consumer{
	{
		Name: "calico", Why: "Routes pod traffic and enforces policy with iptables and ipsets, whatever kube-proxy's mode.",
		Modules: calicoModules, IPv6Modules: []string{"ip6t_rpfilter"}, IPTables: allTables, Tools: []string{"ipset"}, Tunnel: "vxlan",
		Ports: []Port{
			{Protocol: "tcp", Ports: "179,5473"}, {"udp", "4789", "vxlan"}, {Protocol: "ipip", Tunnel: "ipip"},
			{"udp", "51820-51821", "wireguard"},
		},
		UnmanagedLinks: []string{"cali*", "tunl*", "vxlan.calico"},
	},
	{
		Name: "canal", Why: "Calico's policy over flannel's network.",
		Modules: slices.Concat(calicoModules, flannelModules), IPv6Modules: []string{"ip6t_rpfilter"}, IPTables: allTables,
		Tools: []string{"ipset"}, Bridge: BridgeRequired, Tunnel: "vxlan", Ports: flannelPorts,
		UnmanagedLinks: []string{"cali*", "flannel*"},
	},
	{
		Name: "cilium", Why: "Attaches BPF programs to links, and keeps a few iptables rules for masquerading and its proxy.",
		Modules:  []string{"cls_bpf", "sch_ingress", "veth", "xt_comment", "xt_mark", "xt_set", "ip_set_hash_ip", "xt_CT", "xt_socket", "xt_TPROXY"},
		IPTables: allTables, Tools: []string{"ipset"}, Tunnel: "vxlan", OwnsRoutes: true,
		Ports: []Port{{Protocol: "tcp", Ports: "4240"}, {"udp", "8472", "vxlan"}, {"udp", "6081", "geneve"}, {"udp", "51871", "wireguard"}},
	},
	{
		Name: "flannel", Why: "Puts pods on a bridge and masquerades with iptables. From 0.26 it exits without br_netfilter.",
		Modules: flannelModules, IPTables: []string{"filter", "nat"}, Bridge: BridgeRequired, Tunnel: "vxlan",
		Ports: flannelPorts, UnmanagedLinks: []string{"flannel*"},
	},
	{
		Name: "kindnet", Why: "Routes pod traffic, masquerades with nftables and passes packets to its policy engine through a queue.",
		Modules: []string{"nf_tables", "nft_chain_nat", "nft_masq", "nft_fib_ipv4", "nfnetlink_queue", "nft_queue", "veth"},
	},
	{
		Name: "kube-ovn", Why: "Switches pod traffic with Open vSwitch and masquerades with iptables.",
		Modules: []string{"openvswitch", "xt_MASQUERADE"}, IPTables: usualTables, Bridge: BridgeWithTunnel, Tunnel: "geneve",
		Ports: []Port{{Protocol: "tcp", Ports: "6641-6644"}, {"udp", "6081", "geneve"}, {"udp", "4789", "vxlan"}},
	},
	{
		Name: kubeRouter, Why: "Puts pods on a bridge, announces them over BGP and enforces policy with iptables and ipsets.",
		Modules: []string{"bridge", "veth", "ip_set", "xt_set"}, IPTables: usualTables, Tools: []string{"ipset"},
		Bridge: BridgeRequired, Tunnel: "ipip", OwnsRoutes: true,
		Ports: []Port{{Protocol: "tcp", Ports: "179"}, {Protocol: "ipip", Tunnel: "ipip"}},
	},
	{Name: "macvlan", Why: "Gives each pod its own address on the host's link.", Modules: []string{"macvlan"}, SharesHostNetwork: true},
	{
		Name: "bridge", Why: "Puts pods on a bridge, where replies from a Service must pass through netfilter.",
		Modules: []string{"bridge", "veth"}, Bridge: BridgeRequired,
	},
}

// otherPlugin stands for cni, custom_cni, cloud and none.
var otherPlugin = Consumer{Name: "any other plugin", Why: "Nothing is known of it, and it may use a bridge.", Bridge: BridgeWhenPossible}

var (
	kubeRouterProxy = Consumer{
		Name: kubeRouter, Variant: "service proxy", Why: "Replaces kube-proxy, with IPVS on a dummy link.",
		Modules: []string{"ip_vs", "ip_vs_rr", "dummy"}, Tools: []string{"ipvsadm"},
	}
	nodeLocalDNS = Consumer{
		Name: "nodelocaldns", Why: "Listens on a dummy link and exempts DNS from connection tracking with iptables, whatever kube-proxy's mode.",
		Modules: []string{"dummy", "xt_CT", "xt_comment", "xt_tcpudp"}, IPTables: []string{"filter", "raw"},
		UnmanagedLinks: []string{"nodelocaldns"},
	}
	kubeVIPBalancer = Consumer{
		Name: kubeVIP, Variant: "load balancing", Why: "Balances the API server with IPVS.",
		Modules: []string{"ip_vs", "ip_vs_rr"}, Tools: []string{"ipvsadm"},
	}
	kubeVIPMasquerade = Consumer{
		Name: kubeVIP, Variant: "load balancing with masquerade",
		Why:     "Balances the API server with IPVS, and masquerades with iptables or, from v1.2.2, with nftables.",
		Modules: []string{"ip_vs", "ip_vs_rr"},
		Optional: []Optional{
			{Module: "nf_tables"}, {Module: "nft_chain_nat"}, {Module: "nft_masq"}, {Module: "nft_ct"}, {Module: "nft_compat"},
			{Module: "xt_ipvs"}, {Module: "xt_MASQUERADE"},
		},
	}
	oldKubeadm = Consumer{Name: "kubeadm", Variant: "before 1.32", Why: "Its preflight check looks for the conntrack program.", Tools: []string{"conntrack"}}
)

// Consumers returns every row of the table, for the manual.
func Consumers() []Consumer {
	var rows []Consumer
	for _, mode := range node.Modes {
		rows = append(rows, proxyModes[mode])
	}
	return slices.Concat(rows, plugins, []Consumer{otherPlugin, kubeRouterProxy, nodeLocalDNS, kubeVIPBalancer, kubeVIPMasquerade, oldKubeadm})
}

func pluginNamed(name string) Consumer {
	for _, plugin := range plugins {
		if plugin.Name == name {
			return plugin
		}
	}
	other := otherPlugin
	other.Name, other.SharesHostNetwork = name, name == "cloud"
	return other
}

// proxyConsumer is the row of a mode, with the scheduler filled in.
func proxyConsumer(mode node.Mode, scheduler string) Consumer {
	proxy := proxyModes[mode]
	if i := slices.Index(proxy.Modules, schedulerModule); i >= 0 {
		proxy.Modules = slices.Clone(proxy.Modules)
		proxy.Modules[i] = "ip_vs_" + scheduler
	}
	return proxy
}

// chosenPlugin is the plugin's row, fitted to the tunnels and the bridge setting that the options ask for.
func chosenPlugin(opts node.Options) Consumer {
	plugin := pluginNamed(opts.Plugin)
	tunnels := opts.Tunnels
	if tunnels == nil && plugin.Tunnel != "" {
		tunnels = []string{plugin.Tunnel}
	}
	// A tunnel and its module have one name.
	plugin.Modules = slices.Concat(plugin.Modules, tunnels)
	plugin.Ports = slices.DeleteFunc(slices.Clone(plugin.Ports), func(p Port) bool {
		return p.Tunnel != "" && !slices.Contains(tunnels, p.Tunnel)
	})

	overlay := plugin.Bridge == BridgeWithTunnel
	switch forced := opts.BridgeNetfilter; {
	case forced != nil && *forced, forced == nil && overlay && len(tunnels) > 0:
		plugin.Bridge = BridgeRequired
	case forced != nil, overlay:
		plugin.Bridge = ""
	}
	return plugin
}

// consumersOf returns the rows that apply to a host.
func consumersOf(opts node.Options, mode node.Mode) []Consumer {
	var consumers []Consumer
	addIf := func(applies bool, consumer Consumer) {
		if applies {
			consumers = append(consumers, consumer)
		}
	}
	masquerades := opts.KubeVIPMethod == "masquerade"
	addIf(mode != node.NoProxy, proxyConsumer(mode, opts.Scheduler))
	addIf(true, chosenPlugin(opts))
	addIf(opts.Plugin == kubeRouter && opts.KubeRouterProxy, kubeRouterProxy)
	addIf(opts.NodeLocalDNS, nodeLocalDNS)
	addIf(opts.KubeVIPBalances() && !masquerades, kubeVIPBalancer)
	addIf(opts.KubeVIPBalances() && masquerades, kubeVIPMasquerade)
	addIf(opts.KubeVersion < 32, oldKubeadm)
	addIf(len(opts.Modules) > 0, Consumer{Name: userModules, Modules: opts.Modules})
	return consumers
}

// The needed_by of what the operator asked for.
const (
	userModules = "additional_modules"
	userSysctls = "additional_sysctl"
)
