package step

import (
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// FirewallRule adds one of our openings to a firewall, or removes it.
type FirewallRule struct {
	Firewall string
	Opening  node.Opening
	NeededBy []string
	Remove   bool
	// Live says that the running firewall changes too, and not only its files.
	Live bool
}

// Resource implements Step.
func (FirewallRule) Resource() Resource { return Firewall }

// Action implements Step.
func (s FirewallRule) Action() node.Action {
	action := node.Action{Kind: node.KindFirewallRule, Name: s.Firewall + ": " + s.Opening.String()}
	switch {
	case s.Remove:
		action.Before = present
	case len(s.NeededBy) == 0:
		action.After = present
	default:
		action.After = new("needed by " + words.And(s.NeededBy))
	}
	return action
}

// ReloadFirewall writes our part of a firewall's files afresh, and makes the running firewall read them.
type ReloadFirewall struct {
	Firewall string
	Live     bool
}

// Resource implements Step.
func (ReloadFirewall) Resource() Resource { return Firewall }

// Action implements Step.
func (s ReloadFirewall) Action() node.Action {
	if s.Live {
		return node.Action{Kind: node.KindReload, Name: s.Firewall, After: new("reloaded")}
	}
	return node.Action{Kind: node.KindReload, Name: s.Firewall, After: new("our files rewritten")}
}

// GuardNodePorts sets the ruleset that keeps NodePorts to the cluster's clients. A nil After removes it.
type GuardNodePorts struct {
	Before, After *string
	Live          bool
}

// Resource implements Step.
func (GuardNodePorts) Resource() Resource { return Firewall }

// Action implements Step.
func (s GuardNodePorts) Action() node.Action {
	return node.Action{Kind: node.KindFile, Name: node.GuardFile, Before: s.Before, After: s.After}
}
