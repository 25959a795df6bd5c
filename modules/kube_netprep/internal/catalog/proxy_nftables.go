package catalog

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

var nftablesMode = Component{
	Name: KubeProxy, Variant: "nftables mode", Evidence: Tested,
	Why:         "Looks a Service up in an nftables map and rewrites the connection with NAT.",
	Kernel:      KernelMinimum{Version: node.Version{5, 13}},
	Modules:     slices.Concat(conntrackModules, names("nf_tables nft_chain_nat nft_ct nft_fib_ipv4 nft_masq nft_nat nft_numgen nft_reject_ipv4")),
	IPv6Modules: names("nft_fib_ipv6 nft_reject_ipv6"), BothStacks: true, Tools: names("nft"), Flows: healthCheck,
}
