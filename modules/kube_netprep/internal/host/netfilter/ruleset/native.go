package ruleset

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// mostChains bounds the work on a node with many Services. Beyond it only the built-in chains are read.
const mostChains = 200

// NativeRules finds the rules that iptables cannot read, among the chains of its tables. An error leaves the list short.
func NativeRules(objects []node.Object) (found []node.NativeRule, err error) {
	var chains []node.FilterChain
	for _, object := range objects {
		if object.Kind != node.KindChain || object.Legacy {
			continue
		}
		chain := node.FilterChain{Family: object.Family, Table: object.Table, Name: object.Name, Program: object.Family + "tables"}
		if i := slices.IndexFunc(hooks, func(h node.Hook) bool { return strings.ToUpper(string(h)) == object.Name }); i >= 0 {
			chain.Hook = hooks[i]
		}
		if chain.Hook != "" || len(objects) <= mostChains {
			chains = append(chains, chain)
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
	bases, err := r.BaseChains()
	for _, chain := range chains {
		// iptables passes over the base chains that are not its own, and whatever is in them.
		if err != nil || slices.ContainsFunc(bases, func(b node.FilterChain) bool {
			return !b.OfIPTables() && b.Family == chain.Family && b.Table == chain.Table && b.Name == chain.Name
		}) {
			continue
		}
		var rules []Rule
		rules, err = r.Rules(chain)
		for _, rule := range rules {
			if rule.Native != "" {
				found = append(found, node.NativeRule{Chain: chain, Handle: rule.Handle, Expression: rule.Native})
			}
		}
	}
	return found, err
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
