package live

import (
	"net/netip"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/firewall/handwritten"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// opening is the fix for a rule that took a packet on a node with this plugin.
func opening(taken sighted, pods netip.Prefix, plugin catalog.Running) (advice string, commands []string) {
	rule, from := *taken.Rule, taken.From.Addr()
	if rule.IsOneOf([]string{"firewalld", "ufw-*", "ufw6-*"}) {
		return "Prepare the nodes with manage_firewall: true, which opens what the cluster needs. To see the rule: " + rule.ListCommand(), nil
	}
	ofPods := node.Opening{Protocol: node.AnyProtocol, IPv6: from.Is6(), Source: pods}
	as := func(o node.Opening, kind node.OpeningKind) node.Opening { o.Kind = kind; return o }
	var openings []node.Opening
	switch hook := rule.Base.Hook; {
	case taken.answer && hook != rules.Forward:
	case !pods.Contains(from) && !pods.Contains(taken.To.Addr()):
		port := int(taken.To.Port())
		o := node.Opening{Kind: node.ToHost, Protocol: map[uint8]node.Protocol{TCP: node.TCP, UDP: node.UDP}[taken.Protocol], IPv6: from.Is6()}
		o.Ports, o.Source = node.PortRange{First: port, Last: port}, netip.PrefixFrom(from, from.BitLen())
		if hook == rules.Output {
			o.Kind, o.Source = node.FromHost, netip.PrefixFrom(taken.To.Addr(), from.BitLen())
		}
		openings = []node.Opening{o}
	case hook == rules.Output:
		openings = []node.Opening{as(ofPods, node.FromHost)}
	case hook == rules.Input:
		// A stranger can have an address of the pods' network, but not their interface.
		if wiring := plugin.Row().Pods; wiring.Interface != "" {
			ofPods.Link = wiring.Interface + map[bool]string{false: "+"}[wiring.Bridged]
		}
		openings = []node.Opening{as(ofPods, node.ToHost)}
	default:
		// Strangers must not be able to route to pods, so only connections to a NodePort are let in.
		translated := node.Opening{Kind: node.TranslatedToPods, Protocol: node.AnyProtocol, IPv6: from.Is6(), Source: node.Anywhere(from.Is6()), Pods: pods}
		openings = []node.Opening{as(ofPods, node.ThroughHost), translated}
	}
	insertions := lists.Map(openings, func(o node.Opening) handwritten.Insertion { return handwritten.Insertion{Before: rule, Opening: o} })
	if taken.answer || rule.Base.Hook == rules.Forward {
		insertions = append(insertions, handwritten.Insertion{Before: rule, Opening: as(ofPods, node.ToHost), Answers: true})
	}
	return "Look at it with " + rule.ListCommand() + ", and remove it if it is a mistake. " +
		"Otherwise accept the cluster's traffic just before it, now and in any file that loads it at boot.", handwritten.Commands(insertions)
}
