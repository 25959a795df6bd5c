package netfilter

import (
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/node"
)

var familyNames = map[uint8]string{
	unix.NFPROTO_IPV4: "ip", unix.NFPROTO_IPV6: "ip6", unix.NFPROTO_INET: "inet",
	unix.NFPROTO_ARP: "arp", unix.NFPROTO_BRIDGE: "bridge", unix.NFPROTO_NETDEV: "netdev",
}

var iptablesTables = []string{"filter", "nat", "mangle", "raw", "security"}

func familyNumber(name string) (uint8, error) {
	for number, known := range familyNames {
		if known == name {
			return number, nil
		}
	}
	// Never 0, which would stand for every family.
	return 0, unix.EAFNOSUPPORT
}

type nftTable struct {
	node.Object
	dormant bool
}

type nftChain struct {
	family, table, name        string
	builtIn, drops, translates bool
	priority                   int32
	hook                       rules.Hook
	// used says that it holds a rule, or that a rule jumps to it.
	used bool
}

func (c nftChain) object() node.Object {
	return node.Object{Kind: node.KindChain, Family: c.family, Table: c.table, Name: c.name}
}

func (c nftChain) ofIPTables() bool {
	return (c.family == "ip" || c.family == "ip6") && slices.Contains(iptablesTables, c.table)
}

func listChains(conn *nfnl.Conn, family uint8, wanted func(nftChain) bool) ([]nftChain, error) {
	var table string
	return nfnl.Gather(conn, nfnl.NFTables(unix.NFT_MSG_GETCHAIN, family, nil), func(m nfnl.Message) (nftChain, bool) {
		// The chains of a table come together, and share one copy of its name.
		if name := m.Attributes.Get(unix.NFTA_CHAIN_TABLE).Text(); name != table {
			table = name
		}
		const policyDrop = 0
		chain := nftChain{
			family:     familyNames[m.Family],
			table:      table,
			name:       m.Attributes.Get(unix.NFTA_CHAIN_NAME).Text(),
			builtIn:    m.Attributes.Get(unix.NFTA_CHAIN_HOOK) != nil,
			hook:       hookOf(m),
			priority:   int32(m.Attributes.Get(unix.NFTA_CHAIN_HOOK).Get(unix.NFTA_HOOK_PRIORITY).Number()),
			translates: m.Attributes.Get(unix.NFTA_CHAIN_TYPE).Text() == "nat",
			drops:      m.Attributes.Get(unix.NFTA_CHAIN_POLICY).Number() == policyDrop,
			used:       m.Attributes.Get(unix.NFTA_CHAIN_USE).Number() > 0,
		}
		return chain, wanted(chain)
	}, func(c nftChain) [3]string { return [3]string{c.family, c.table, c.name} })
}

func observeNFT(conn *nfnl.Conn, seen *node.Netfilter) error {
	tables, err := nfnl.Gather(conn, nfnl.NFTables(unix.NFT_MSG_GETTABLE, unix.AF_UNSPEC, nil), func(m nfnl.Message) (nftTable, bool) {
		return nftTable{
			node.Object{Kind: node.KindTable, Family: familyNames[m.Family], Name: m.Attributes.Get(unix.NFTA_TABLE_NAME).Text()},
			m.Attributes.Get(unix.NFTA_TABLE_FLAGS).Number()&unix.NFT_TABLE_F_DORMANT != 0,
		}, true
	}, func(t nftTable) node.Object { return t.Object })
	if err != nil || len(tables) == 0 {
		return err
	}
	chains, err := listChains(conn, unix.AF_UNSPEC, func(c nftChain) bool { return c.ofIPTables() || c.hook != "" })
	seen.Objects = slices.Grow(seen.Objects, len(tables)+len(chains))
	for _, table := range tables {
		seen.Objects = append(seen.Objects, table.Object)
	}
	if err != nil {
		return err
	}
	for _, c := range chains {
		if c.ofIPTables() {
			seen.Objects = append(seen.Objects, c.object())
			seen.NFTRules = seen.NFTRules || c.used
		}
		asleep := nftTable{node.Object{Kind: node.KindTable, Family: c.family, Name: c.table}, true}
		if c.hook == "" || slices.Contains(tables, asleep) {
			continue
		}
		seen.BaseChains = append(seen.BaseChains, c.filterChain())
	}
	return nil
}

func removeTable(table node.Object) error {
	family, err := familyNumber(table.Family)
	if err != nil {
		return err
	}
	conn, err := nfnl.Open()
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Commit(0, nfnl.NFTables(unix.NFT_MSG_DELTABLE, family, nfnl.Attributes{}.WithText(unix.NFTA_TABLE_NAME, table.Name)))
}
