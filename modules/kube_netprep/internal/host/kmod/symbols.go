package kmod

// A configuration that mentions one of these symbols covers the modules of the table of the same name.
const (
	netfilterMenu = "NETFILTER"
	networkMenu   = "NET"
)

// netfilterSymbols holds the symbol that builds each module of the packet filter. Where an xt module has several, it is
// the one in the kernel's Makefile, which the others select.
var netfilterSymbols = map[string]string{
	"nfnetlink":            "NETFILTER_NETLINK",
	"nfnetlink_acct":       "NETFILTER_NETLINK_ACCT",
	"nfnetlink_log":        "NETFILTER_NETLINK_LOG",
	"nfnetlink_queue":      "NETFILTER_NETLINK_QUEUE",
	"nf_conntrack":         "NF_CONNTRACK",
	"nf_conntrack_ipv4":    "NF_CONNTRACK_IPV4",
	"nf_conntrack_ipv6":    "NF_CONNTRACK_IPV6",
	"nf_conntrack_netlink": "NF_CT_NETLINK",
	"nf_nat":               "NF_NAT",
	"br_netfilter":         "BRIDGE_NETFILTER",

	"nf_tables":          "NF_TABLES",
	"nft_chain_nat":      "NFT_NAT",
	"nft_chain_nat_ipv4": "NFT_CHAIN_NAT_IPV4",
	"nft_chain_nat_ipv6": "NFT_CHAIN_NAT_IPV6",
	"nft_compat":         "NFT_COMPAT",
	"nft_counter":        "NFT_COUNTER",
	"nft_ct":             "NFT_CT",
	"nft_fib":            "NFT_FIB",
	"nft_fib_inet":       "NFT_FIB_INET",
	"nft_fib_ipv4":       "NFT_FIB_IPV4",
	"nft_fib_ipv6":       "NFT_FIB_IPV6",
	"nft_hash":           "NFT_HASH",
	"nft_limit":          "NFT_LIMIT",
	"nft_log":            "NFT_LOG",
	"nft_masq":           "NFT_MASQ",
	"nft_masq_ipv4":      "NFT_MASQ_IPV4",
	"nft_masq_ipv6":      "NFT_MASQ_IPV6",
	"nft_nat":            "NFT_NAT",
	"nft_numgen":         "NFT_NUMGEN",
	"nft_queue":          "NFT_QUEUE",
	"nft_redir":          "NFT_REDIR",
	"nft_reject":         "NFT_REJECT",
	"nft_reject_inet":    "NFT_REJECT_INET",
	"nft_reject_ipv4":    "NFT_REJECT_IPV4",
	"nft_reject_ipv6":    "NFT_REJECT_IPV6",
	"nft_socket":         "NFT_SOCKET",
	"nft_tproxy":         "NFT_TPROXY",

	"x_tables":      "NETFILTER_XTABLES",
	"xt_tcpudp":     "NETFILTER_XTABLES",
	"xt_connmark":   "NETFILTER_XT_CONNMARK",
	"xt_mark":       "NETFILTER_XT_MARK",
	"xt_nat":        "NETFILTER_XT_NAT",
	"xt_set":        "NETFILTER_XT_SET",
	"xt_addrtype":   "NETFILTER_XT_MATCH_ADDRTYPE",
	"xt_bpf":        "NETFILTER_XT_MATCH_BPF",
	"xt_comment":    "NETFILTER_XT_MATCH_COMMENT",
	"xt_conntrack":  "NETFILTER_XT_MATCH_CONNTRACK",
	"xt_ipvs":       "NETFILTER_XT_MATCH_IPVS",
	"xt_limit":      "NETFILTER_XT_MATCH_LIMIT",
	"xt_multiport":  "NETFILTER_XT_MATCH_MULTIPORT",
	"xt_nfacct":     "NETFILTER_XT_MATCH_NFACCT",
	"xt_owner":      "NETFILTER_XT_MATCH_OWNER",
	"xt_physdev":    "NETFILTER_XT_MATCH_PHYSDEV",
	"xt_recent":     "NETFILTER_XT_MATCH_RECENT",
	"xt_sctp":       "NETFILTER_XT_MATCH_SCTP",
	"xt_socket":     "NETFILTER_XT_MATCH_SOCKET",
	"xt_state":      "NETFILTER_XT_MATCH_STATE",
	"xt_statistic":  "NETFILTER_XT_MATCH_STATISTIC",
	"xt_u32":        "NETFILTER_XT_MATCH_U32",
	"xt_CT":         "NETFILTER_XT_TARGET_CT",
	"xt_LOG":        "NETFILTER_XT_TARGET_LOG",
	"xt_MASQUERADE": "NETFILTER_XT_TARGET_MASQUERADE",
	"xt_NFLOG":      "NETFILTER_XT_TARGET_NFLOG",
	"xt_REDIRECT":   "NETFILTER_XT_TARGET_REDIRECT",
	"xt_TCPMSS":     "NETFILTER_XT_TARGET_TCPMSS",
	"xt_TPROXY":     "NETFILTER_XT_TARGET_TPROXY",

	"ip_tables":      "IP_NF_IPTABLES_LEGACY",
	"iptable_filter": "IP_NF_FILTER",
	"iptable_mangle": "IP_NF_MANGLE",
	"iptable_nat":    "IP_NF_NAT",
	"iptable_raw":    "IP_NF_RAW",
	"ipt_MASQUERADE": "IP_NF_TARGET_MASQUERADE",
	"ipt_REJECT":     "IP_NF_TARGET_REJECT",
	"ipt_rpfilter":   "IP_NF_MATCH_RPFILTER",

	"ip6_tables":      "IP6_NF_IPTABLES_LEGACY",
	"ip6table_filter": "IP6_NF_FILTER",
	"ip6table_mangle": "IP6_NF_MANGLE",
	"ip6table_nat":    "IP6_NF_NAT",
	"ip6table_raw":    "IP6_NF_RAW",
	"ip6t_MASQUERADE": "IP6_NF_TARGET_MASQUERADE",
	"ip6t_REJECT":     "IP6_NF_TARGET_REJECT",
	"ip6t_rpfilter":   "IP6_NF_MATCH_RPFILTER",

	"ip_set":                "IP_SET",
	"ip_set_bitmap_ip":      "IP_SET_BITMAP_IP",
	"ip_set_bitmap_port":    "IP_SET_BITMAP_PORT",
	"ip_set_hash_ip":        "IP_SET_HASH_IP",
	"ip_set_hash_ipport":    "IP_SET_HASH_IPPORT",
	"ip_set_hash_ipportip":  "IP_SET_HASH_IPPORTIP",
	"ip_set_hash_ipportnet": "IP_SET_HASH_IPPORTNET",
	"ip_set_hash_net":       "IP_SET_HASH_NET",
	"ip_set_hash_netport":   "IP_SET_HASH_NETPORT",
	"ip_set_list_set":       "IP_SET_LIST_SET",

	"ip_vs":       "IP_VS",
	"ip_vs_dh":    "IP_VS_DH",
	"ip_vs_fo":    "IP_VS_FO",
	"ip_vs_lblc":  "IP_VS_LBLC",
	"ip_vs_lblcr": "IP_VS_LBLCR",
	"ip_vs_lc":    "IP_VS_LC",
	"ip_vs_mh":    "IP_VS_MH",
	"ip_vs_nq":    "IP_VS_NQ",
	"ip_vs_ovf":   "IP_VS_OVF",
	"ip_vs_rr":    "IP_VS_RR",
	"ip_vs_sed":   "IP_VS_SED",
	"ip_vs_sh":    "IP_VS_SH",
	"ip_vs_twos":  "IP_VS_TWOS",
	"ip_vs_wlc":   "IP_VS_WLC",
	"ip_vs_wrr":   "IP_VS_WRR",
}

