package hostpath

import (
	"errors"
	"fmt"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/host/netns"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// openedByPlugins reports whether it is the one chain to which plugins add an accept.
func openedByPlugins(chain node.FilterChain) bool {
	return chain.OfIPTables() && chain.Table == "filter" && chain.Hook == node.Forward
}

// overridden reports whether the plugin's accept will come before the rule.
func overridden(test node.HostPathTest, rule node.FilterRule) bool {
	return openedByPlugins(rule.Base) && (test.PluginInserts || test.PluginAppends && rule.IsPolicy())
}

// allowForPlugin returns the loss as it will be once the plugin has added its rules, and whether there will be one.
func allowForPlugin(test node.HostPathTest, failed *connection) (node.Loss, bool) {
	loss := failed.loss
	if loss.Rule != nil && loss.Rule.IsOneOf(test.PluginRules) {
		loss.Doubt = "the rule is left from an earlier run of the plugin, which admits only the pods that it made itself"
		return loss, true
	}
	if loss.Leg != node.PodToPod || !test.PluginAppends && !test.PluginInserts {
		return loss, true
	}
	if loss.Rule == nil {
		if i := slices.IndexFunc(loss.Suspects, func(c node.FilterChain) bool {
			return openedByPlugins(c) && (test.PluginInserts || c.DropPolicy && mayReachPolicy(failed, c))
		}); i >= 0 {
			loss.Doubt = "the plugin will accept pod traffic in " + loss.Suspects[i].String() + " by itself, which may be all that is needed"
		}
		return loss, true
	}
	if !overridden(test, *loss.Rule) {
		return loss, true
	}

	later, err := lossBeyond(test, loss)
	if err != nil {
		loss.Doubt = fmt.Sprintf("the plugin will accept pod traffic there by itself, and the chains after it could not be tested: %v", err)
		return loss, true
	}
	if later == nil {
		return loss, false
	}
	return *later, true
}

// mayReachPolicy tries the connection once more, and watches the counter of the chain's policy.
func mayReachPolicy(c *connection, chain node.FilterChain) bool {
	before, counted := ruleset.PolicyPackets(chain)
	connectAll([]*connection{c}, firstPatience, nil)
	after, _ := ruleset.PolicyPackets(chain)
	return !counted || after != before
}

// lossBeyond tests what the connection would meet once the plugin has let it go on. No table of ours can carry a packet
// past another's drop, and we edit nobody's rules. So a throwaway namespace stands in for the host, with a copy of them.
func lossBeyond(test node.HostPathTest, loss node.Loss) (*node.Loss, error) {
	way := ruleset.Path{IPv6: loss.From.Is6(), Hooks: []node.Hook{node.Forward, node.Postrouting}}
	if legacy := slices.DeleteFunc(ruleset.RefusingLegacy(way), openedByPlugins); len(legacy) > 0 {
		return nil, fmt.Errorf("%s cannot be traced", words.AFew(legacy))
	}
	rules, err := ruleset.Open()
	if err != nil {
		return nil, err
	}
	defer rules.Close()
	chains, err := rules.Refusing(way)
	if err != nil {
		return nil, err
	}
	test.Stacks = slices.DeleteFunc(slices.Clone(test.Stacks), func(s node.PathStack) bool { return !s.Pods.Contains(loss.From) })
	if !test.PluginInserts {
		// A rule before the plugin's may yet take the answer. That is so rare that a table which cannot be copied, such as
		// one that uses an ipset, is no cause for doubt: the first packet has passed all its rules.
		if later, err := lossInCopy(test, rules, chains, loss.Rule.Base); err == nil {
			return later, nil
		}
	}
	if chains = slices.DeleteFunc(chains, openedByPlugins); len(chains) == 0 {
		return nil, nil
	}
	return lossInCopy(test, rules, chains)
}

// lossInCopy tries the way from pod to pod under the tables of the chains. The opened chains accept what no rule takes.
func lossInCopy(test node.HostPathTest, rules *ruleset.Reader, chains []node.FilterChain, opened ...node.FilterChain) (*node.Loss, error) {
	tables, err := rules.Copy(chains)
	if err != nil {
		return nil, err
	}
	for _, chain := range opened {
		tables = tables.Accepting(chain)
	}
	var loss *node.Loss
	if err := netns.Run(func() (err error) {
		loss, err = rehearse(test, tables)
		return err
	}); err != nil || loss == nil {
		return nil, err
	}
	taker := loss.Rule
	if taker == nil || loss.Discovery {
		return nil, errors.New("a copy of them lost the packet in no rule")
	}
	// The copy has the same rules in the same order, under other handles.
	if originals, err := rules.Rules(taker.Chain); err == nil && taker.Position > 0 && taker.Position <= len(originals) {
		taker.Handle = originals[taker.Position-1].Handle
	}
	return loss, nil
}

// rehearse runs inside the stand-in, and tries the way from pod to pod.
func rehearse(test node.HostPathTest, tables ruleset.Copy) (*node.Loss, error) {
	forwarding := "ipv4/ip_forward"
	if test.Stacks[0].Pods.Addr().Is6() {
		forwarding = "ipv6/conf/all/forwarding"
	}
	if err := errors.Join(tables.Install(), setSysctl(forwarding, "1")); err != nil {
		return nil, err
	}
	// A rule may name one of the host's interfaces by its index, which no pod's must have here.
	pods, err := attach(test, newInterface)
	defer pods.remove()
	if err != nil {
		return nil, err
	}
	connections, err := pods.connections(nil)
	if err != nil {
		return nil, err
	}
	if failed := pods.failures(connections[:1]); len(failed) > 0 {
		return &failed[0].loss, nil
	}
	return nil, nil
}
