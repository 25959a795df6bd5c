package netfilter

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// hooks are by their number in the IP families.
var hooks = []rules.Hook{rules.Prerouting, rules.Input, rules.Forward, rules.Output, rules.Postrouting}

// NFTablesIsLive reports whether nf_tables can be asked without making the kernel load a module. Where it cannot, the
// host has no nft rule.
func NFTablesIsLive() bool {
	root := os.DirFS("/")
	return nfnetlinkIsLive(root) && mayAsk(root, "nf_tables", "nft_do_chain")
}

// BaseChains is that part of Observe alone.
func BaseChains(conn *nfnl.Conn) ([]rules.ChainName, error) {
	var seen node.Netfilter
	err := observeNFT(conn, &seen)
	return seen.BaseChains, err
}

// hookOf is empty unless IP packets enter the chain by one of the hooks.
func hookOf(chain nfnl.Message) rules.Hook {
	hook := chain.Attributes.Get(unix.NFTA_CHAIN_HOOK)
	number := int(hook.Get(unix.NFTA_HOOK_HOOKNUM).Number())
	if hook == nil || number >= len(hooks) || !slices.Contains([]uint8{unix.NFPROTO_IPV4, unix.NFPROTO_IPV6, unix.NFPROTO_INET}, chain.Family) {
		return ""
	}
	return hooks[number]
}

func (c nftChain) filterChain() rules.ChainName {
	chain := rules.ChainName{
		Family: c.family, Table: c.table, Name: c.name, Program: "nft", Hook: c.hook, Priority: int(c.priority), DropPolicy: c.drops, Translates: c.translates,
	}
	// People also write "table ip filter" with nft, but then they name its chains in lower case.
	if c.ofIPTables() && c.name == strings.ToUpper(string(c.hook)) {
		chain.Program = c.family + "tables"
	}
	return chain
}
