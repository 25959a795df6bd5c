package netfilter

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// chainRemoval removes chains from one table of iptables-nft.
type chainRemoval struct {
	conn   *nfnl.Conn
	family uint8
	table  string
	names  chainSet
	held   map[string]error
}

func removeNFTChains(home node.Object, names chainSet) (held map[string]error, err error) {
	r := chainRemoval{table: home.Table, names: names, held: map[string]error{}}
	if r.family, err = familyNumber(home.Family); err != nil {
		return nil, err
	}
	if r.conn, err = nfnl.Open(); err != nil {
		return nil, err
	}
	defer r.conn.Close()
	const attempts = 20
	for range attempts {
		var refusal *nfnl.Refusal
		if err = r.attempt(); !errors.Is(err, unix.ERESTART) && !errors.As(err, &refusal) {
			break
		}
	}
	return r.held, err
}

// attempt reads the rules of the chains that stay and never those of the doomed ones, which are most of a large node's.
func (r chainRemoval) attempt() error {
	chains, err := listChains(r.conn, r.family, func(c nftChain) bool { return c.table == r.table })
	if err != nil {
		return err
	}
	var builtIn, staying, doomed []string
	for _, c := range chains {
		switch {
		case c.builtIn && !r.names[c.name]:
			builtIn = append(builtIn, c.name)
		case r.names[c.name] && r.held[c.name] == nil:
			doomed = append(doomed, c.name)
		case c.used:
			staying = append(staying, c.name)
		}
	}
	if err := hold(r.held, staying, r.names, r.jumpTargets); err != nil {
		return err
	}
	doomed = slices.DeleteFunc(doomed, func(name string) bool { return r.held[name] != nil })

	// A table that is made anew gives the same handles to other rules, so they count only within one generation.
	generation, err := r.conn.Generation()
	if err != nil {
		return err
	}
	messages, err := r.unhook(builtIn)
	if err != nil {
		return err
	}
	messages = slices.Grow(messages, 2*len(doomed))
	for _, name := range doomed {
		messages = append(messages, r.aboutRules(unix.NFT_MSG_DELRULE, name))
	}
	firstChain := len(messages)
	for _, name := range doomed {
		messages = append(messages, nfnl.NFTables(unix.NFT_MSG_DELCHAIN, r.family,
			nfnl.Attributes{}.WithText(unix.NFTA_CHAIN_TABLE, r.table).WithText(unix.NFTA_CHAIN_NAME, name)))
	}
	err = r.conn.Commit(generation, messages...)
	if refusal := (*nfnl.Refusal)(nil); errors.As(err, &refusal) {
		for i, reason := range refusal.Reasons {
			if i >= firstChain && errors.Is(reason, unix.EBUSY) {
				r.held[doomed[i-firstChain]] = errors.New("a rule or a verdict map still refers to it")
			}
		}
	}
	return err
}

// unhook returns the messages that delete the jumps from the built-in chains.
func (r chainRemoval) unhook(builtIn []string) ([]nfnl.Message, error) {
	var messages []nfnl.Message
	for _, chain := range builtIn {
		jumps, err := r.jumps(chain)
		if err != nil {
			return nil, err
		}
		for _, j := range jumps {
			m := r.aboutRules(unix.NFT_MSG_DELRULE, chain)
			m.Attributes = m.Attributes.With(unix.NFTA_RULE_HANDLE, j.handle)
			messages = append(messages, m)
		}
	}
	return messages, nil
}

func (r chainRemoval) aboutRules(command uint8, chain string) nfnl.Message {
	return nfnl.NFTables(command, r.family, nfnl.Attributes{}.WithText(unix.NFTA_RULE_TABLE, r.table).WithText(unix.NFTA_RULE_CHAIN, chain))
}

type jump struct {
	handle []byte
	target string
}

// jumps lists the rules of a chain that jump or go to one of the named chains.
func (r chainRemoval) jumps(chain string) ([]jump, error) {
	return nfnl.Dump(r.conn, r.aboutRules(unix.NFT_MSG_GETRULE, chain), func(m nfnl.Message) (jump, bool) {
		for _, expression := range m.Attributes.Get(unix.NFTA_RULE_EXPRESSIONS).All() {
			if expression.Get(unix.NFTA_EXPR_NAME).Text() != "immediate" {
				continue
			}
			verdict := expression.Get(unix.NFTA_EXPR_DATA).Get(unix.NFTA_IMMEDIATE_DATA).Get(unix.NFTA_DATA_VERDICT)
			if target := verdict.Get(unix.NFTA_VERDICT_CHAIN).Text(); r.names[target] {
				return jump{slices.Clone(m.Attributes.Get(unix.NFTA_RULE_HANDLE)), target}, true
			}
		}
		return jump{}, false
	})
}

func (r chainRemoval) jumpTargets(chain string) ([]string, error) {
	jumps, err := r.jumps(chain)
	targets := make([]string, len(jumps))
	for i, j := range jumps {
		targets[i] = j.target
	}
	return targets, err
}
