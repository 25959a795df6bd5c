package ruleset

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Copy holds the messages that make some nft tables anew, in the order in which the kernel needs them.
type Copy []nfnl.Message

// The attributes of a set that golang.org/x/sys lacks.
const setExpression, setExpressions = 17, 18

// Copy reads the whole tables that hold the chains. It leaves out what the kernel assigns, such as handles.
func (r *Reader) Copy(chains []node.FilterChain) (tables Copy, err error) {
	seen := map[[2]string]bool{}
	for _, chain := range chains {
		if table := [2]string{chain.Family, chain.Table}; !seen[table] {
			seen[table] = true
			c := copier{conn: r.conn, family: families[chain.Family], table: chain.Table, messages: tables}
			if tables = c.run(); c.err != nil {
				return nil, fmt.Errorf("read table %s %s: %w", chain.Family, chain.Table, c.err)
			}
		}
	}
	return tables, nil
}

// Accepting returns the copy with the policy of one of its chains set to accept.
func (c Copy) Accepting(chain node.FilterChain) Copy {
	which := nfnl.Attributes{}.WithText(unix.NFTA_CHAIN_TABLE, chain.Table).WithText(unix.NFTA_CHAIN_NAME, chain.Name)
	c = slices.Clone(c)
	for i, m := range c {
		if m.Command == unix.NFT_MSG_NEWCHAIN && m.Family == families[chain.Family] && bytes.HasPrefix(m.Attributes, which) {
			c[i].Attributes = only(m.Attributes, unix.NFTA_CHAIN_TABLE, unix.NFTA_CHAIN_NAME, unix.NFTA_CHAIN_HOOK, unix.NFTA_CHAIN_TYPE).
				WithNumber(unix.NFTA_CHAIN_POLICY, verdictAccept)
		}
	}
	return c
}

// Install makes the tables in the network namespace of the calling thread, which must be a throwaway one.
func (c Copy) Install() error {
	conn, err := nfnl.Open()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Commit(0, c...); err != nil {
		return fmt.Errorf("their rules cannot be copied: %w", err)
	}
	return nil
}

type copier struct {
	conn     *nfnl.Conn
	family   uint8
	table    string
	messages Copy
	err      error
}

func (c *copier) run() Copy {
	c.add(unix.NFT_MSG_NEWTABLE, c.inTable())
	for _, chain := range c.list(unix.NFT_MSG_GETCHAIN, c.inTable()) {
		if hook := chain.Get(unix.NFTA_CHAIN_HOOK); hook.Get(unix.NFTA_HOOK_HOOKNUM).Number() >= unix.NF_INET_NUMHOOKS {
			// An ingress chain belongs to an interface that the copy does not have.
			chain = only(chain, unix.NFTA_CHAIN_TABLE, unix.NFTA_CHAIN_NAME)
		}
		c.add(unix.NFT_MSG_NEWCHAIN, only(chain, unix.NFTA_CHAIN_TABLE, unix.NFTA_CHAIN_NAME, unix.NFTA_CHAIN_HOOK, unix.NFTA_CHAIN_POLICY, unix.NFTA_CHAIN_TYPE))
	}
	for _, object := range c.list(unix.NFT_MSG_GETOBJ, c.inTable()) {
		c.add(unix.NFT_MSG_NEWOBJ, only(object, unix.NFTA_OBJ_TABLE, unix.NFTA_OBJ_NAME, unix.NFTA_OBJ_TYPE, unix.NFTA_OBJ_DATA))
	}
	for _, set := range c.list(unix.NFT_MSG_GETSET, c.inTable()) {
		c.add(unix.NFT_MSG_NEWSET, only(set, unix.NFTA_SET_TABLE, unix.NFTA_SET_NAME, unix.NFTA_SET_FLAGS, unix.NFTA_SET_KEY_TYPE, unix.NFTA_SET_KEY_LEN,
			unix.NFTA_SET_DATA_TYPE, unix.NFTA_SET_DATA_LEN, unix.NFTA_SET_DESC, unix.NFTA_SET_TIMEOUT, unix.NFTA_SET_OBJ_TYPE, setExpression, setExpressions,
		).WithNumber(unix.NFTA_SET_ID, uint32(len(c.messages))))
		c.copyElements(set.Get(unix.NFTA_SET_NAME).Text())
	}
	for _, rule := range c.list(unix.NFT_MSG_GETRULE, c.inTable()) {
		c.add(unix.NFT_MSG_NEWRULE, only(rule, unix.NFTA_RULE_TABLE, unix.NFTA_RULE_CHAIN, unix.NFTA_RULE_EXPRESSIONS, unix.NFTA_RULE_USERDATA))
	}
	return c.messages
}

func (c *copier) inSet(name string) nfnl.Attributes {
	return c.inTable().WithText(unix.NFTA_SET_ELEM_LIST_SET, name)
}

func (c *copier) elements(set string) (elements []nfnl.Attributes) {
	for _, part := range c.list(unix.NFT_MSG_GETSETELEM, c.inSet(set)) {
		for _, element := range part.Get(unix.NFTA_SET_ELEM_LIST_ELEMENTS).All() {
			elements = append(elements, element)
		}
	}
	// The kernel lists them in any order, but takes intervals only in rising order, each end before the next start.
	slices.SortFunc(elements, func(a, b nfnl.Attributes) int {
		return cmp.Or(bytes.Compare(a.Get(unix.NFTA_SET_ELEM_KEY), b.Get(unix.NFTA_SET_ELEM_KEY)),
			cmp.Compare(b.Get(unix.NFTA_SET_ELEM_FLAGS).Number(), a.Get(unix.NFTA_SET_ELEM_FLAGS).Number()))
	})
	return elements
}

func (c *copier) copyElements(set string) {
	// An attribute holds at most 64 kB.
	const perMessage = 100
	for chunk := range slices.Chunk(c.elements(set), perMessage) {
		var list nfnl.Attributes
		for _, element := range chunk {
			list = list.With(unix.NFTA_LIST_ELEM|unix.NLA_F_NESTED, element)
		}
		c.add(unix.NFT_MSG_NEWSETELEM, c.inSet(set).With(unix.NFTA_SET_ELEM_LIST_ELEMENTS|unix.NLA_F_NESTED, list))
	}
}

// tableAttribute names the table in every kind of message.
const tableAttribute = 1

func (c *copier) inTable() nfnl.Attributes {
	return nfnl.Attributes{}.WithText(tableAttribute, c.table)
}

func (c *copier) list(command uint8, which nfnl.Attributes) []nfnl.Attributes {
	found, err := nfnl.Dump(c.conn, nfnl.NFTables(command, c.family, which), func(m nfnl.Message) (nfnl.Attributes, bool) {
		return slices.Clone(m.Attributes), m.Attributes.Get(tableAttribute).Text() == c.table
	})
	c.err = cmp.Or(c.err, err)
	return found
}

func (c *copier) add(command uint8, attributes nfnl.Attributes) {
	message := nfnl.NFTables(command, c.family, attributes)
	message.Flags = unix.NLM_F_CREATE | unix.NLM_F_APPEND
	c.messages = append(c.messages, message)
}

func only(attributes nfnl.Attributes, kinds ...uint16) (kept nfnl.Attributes) {
	for _, kind := range kinds {
		if value := attributes.Get(kind); value != nil {
			kept = kept.With(kind, value)
		}
	}
	return kept
}
