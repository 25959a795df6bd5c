package netfilter

import "os"

// NFTablesIsLive reports whether nf_tables can be asked without making the kernel load a module. Where it cannot, the
// host has no nft rule.
func NFTablesIsLive() bool {
	root := os.DirFS("/")
	return nfnetlinkIsLive(root) && mayAsk(root, "nf_tables", "nft_do_chain")
}
