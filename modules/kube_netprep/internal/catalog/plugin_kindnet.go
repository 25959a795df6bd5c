package catalog

var kindnet = []Component{{
	Name: "kindnet", Dataplane: "nftables", Evidence: Read,
	Why:     "Routes pod traffic, masquerades with nftables and passes packets to its policy engine through a queue.",
	Modules: names("nf_tables nft_chain_nat nft_masq nft_fib_inet nfnetlink_queue nft_queue veth nft_ct nft_nat"),
	Pods:    Pods{Interface: "knet", SingleAddress: true, OwnRules: names("kindnet-*")},
}}
