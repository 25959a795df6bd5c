package ruleset

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
)

// Digest stands for all nft tables and legacy iptables tables. It stays the same while only counters move, and when a
// boot loads the same rules again. whole is false when what the rules do can change while the digest does not: they
// consult an ipset, or could not all be read.
func Digest() (digest string, whole bool) {
	d := digester{whole: true}
	sum := sha256.New()
	d.Writer = sum
	if r, err := Open(); err == nil {
		defer r.Close()
		d.nft(r)
	} else if !errors.Is(err, ErrNoNFTables) {
		d.whole = false
	}
	for _, family := range []xtables.Family{xtables.IPv4, xtables.IPv6} {
		for _, name := range legacyTables(family) {
			table, err := family.Read(name)
			if err != nil {
				// With IPv6 off, its tables hold nothing.
				d.whole = d.whole && errors.Is(err, unix.EAFNOSUPPORT)
				continue
			}
			d.whole = !slices.Contains(table.WriteRules(d), "set") && d.whole
			table.Close()
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), d.whole
}

type digester struct {
	io.Writer
	whole bool
}

func (d *digester) nft(r *Reader) {
	tables, err := nfnl.Dump(r.conn, nfnl.NFTables(unix.NFT_MSG_GETTABLE, unix.AF_UNSPEC, nil), func(m nfnl.Message) (*copier, bool) {
		_, _ = d.Write(m.Attributes.Get(unix.NFTA_TABLE_FLAGS))
		return &copier{conn: r.conn, family: m.Family, table: m.Attributes.Get(unix.NFTA_TABLE_NAME).Text()}, true
	})
	for _, table := range tables {
		for _, message := range table.run() {
			d.message(message)
		}
		err = errors.Join(err, table.err)
	}
	d.whole = d.whole && err == nil
}

func (d *digester) message(m nfnl.Message) {
	_, _ = d.Write([]byte{m.Command, m.Family})
	switch m.Command {
	case unix.NFT_MSG_NEWOBJ:
		_, _ = d.Write(m.Attributes.Get(unix.NFTA_OBJ_NAME))
	case unix.NFT_MSG_NEWSETELEM:
		for _, element := range m.Attributes.Get(unix.NFTA_SET_ELEM_LIST_ELEMENTS).All() {
			const keyEnd = 10
			_, _ = d.Write(only(element, unix.NFTA_SET_ELEM_KEY, keyEnd, unix.NFTA_SET_ELEM_DATA, unix.NFTA_SET_ELEM_FLAGS))
		}
	case unix.NFT_MSG_NEWRULE:
		_, _ = d.Write(m.Attributes.Get(unix.NFTA_RULE_CHAIN))
		for _, expression := range m.Attributes.Get(unix.NFTA_RULE_EXPRESSIONS).All() {
			name := expression.Get(unix.NFTA_EXPR_NAME).Text()
			if name != "counter" && name != "last" {
				_, _ = d.Write(expression)
			}
			if name == "match" && expression.Get(unix.NFTA_EXPR_DATA).Get(unix.NFTA_MATCH_NAME).Text() == "set" {
				d.whole = false
			}
		}
	default:
		_, _ = d.Write(m.Attributes)
	}
}
