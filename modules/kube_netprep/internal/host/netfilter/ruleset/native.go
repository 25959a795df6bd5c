package ruleset

import (
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// mostChains bounds the work on a node with many Services. Beyond it only the built-in chains are read.
const mostChains = 200

// NativeRules finds the rules that iptables cannot read, among the chains of its tables.
func NativeRules(seen node.Netfilter) (found []node.NativeRule, err error) {
	chains := slices.DeleteFunc(slices.Clone(seen.BaseChains), func(c node.FilterChain) bool { return !c.OfIPTables() })
	for _, o := range seen.Objects {
		// iptables passes over the base chains that are not its own, and whatever is in them.
		if len(seen.Objects) <= mostChains && o.Kind == node.KindChain && !o.Legacy && !slices.ContainsFunc(seen.BaseChains, func(b node.FilterChain) bool {
			return b.Family == o.Family && b.Table == o.Table && b.Name == o.Name
		}) {
			chains = append(chains, node.FilterChain{Family: o.Family, Table: o.Table, Name: o.Name, Program: o.Family + "tables"})
		}
	}
	if len(chains) == 0 {
		return nil, nil
	}
	r, err := Open()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for _, chain := range chains {
		rules, err := r.Rules(chain)
		if err != nil {
			return found, err
		}
		for _, rule := range rules {
			if rule.Native != "" {
				found = append(found, node.NativeRule{Chain: chain, Handle: rule.Handle, Expression: rule.Native})
			}
		}
	}
	return found, nil
}

// knownToIPTables reports whether iptables 1.8.11 accepts a table with such an expression.
func knownToIPTables(name string, data nfnl.Attributes) bool {
	switch name {
	case "match", "target", "payload", "meta", "cmp", "bitwise", "counter", "immediate", "lookup", "range":
		return true
	case "limit":
		return data.Get(unix.NFTA_LIMIT_TYPE).Number() == unix.NFT_LIMIT_PKTS && data.Get(unix.NFTA_LIMIT_FLAGS).Number() == 0
	case "log":
		return data.Get(unix.NFTA_LOG_GROUP) != nil
	}
	return false
}
