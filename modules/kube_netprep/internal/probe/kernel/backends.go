package kernel

import (
	"errors"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
)

// backend is one of the two ways in which iptables rules reach the kernel.
type backend interface {
	// open tries the back end's own modules, and reports whether it is planned.
	open(s stack) bool
	// hasTable reports whether a table can take an unhooked rule, and translates whether NAT rules can be hooked.
	hasTable(s stack, table string) bool
	translates(s stack) bool
	add(s stack, table string, rule xtables.Rule) error
	// find asks for an extension without using it.
	find(s stack, e xtables.Extension) error
}

// compat is the back end of iptables-nft.
type compat struct{ *trial }

func (c compat) open(s stack) bool {
	known := c.extensions(s)
	// Asking for an extension that is not planned would load it.
	if i := slices.IndexFunc(known, func(e extension) bool { return c.has(e.module) }); i >= 0 {
		c.try("reach the "+s.name+" iptables layer of nf_tables", "nft_compat", func() error {
			// ENOENT comes from nft_compat, and is left to the extension's own step.
			if err := c.find(s, known[i].Extension); !errors.Is(err, unix.ENOENT) {
				return err
			}
			return nil
		})
	}
	return c.has("nft_compat")
}

func (c compat) hasTable(stack, string) bool { return true }
func (c compat) translates(s stack) bool     { return c.has("nft_compat") && c.has(c.natChainModule(s)) }

func (c compat) find(s stack, e xtables.Extension) error {
	const get = 0
	var isTarget uint32
	if e.Target {
		isTarget = 1
	}
	return c.ask(nfnl.Message{
		Subsystem: unix.NFNL_SUBSYS_NFT_COMPAT, Command: get, Family: s.family,
		Attributes: nfnl.Attributes{}.WithText(unix.NFTA_COMPAT_NAME, e.Name).
			WithNumber(unix.NFTA_COMPAT_REV, uint32(e.Revision)).WithNumber(unix.NFTA_COMPAT_TYPE, isTarget),
	})
}

// add encodes the rule itself, because the library cannot name the protocol that multiport and TPROXY ask for.
func (c compat) add(s stack, table string, rule xtables.Rule) error {
	chain := "unhooked"
	if rule.Hook != xtables.Unhooked {
		chain = xtables.BuiltInChains[rule.Hook]
	}
	if err := c.commit(func(conn *nftables.Conn) error { c.addChain(conn, s, table, chain, rule.Hook); return nil }); err != nil {
		return err
	}
	expressions := metaIs(expr.MetaKeyL4PROTO, []byte{rule.Protocol})
	for _, e := range rule.Extensions {
		options := xt.Unknown(e.Options)
		if e.Target {
			expressions = append(expressions, &expr.Target{Name: e.Name, Rev: uint32(e.Revision), Info: &options})
		} else {
			expressions = append(expressions, &expr.Match{Name: e.Name, Rev: uint32(e.Revision), Info: &options})
		}
	}
	var list nfnl.Attributes
	for _, expression := range expressions {
		encoded, err := expr.Marshal(s.family, expression)
		if err != nil {
			return err
		}
		list = list.With(unix.NFTA_LIST_ELEM|unix.NLA_F_NESTED, encoded)
	}
	protocol := nfnl.Attributes{}.WithNumber(unix.NFTA_RULE_COMPAT_PROTO, uint32(rule.Protocol)).WithNumber(unix.NFTA_RULE_COMPAT_FLAGS, 0)
	message := nfnl.NFTables(unix.NFT_MSG_NEWRULE, s.family, nfnl.Attributes{}.
		WithText(unix.NFTA_RULE_TABLE, table).WithText(unix.NFTA_RULE_CHAIN, chain).
		With(unix.NFTA_RULE_EXPRESSIONS|unix.NLA_F_NESTED, list).With(unix.NFTA_RULE_COMPAT|unix.NLA_F_NESTED, protocol))
	message.Flags = unix.NLM_F_CREATE | unix.NLM_F_APPEND
	return c.socket.Commit(0, message)
}

// legacy is the back end of iptables-legacy.
type legacy struct {
	*trial
	rules map[legacyTable][]xtables.Rule
}

type legacyTable struct{ family, name string }

func (l legacy) open(s stack) bool {
	core := s.legacy.Name + "_tables"
	l.try("reach the legacy "+s.name+" tables", core, func() error {
		// Every kernel has the standard target, whose name is empty.
		return s.legacy.Find(xtables.Extension{Target: true})
	})
	usable := l.has(core)
	for _, table := range []string{"filter", "nat", "mangle", "raw"} {
		l.try("write the legacy "+s.name+" "+table+" table", s.tableModule(table), func() error { return s.legacy.Write(table, nil) })
		usable = usable || l.hasTable(s, table)
	}
	return usable
}

func (s stack) tableModule(table string) string { return s.legacy.Name + "table_" + table }

func (l legacy) hasTable(s stack, table string) bool { return l.has(s.tableModule(table)) }
func (l legacy) translates(s stack) bool             { return l.hasTable(s, "nat") }

func (l legacy) find(s stack, e xtables.Extension) error { return s.legacy.Find(e) }

func (l legacy) add(s stack, table string, rule xtables.Rule) error {
	key := legacyTable{s.name, table}
	l.rules[key] = append(l.rules[key], rule)
	return s.legacy.Write(table, l.rules[key])
}
