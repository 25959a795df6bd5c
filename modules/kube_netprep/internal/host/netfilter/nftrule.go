package netfilter

import (
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
)

// rule is what an nft rule refers to.
type rule struct {
	handle string
	// target is the chain that it jumps or goes to.
	target string
	// sets are the kernel's numbers for the ipsets that it uses.
	sets []uint16
}

func readRule(attributes nfnl.Attributes) rule {
	r := rule{handle: string(attributes.Get(unix.NFTA_RULE_HANDLE))}
	for _, expression := range attributes.Get(unix.NFTA_RULE_EXPRESSIONS).All() {
		data := expression.Get(unix.NFTA_EXPR_DATA)
		switch expression.Get(unix.NFTA_EXPR_NAME).Text() {
		case "immediate":
			if target := verdictTarget(data.Get(unix.NFTA_IMMEDIATE_DATA)); target != "" {
				r.target = target
			}
		case "match", "target":
			// Both number their attributes alike.
			r.sets = append(r.sets, xtables.SetsOf(data.Get(unix.NFTA_MATCH_NAME).Text(), data.Get(unix.NFTA_MATCH_INFO))...)
		}
	}
	return r
}

func verdictTarget(data nfnl.Attributes) string {
	return data.Get(unix.NFTA_DATA_VERDICT).Get(unix.NFTA_VERDICT_CHAIN).Text()
}

// holdMapped adds to held the named chains to which a verdict map of the table leads.
func (r chainRemoval) holdMapped() error {
	table := nfnl.Attributes{}.WithText(unix.NFTA_SET_TABLE, r.table)
	maps, err := nfnl.Gather(r.conn, nfnl.NFTables(unix.NFT_MSG_GETSET, r.family, table), func(m nfnl.Message) (string, bool) {
		return m.Attributes.Get(unix.NFTA_SET_NAME).Text(), m.Attributes.Get(unix.NFTA_SET_DATA_TYPE).Number() == unix.NFT_DATA_VERDICT
	}, itself)
	for i := 0; i < len(maps) && err == nil; i++ {
		request := nfnl.NFTables(unix.NFT_MSG_GETSETELEM, r.family, table.WithText(unix.NFTA_SET_ELEM_LIST_SET, maps[i]))
		_, err = nfnl.Gather(r.conn, request, func(m nfnl.Message) (string, bool) {
			for _, element := range m.Attributes.Get(unix.NFTA_SET_ELEM_LIST_ELEMENTS).All() {
				if target := verdictTarget(element.Get(unix.NFTA_SET_ELEM_DATA)); r.names[target] {
					r.held[target] = errMapped
				}
			}
			return "", false
		}, itself)
	}
	return err
}

func itself[T any](item T) T { return item }
