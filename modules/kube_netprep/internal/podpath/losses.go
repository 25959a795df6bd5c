package podpath

import (
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Doubt says why a loss is to be expected on a healthy host too. Such a one is worth no warning.
func Doubt(p *profile.Profile, loss node.Loss) string {
	if loss.Leg == node.PodToNode && loss.To.Port() != catalog.KubeletPort && len(p.Options.Roles) == 0 {
		return "only a control plane needs that port, and node_roles is not set"
	}
	return loss.Doubt
}

// Unproven says why real pods may fare better than the test's. It is empty when the loss is proof.
func Unproven(p *profile.Profile, facts *node.Facts, loss node.Loss) string {
	switch pods := p.Plugin.Pods; {
	case len(OfStack(p.Options.PodSubnets, loss.From.Is6())) == 0:
		return "kube_pods_subnet is not set, so the test's addresses are not theirs"
	case pods.Interface == "":
		return "kube_network_plugin names no known plugin, so neither the names of its interfaces nor the rules that it adds are known"
	case facts.HostPath.PodLinkTaken:
		return "the host still has an interface " + pods.Interface + ", so the test had to use another name"
	case loss.Rule == nil && slices.ContainsFunc(facts.Netfilter.Objects, func(o node.Object) bool { return isLeftOver(o, pods, loss) }):
		return "the host still has chains from an earlier run of " + p.Plugin.Name + ", which admit only the pods that it made itself"
	case pods.AdmitsPods && loss.Leg != node.PodToPod && slices.ContainsFunc(Chains(loss), isIPTablesInput):
		return p.Plugin.Name + " usually accepts its pods' traffic to the node ahead of the other rules of iptables"
	case pods.Switched && loss.Leg == node.PodToPod:
		return p.Plugin.Name + " carries much of the traffic between pods past the host's forwarding, though not what leaves the cluster"
	}
	return ""
}

// isLeftOver reports whether the object is one of the plugin's chains, in a table that may have taken the connection.
func isLeftOver(o node.Object, pods catalog.Pods, loss node.Loss) bool {
	ofPlugin := o.Kind == node.KindChain && node.FilterRule{Chain: node.FilterChain{Name: o.Name}}.IsOneOf(pods.OwnRules)
	return ofPlugin && slices.ContainsFunc(loss.Suspects, func(c node.FilterChain) bool { return c.Family == o.Family && c.Table == o.Table })
}

func isIPTablesInput(chain node.FilterChain) bool {
	return chain.OfIPTables() && chain.Table == "filter" && chain.Hook == node.Input
}

// Chains are the base chains that took the connection, or are likely to have.
func Chains(loss node.Loss) []node.FilterChain {
	if loss.Rule != nil {
		return []node.FilterChain{loss.Rule.Base}
	}
	return loss.Suspects
}

// Named is a rule with the command that shows it.
func Named(rule node.FilterRule) string { return rule.String() + " (see: " + rule.ListCommand() + ")" }

// Legs is such as "from one pod to another and from a pod to the node (10250/tcp) over IPv6".
func Legs(losses []node.Loss) string {
	phrases := lists.Map(lists.GroupBy(losses, func(l node.Loss) node.Leg { return l.Leg }), func(group []node.Loss) string {
		if group[0].Leg != node.PodToNode {
			return string(group[0].Leg)
		}
		ports := lists.Union(nil, lists.Map(group, func(l node.Loss) string { return strconv.Itoa(int(l.To.Port())) + "/tcp" })...)
		return string(node.PodToNode) + " (" + words.And(ports) + ")"
	})
	if !slices.ContainsFunc(losses, func(l node.Loss) bool { return l.From.Is4() }) {
		return words.And(phrases) + " over IPv6"
	}
	return words.And(phrases)
}

// FirewallOf names the running firewall daemon that manages one of the base chains, or the rule if that is known.
func FirewallOf(chains []node.FilterChain, rule *node.FilterRule, facts *node.Facts) string {
	firewalld, ufw := facts.Neighbours.Runs(node.Firewalld), facts.Neighbours.Runs(node.UFW)
	ownTable := func(c node.FilterChain) bool { return strings.HasPrefix(c.Table, "firewalld") }
	iptablesFilter := slices.ContainsFunc(chains, func(c node.FilterChain) bool { return c.OfIPTables() && c.Table == "filter" })
	switch {
	case firewalld && slices.ContainsFunc(chains, ownTable):
		return "firewalld"
	case ufw && iptablesFilter && (rule == nil || rule.IsPolicy() || strings.HasPrefix(rule.Chain.Name, "ufw")):
		return "ufw"
	case firewalld && iptablesFilter && !slices.ContainsFunc(facts.Netfilter.BaseChains, ownTable):
		// That is its other back end.
		return "firewalld"
	}
	return ""
}

// LeftTo names the firewall whose own finding covers the loss. That one opens nothing on the way out of the host.
func LeftTo(loss node.Loss, facts *node.Facts) string {
	inward := lists.Where(Chains(loss), func(c node.FilterChain) bool { return c.Hook == node.Input || c.Hook == node.Forward })
	return FirewallOf(inward, loss.Rule, facts)
}

// ForFirewalls is what the packets prove to the planner of firewalld and ufw. lost has a sentence for each firewall that took one.
func ForFirewalls(p *profile.Profile, facts *node.Facts) (passed bool, lost map[string]string) {
	path := facts.HostPath
	if !path.Tested {
		return false, nil
	}
	proof := func(loss node.Loss) bool { return Doubt(p, loss) == "" && Unproven(p, facts, loss) == "" }
	passed = len(path.Losses) == 0 && !slices.ContainsFunc(Stacks(p), func(ipv6 bool) bool {
		return !proof(node.Loss{From: Subnet(p, ipv6).Addr()})
	})
	lost = map[string]string{}
	for _, loss := range lists.Where(path.Losses, proof) {
		switch name := LeftTo(loss, facts); {
		case name == "" || lost[name] != "":
		case loss.Rule == nil:
			lost[name] = "A test connection " + Legs([]node.Loss{loss}) + " failed."
		default:
			lost[name] = "A test connection " + Legs([]node.Loss{loss}) + " was stopped by " + loss.Rule.String() + "."
		}
	}
	return passed, lost
}
