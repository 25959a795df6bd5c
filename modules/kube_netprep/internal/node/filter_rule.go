package node

import (
	"fmt"
	"path"
	"slices"
	"strconv"

	"kube_netprep/modules/kube_netprep/internal/words"
)

// Hook is a place on a packet's way through the host at which a firewall sees it.
type Hook string

// The hooks, as nft names them.
const (
	Prerouting  Hook = "prerouting"
	Input       Hook = "input"
	Forward     Hook = "forward"
	Output      Hook = "output"
	Postrouting Hook = "postrouting"
)

// FilterChain is a chain of the host's firewall. It is comparable.
type FilterChain struct {
	// Family is nft's word, such as "ip", "ip6" or "inet".
	Family, Table, Name string
	// Program manages the chain: "nft", "iptables", "ip6tables", "iptables-legacy" or "ip6tables-legacy".
	Program string
	// Hook is where packets enter the chain. It is empty for one that only other chains jump to.
	Hook Hook
	// DropPolicy says that it drops the packets that no rule has decided on.
	DropPolicy bool
}

// OfIPTables reports whether the chain belongs to iptables, under either back end.
func (c FilterChain) OfIPTables() bool { return c.Program != "nft" }

// String is such as "chain INPUT of iptables table filter" or "chain input of nft table inet firewall".
func (c FilterChain) String() string {
	if c.OfIPTables() {
		return fmt.Sprintf("chain %s of %s table %s", c.Name, c.Program, c.Table)
	}
	return fmt.Sprintf("chain %s of nft table %s %s", c.Name, c.Family, c.Table)
}

// IPTables begins an iptables command about the chain's table.
func (c FilterChain) IPTables(args ...string) []string {
	if c.Table == "filter" {
		return slices.Concat([]string{c.Program}, args)
	}
	return slices.Concat([]string{c.Program, "-t", c.Table}, args)
}

// ListCommand prints the chain.
func (c FilterChain) ListCommand() string {
	if c.OfIPTables() {
		return words.Command(c.IPTables("-S", c.Name)...)
	}
	return words.Command("nft", "-a", "list", "chain", c.Family, c.Table, c.Name)
}

// FilterRule is a rule of the host's firewall, or the policy of a chain. It is comparable.
type FilterRule struct {
	Chain FilterChain
	// Base is the chain by which the packet entered the table. It is Chain itself unless a rule jumped from it.
	Base FilterChain
	// Handle is what nft -a shows. It is 0 for the policy.
	Handle uint64
	// Position counts from 1, as iptables does. It is 0 for the policy, and for a rule that was deleted meanwhile.
	Position int
	// Verdict is "drop", "reject" or "queue".
	Verdict string
	Comment string
}

// IsPolicy reports whether no rule matched, so that the chain's policy decided.
func (r FilterRule) IsPolicy() bool { return r.Handle == 0 }

// String is such as "rule 4 (reject) in chain INPUT of iptables table filter".
func (r FilterRule) String() string {
	about := r.Verdict
	if r.Comment != "" {
		about += ", comment " + strconv.Quote(r.Comment)
	}
	switch {
	case r.IsPolicy():
		return fmt.Sprintf("the %s policy of %s", r.Verdict, r.Chain)
	case r.Chain.OfIPTables() && r.Position > 0:
		return fmt.Sprintf("rule %d (%s) in %s", r.Position, about, r.Chain)
	}
	return fmt.Sprintf("the rule with handle %d (%s) in %s", r.Handle, about, r.Chain)
}

// IsOneOf reports whether a pattern matches the rule's chain, its table or its comment.
func (r FilterRule) IsOneOf(patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc([]string{r.Chain.Name, r.Chain.Table, r.Comment}, func(name string) bool {
			matches, _ := path.Match(pattern, name)
			return matches
		})
	})
}

// ListCommand prints the rule, or its chain where the program cannot print one rule.
func (r FilterRule) ListCommand() string {
	if r.Chain.OfIPTables() && r.Position > 0 {
		return words.Command(r.Chain.IPTables("-S", r.Chain.Name, strconv.Itoa(r.Position))...)
	}
	return r.Chain.ListCommand()
}

// NativeRule is a rule that was written with nft into one of iptables' tables, and that iptables cannot read.
type NativeRule struct {
	Chain  FilterChain
	Handle uint64
	// Expression is the first part of it that iptables does not know, such as "ct" or "reject".
	Expression string
}

// String is such as "the rule with handle 3 (ct) in chain INPUT".
func (r NativeRule) String() string {
	return fmt.Sprintf("the rule with handle %d (%s) in chain %s", r.Handle, r.Expression, r.Chain.Name)
}