// networkSymbols is the same for the other modules that a node may need.
var networkSymbols = map[string]string{
	"act_mirred":  "NET_ACT_MIRRED",
	"bridge":      "BRIDGE",
	"cls_bpf":     "NET_CLS_BPF",
	"cls_u32":     "NET_CLS_U32",
	"dummy":       "DUMMY",
	"esp4":        "INET_ESP",
	"esp6":        "INET6_ESP",
	"geneve":      "GENEVE",
	"ifb":         "IFB",
	"ip6_tunnel":  "IPV6_TUNNEL",
	"ip_gre":      "NET_IPGRE",
	"ipip":        "NET_IPIP",
	"ipvlan":      "IPVLAN",
	"macvlan":     "MACVLAN",
	"openvswitch": "OPENVSWITCH",
	"overlay":     "OVERLAY_FS",
	"sch_ingress": "NET_SCH_INGRESS",
	"sch_tbf":     "NET_SCH_TBF",
	"sctp":        "IP_SCTP",
	"tun":         "TUN",
	"veth":        "VETH",
	"vxlan":       "VXLAN",
	"wireguard":   "WIREGUARD",
	"xfrm_user":   "XFRM_USER",
}

// formerSymbols built a module before its present symbol existed.
var formerSymbols = map[string]string{
	"ip_tables":  "IP_NF_IPTABLES",
	"ip6_tables": "IP6_NF_IPTABLES",
}

// supersedingSymbols mark a kernel in which a module's former symbol, or else its only one, does not build it.
var supersedingSymbols = map[string]string{
	"ip_tables":       "NETFILTER_XTABLES_LEGACY",
	"ip6_tables":      "NETFILTER_XTABLES_LEGACY",
	"ipt_MASQUERADE":  "NETFILTER_XT_TARGET_MASQUERADE",
	"ip6t_MASQUERADE": "NETFILTER_XT_TARGET_MASQUERADE",
	"nft_chain_nat":   "NFT_CHAIN_NAT_IPV4",
}

// mergedModules are in no recent kernel. Reading the configuration just to confirm that would slow every run.
var mergedModules = []string{
	"ipt_MASQUERADE", "ip6t_MASQUERADE", "nf_conntrack_ipv4", "nf_conntrack_ipv6", "nft_chain_nat_ipv4", "nft_chain_nat_ipv6",
	"nft_counter", "nft_masq_ipv4", "nft_masq_ipv6",
}
