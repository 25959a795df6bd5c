package rules

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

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

// ChainName is a chain of the host's firewall. It is comparable.
type ChainName struct {
	// Family is nft's word, such as "ip", "ip6" or "inet".
	Family string `json:"family"`
	Table  string `json:"table"`
	Name   string `json:"name"`
	// Program manages the chain: "nft", "iptables", "ip6tables", "iptables-legacy" or "ip6tables-legacy".
	Program string `json:"program"`
	// Hook is where packets enter the chain. It is empty for one that only other chains jump to, and so is the rest.
	Hook     Hook `json:"hook,omitempty"`
	Priority int  `json:"priority,omitempty"`
	// DropPolicy says that it drops the packets that no rule has decided on, and Translates that it is of type nat.
	DropPolicy bool `json:"drop_policy,omitempty"`
	Translates bool `json:"translates,omitempty"`
}

// Is reports whether both name one chain, whatever its policy was when each was read.
func (c ChainName) Is(other ChainName) bool {
	return c.Beside("") == other.Beside("") && c.Name == other.Name
}

// Beside returns the chain of that name in the same table.
func (c ChainName) Beside(name string) ChainName {
	if name == c.Name {
		return c
	}
	return ChainName{Family: c.Family, Table: c.Table, Name: name, Program: c.Program}
}

// IsBeforeTracking reports whether packets reach a base chain before their connection is known, as in table raw.
func (c ChainName) IsBeforeTracking() bool {
	const tracking = -200
	return c.Priority < tracking && (c.Hook == Prerouting || c.Hook == Output)
}

// IsLegacy reports whether the chain belongs to the legacy back end of iptables.
func (c ChainName) IsLegacy() bool { return strings.HasSuffix(c.Program, "-legacy") }

// OfIPTables reports whether the chain belongs to iptables, under either back end.
func (c ChainName) OfIPTables() bool { return c.Program != "nft" }

// String is such as "chain INPUT of iptables table filter" or "chain input of nft table inet firewall".
func (c ChainName) String() string {
	if c.OfIPTables() {
		return fmt.Sprintf("chain %s of %s table %s", c.Name, c.Program, c.Table)
	}
	return fmt.Sprintf("chain %s of nft table %s %s", c.Name, c.Family, c.Table)
}

// IPTables begins an iptables command about the chain's table.
func (c ChainName) IPTables(args ...string) []string {
	if c.Table == "filter" {
		return slices.Concat([]string{c.Program}, args)
	}
	return slices.Concat([]string{c.Program, "-t", c.Table}, args)
}

// ListCommand prints the chain.
func (c ChainName) ListCommand() string {
	if c.OfIPTables() {
		return words.Command(c.IPTables("-S", c.Name)...)
	}
	return words.Command("nft", "-a", "list", "chain", c.Family, c.Table, c.Name)
}

// Place is a rule of the host's firewall, or the policy of a chain. It is comparable.
type Place struct {
	Chain ChainName `json:"chain"`
	// Base is the chain by which the packet entered the table. It is Chain itself unless a rule jumped from it.
	Base ChainName `json:"base"`
	// The Label is zero for the policy.
	Label
	// Verdict is such as "drop", "reject" or "queue".
	Verdict string `json:"verdict"`
	// Owner is that of the base chain.
	Owner string `json:"-"`
	// TakesAll says that it has no condition.
	TakesAll bool `json:"-"`
	// Exit is the rule that sends packets to the policy past the rest of the chain, if one does.
	Exit *Label `json:"-"`
}

// IsPolicy reports whether no rule matched, so that the chain's policy decided.
func (r Place) IsPolicy() bool { return r.Label == Label{} }

// String is such as "rule 4 (reject) in chain INPUT of iptables table filter".
func (r Place) String() string {
	about := r.Verdict
	if r.Comment != "" {
		about += ", comment " + strconv.Quote(r.Comment)
	}
	switch {
	case r.Origin != "":
		return r.Origin
	case r.IsPolicy():
		return fmt.Sprintf("the %s policy of %s", r.Verdict, r.Chain)
	case r.Chain.OfIPTables() && r.Position > 0:
		return fmt.Sprintf("rule %d (%s) in %s", r.Position, about, r.Chain)
	}
	return fmt.Sprintf("the rule with handle %d (%s) in %s", r.Handle, about, r.Chain)
}

// IsOneOf reports whether a pattern matches the rule's chain, its table or its comment.
func (r Place) IsOneOf(patterns []string) bool {
	return matchesAny(patterns, r.Chain.Name, r.Chain.Table, r.Comment)
}

// IsOneOf reports whether a pattern matches the rule's comment, or the chain that it leads to.
func (r *Rule) IsOneOf(patterns []string) bool {
	return r.Label != nil && matchesAny(patterns, r.Comment) || r.Next != nil && matchesAny(patterns, r.Next.Name)
}

func matchesAny(patterns []string, names ...string) bool {
	for _, pattern := range patterns {
		// Every rule of a large firewall is asked, and few names begin as a pattern does.
		stem := pattern
		if i := strings.IndexAny(pattern, `*?[\`); i >= 0 {
			stem = pattern[:i]
		}
		if slices.ContainsFunc(names, func(name string) bool {
			if !strings.HasPrefix(name, stem) {
				return false
			}
			// A comment may hold a slash, which * does not match.
			matches, _ := path.Match(pattern, strings.ReplaceAll(name, "/", " "))
			return matches
		}) {
			return true
		}
	}
	return false
}

// ListCommand prints the rule, or its chain where the program cannot print one rule.
func (r Place) ListCommand() string {
	if r.Chain.OfIPTables() && r.Position > 0 {
		return words.Command(r.Chain.IPTables("-S", r.Chain.Name, strconv.Itoa(r.Position))...)
	}
	return r.Chain.ListCommand()
}

// NativeRule is a rule that was written with nft into one of iptables' tables, and that iptables cannot read.
type NativeRule struct {
	Chain  ChainName
	Handle uint64
	// Expression is the first part of it that iptables does not know, such as "ct" or "reject".
	Expression string
}

// String is such as "the rule with handle 3 (ct) in chain INPUT".
func (r NativeRule) String() string {
	return fmt.Sprintf("the rule with handle %d (%s) in chain %s", r.Handle, r.Expression, r.Chain.Name)
}
