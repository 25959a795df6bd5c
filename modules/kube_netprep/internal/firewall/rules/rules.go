// Package rules holds a firewall's rules in memory, and follows packets through them. It touches no machine.
//
// Every dialect ends up in the same form: Load reads what the kernel lists for nft and for both back ends of iptables,
// and the packages firewalld and ufw build it from saved files. A condition is true, false or not known, and after one
// that is not known both ways are followed. So "passes" and "blocked" hold for every packet that was asked about.
package rules

import "slices"

// Ruleset is what a kernel holds.
type Ruleset struct {
	Bases []Base
	// Native are the rules in iptables' tables that iptables cannot read.
	Native []NativeRule
	// Digest stays the same while only counters move, and when a boot loads the same rules again. It is empty when
	// something could not be read.
	Digest string
}

// Base is a chain that packets enter by a hook.
type Base struct {
	ChainName
	Rules *Chain
	// Owner is the firewall that manages it, if one does.
	Owner    string
	Openings Openings
	// Shut marks the zones, by a number that UnlessShut takes too, which our openings keep out of.
	Shut [2]bool
}

// Chain is rules in order. One without a Name is a part of the rule that leads to it.
type Chain struct {
	Name  string
	Rules []*Rule
}

// Action is what a rule does with a packet that meets its conditions.
type Action uint8

// The actions. With the zero Action, the packet goes on to the next rule.
const (
	Accept Action = iota + 1
	Drop
	Reject
	Return
	Jump
	Goto
	// Try follows the rules of Next as if they stood in this rule's place.
	Try
	// Anything is an action that cannot be followed, such as handing the packet to a program.
	Anything
	setMark
	setConnectionMark
	untrack
)

// Rule applies to the packets that meet all of its conditions.
type Rule struct {
	When   []Condition
	Action Action
	Next   *Chain
	*Label
	// A new mark is the bits of the old one that are kept, with some flipped. Nothing is known of the unsure ones.
	kept, flipped, unsure uint32
}

// Label names a rule for a person. Rules that are parts of one share it.
type Label struct {
	// Handle is what nft -a shows. Legacy iptables has none.
	Handle uint64 `json:"handle,omitempty"`
	// Position counts from 1, as iptables does. It is 0 for a rule that was deleted before it could be looked up.
	Position int    `json:"position,omitempty"`
	Comment  string `json:"comment,omitempty"`
	// Origin says where a saved configuration has the rule.
	Origin string `json:"-"`
	// Default marks what a saved configuration does when no rule says otherwise.
	Default bool `json:"-"`
	// Undo is the command that lifts a denial which no opening can get ahead of.
	Undo string `json:"-"`
}

// If returns a rule that tries some others when the conditions hold.
func If(when []Condition, then ...*Rule) *Rule {
	return &Rule{When: when, Action: Try, Next: &Chain{Rules: then}}
}

// Reaches reports whether a rule in or below the chain is one of those that are looked for.
func (b Base) Reaches(wanted func(*Rule) bool) bool {
	seen := map[*Chain]bool{}
	var leads func(*Rule) bool
	leads = func(r *Rule) bool {
		if found := wanted(r); found || r.Next == nil || seen[r.Next] {
			return found
		}
		seen[r.Next] = true
		return slices.ContainsFunc(r.Next.Rules, leads)
	}
	return slices.ContainsFunc(b.Rules.Rules, leads)
}

// CanRefuse reports whether the policy, or a rule in or below the chain, can take a packet.
func (b Base) CanRefuse() bool {
	return b.DropPolicy || b.Reaches(func(r *Rule) bool { return r.Action == Drop || r.Action == Reject || r.Action == Anything })
}
