package hostpath

import (
	"net/netip"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Foresee stands in for Run where nothing may be sent or added. It reads the input and forward chains of nf_tables, and
// returns only the losses that are certain. So the lack of one proves nothing.
func Foresee(test node.HostPathTest) (losses []node.Loss) {
	rules, err := ruleset.Open()
	if err != nil {
		return nil
	}
	defer rules.Close()
	link := test.PodLink
	if !test.Bridged {
		link = uniqueName(link)
	}
	foresee := func(leg node.Leg, hook node.Hook, packet ruleset.Opening) {
		for _, rule := range rules.Foresee(hook, packet) {
			if !overridden(test, rule) {
				losses = append(losses, node.Loss{Leg: leg, From: packet.From, To: packet.To, Rule: &rule})
			}
		}
	}
	for _, s := range test.Stacks {
		first := firstCandidate(s.Pods)
		foresee(node.PodToPod, node.Forward, ruleset.Opening{From: first, To: netip.AddrPortFrom(first.Next(), podPort), In: link, Out: link})
		for _, port := range test.NodePorts {
			if s.Node.IsValid() {
				foresee(node.PodToNode, node.Input, ruleset.Opening{From: first, To: netip.AddrPortFrom(s.Node, port), In: link})
			}
		}
	}
	return losses
}
