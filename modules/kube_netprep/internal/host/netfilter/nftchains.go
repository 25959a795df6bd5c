package netfilter

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// quietWait is how long a removal looks for a moment between the commits of other programs.
const quietWait = 20 * time.Second

var errMapped = errors.New("a rule or a verdict map still refers to it")

// chainRemoval removes chains from one table of iptables-nft.
type chainRemoval struct {
	conn   *nfnl.Conn
	family uint8
	table  string
	names  chainSet
	held   map[string]error
}

// withNFTTable hands use the removal of the named chains from the table that home is in, and returns the chains that stay.
func withNFTTable(home node.Object, names chainSet, use func(chainRemoval) error) (held map[string]error, err error) {
	r := chainRemoval{table: home.Table, names: names, held: map[string]error{}}
	if r.family, err = familyNumber(home.Family); err != nil {
		return nil, err
	}
	if r.conn, err = nfnl.Open(); err != nil {
		return nil, err
	}
	defer r.conn.Close()
	return r.held, use(r)
}

func removeNFTChains(home node.Object, names chainSet) (map[string]error, error) {
	return withNFTTable(home, names, func(r chainRemoval) (err error) {
		const attempts = 20
		for range attempts {
			if err = r.attempt(); !errors.As(err, new(*nfnl.Refusal)) {
				break
			}
		}
		return err
	})
}

// sorted are the chains of a table by what becomes of them. Those that stay and are empty are left out.
type sorted struct{ builtIn, staying, doomed []string }

// sort reads the rules of the chains that stay and never those of the doomed ones, which are most of a large node's.
func (r chainRemoval) sort() (s sorted, err error) {
	chains, err := listChains(r.conn, r.family, func(c nftChain) bool { return c.table == r.table })
	if err != nil {
		return s, err
	}
	for _, c := range chains {
		switch {
		case c.builtIn && !r.names[c.name]:
			s.builtIn = append(s.builtIn, c.name)
		case r.names[c.name] && r.held[c.name] == nil:
			s.doomed = append(s.doomed, c.name)
		case c.used:
			s.staying = append(s.staying, c.name)
		}
	}
	if len(r.names) > 0 {
		s.staying, err = hold(r.held, s.staying, r.names, r.jumpTargets)
	}
	s.doomed = slices.DeleteFunc(s.doomed, func(name string) bool { return r.held[name] != nil })
	return s, err
}

// attempt deletes the doomed chains by name in one transaction, which other programs' commits cannot spoil.
func (r chainRemoval) attempt() error {
	chains, err := r.sort()
	if err != nil {
		return err
	}
	for _, chain := range chains.builtIn {
		if err := r.unhook(chain); err != nil {
			return err
		}
	}
	doomed := chains.doomed
	messages := make([]nfnl.Message, 0, 2*len(doomed))
	for _, name := range doomed {
		messages = append(messages, r.aboutRules(unix.NFT_MSG_DELRULE, name))
	}
	for _, name := range doomed {
		messages = append(messages, nfnl.NFTables(unix.NFT_MSG_DELCHAIN, r.family,
			nfnl.Attributes{}.WithText(unix.NFTA_CHAIN_TABLE, r.table).WithText(unix.NFTA_CHAIN_NAME, name)))
	}
	err = r.conn.Commit(0, messages...)
	if refusal, refused := errors.AsType[*nfnl.Refusal](err); refused {
		for i, reason := range refusal.Reasons {
			if i >= len(doomed) && errors.Is(reason, unix.EBUSY) {
				r.held[doomed[i-len(doomed)]] = errMapped
			}
		}
	}
	return err
}

// unhook deletes the jumps from a built-in chain.
func (r chainRemoval) unhook(chain string) error {
	jumps, err := r.jumps(chain)
	if err != nil || len(jumps) == 0 {
		return err
	}
	for deadline := time.Now().Add(quietWait); time.Now().Before(deadline); {
		if err = r.deleteJumps(chain, jumps); !errors.Is(err, unix.ERESTART) {
			return err
		}
	}
	return fmt.Errorf("other programs changed the ruleset without a pause for %v", quietWait)
}

// deleteJumps fails with ERESTART if anybody commits meanwhile. A table that is made anew gives the same handles to other
// rules, so a handle counts only within one generation. Asking for each rule again keeps that window short.
func (r chainRemoval) deleteJumps(chain string, jumps []rule) error {
	generation, err := r.conn.Generation()
	if err != nil {
		return err
	}
	var messages []nfnl.Message
	for _, jump := range jumps {
		message := r.aboutRules(unix.NFT_MSG_GETRULE, chain)
		message.Attributes = message.Attributes.With(unix.NFTA_RULE_HANDLE, []byte(jump.handle))
		now, err := r.conn.Ask(message)
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
		if r.names[readRule(now).target] {
			message.Command = unix.NFT_MSG_DELRULE
			messages = append(messages, message)
		}
	}
	return r.conn.Commit(generation, messages...)
}

func (r chainRemoval) aboutRules(command uint8, chain string) nfnl.Message {
	return nfnl.NFTables(command, r.family, nfnl.Attributes{}.WithText(unix.NFTA_RULE_TABLE, r.table).WithText(unix.NFTA_RULE_CHAIN, chain))
}

// rules lists the wanted rules of a chain.
func (r chainRemoval) rules(chain string, wanted func(rule) bool) ([]rule, error) {
	return nfnl.Gather(r.conn, r.aboutRules(unix.NFT_MSG_GETRULE, chain), func(m nfnl.Message) (rule, bool) {
		found := readRule(m.Attributes)
		return found, wanted(found)
	}, func(found rule) string { return found.handle })
}

// jumps lists the rules of a chain that jump or go to one of the named chains.
func (r chainRemoval) jumps(chain string) ([]rule, error) {
	return r.rules(chain, func(found rule) bool { return r.names[found.target] })
}

func (r chainRemoval) jumpTargets(chain string) ([]string, error) {
	jumps, err := r.jumps(chain)
	targets := make([]string, len(jumps))
	for i, j := range jumps {
		targets[i] = j.target
	}
	return targets, err
}
