package catalog

const (
	// KubeVIP is the name of its rows.
	KubeVIP = "kube-vip"
	// KubeVIPMark identifies the IPVS service with which kube-vip masquerades from v1.2.2.
	KubeVIPMark = 10042

	itsMasquerade = "masquerading to the API servers, before v1.2.2"
)

var kubeVIP = []Component{
	{
		Name: KubeVIP, Variant: "load balancing", Evidence: Measured,
		When:     func(c Cluster) bool { return c.KubeVIPBalances() && c.KubeVIPMethod != "masquerade" },
		WhenText: "`kube_vip_enabled` and `kube_vip_lb_enable`, with any method but `masquerade`",
		Why:      "Balances the API server with IPVS.",
		Modules:  names("ip_vs ip_vs_rr"), Tools: names("ipvsadm"),
	},
	{
		Name: KubeVIP, Variant: "load balancing with masquerade", Evidence: Measured,
		When:     func(c Cluster) bool { return c.KubeVIPBalances() && c.KubeVIPMethod == "masquerade" },
		WhenText: "`kube_vip_enabled` and `kube_vip_lb_enable`, with the method `masquerade`",
		Why:      "Balances the API server with IPVS, and masquerades with iptables or, from v1.2.2, with nftables.",
		Modules:  names("ip_vs ip_vs_rr"),
		Optional: []Optional{
			{Module: "nf_tables"}, {Module: "nft_chain_nat"}, {Module: "nft_masq"}, {Module: "nft_ct"},
			{"nft_compat", itsMasquerade}, {"xt_ipvs", itsMasquerade}, {"xt_MASQUERADE", itsMasquerade}, {"xt_comment", itsMasquerade},
		},
	},
}
