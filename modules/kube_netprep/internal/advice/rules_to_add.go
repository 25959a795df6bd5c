package advice

import (
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// accept is a rule that lets traffic through. A field that is left zero matches everything.
type accept struct {
	ipv6     bool
	from, to []netip.Prefix
	flow     node.Flow
	// discovery is the ICMPv6 type of neighbour discovery, by the name that iptables and nft each have for it.
	discovery [2]string
}

// rulesToAdd is the fix for a ruleset that somebody wrote by hand. The rules go first in each base chain, so that no
// other rule there can take the traffic, and no policy changes.
func rulesToAdd(h host, losses []node.Loss, closed []node.ClosedFlow) string {
	var commands, first []string
	add := func(chain node.FilterChain, rules []accept) {
		for _, rule := range rules {
			commands = lists.Union(commands, rule.command(chain))
		}
	}
	for _, loss := range losses {
		pods := podpath.OfStack(h.Options.PodSubnets, loss.From.Is6())
		if len(pods) == 0 {
			first = lists.Union(first, "set kube_pods_subnet, and run again to test with the pods' real addresses")
			continue
		}
		switch podpath.FirewallOf(podpath.Chains(loss), loss.Rule, h.facts) {
		case "ufw":
			commands = lists.Union(commands, words.Command("ufw", "allow", "out", "to", pods[0].String()))
			continue
		case "firewalld":
			first = lists.Union(first, "let firewalld accept what this host sends to "+pods[0].String()+", in the policy or zone of that chain")
			continue
		}
		for _, chain := range podpath.Chains(loss) {
			add(chain, forPods(chain.Hook, pods))
			if chain.Hook == node.Input && loss.Rule == nil {
				// Its rules could not be read either, and are likely to keep the other nodes out too.
				add(chain, forFlows(h, loss.From.Is6()))
			}
		}
	}
	for _, c := range closed {
		if len(h.Options.ClusterNodes) == 0 {
			first = lists.Union(first, "set cluster_nodes to get the rules for the other nodes")
		}
		add(c.Rule.Base, forFlows(h, c.IPv6))
	}

	if len(commands) == 0 {
		return strings.Join(first, "; also ") + "."
	}
	order := "add these rules to the file that loads your firewall at boot, and run: "
	if !slices.ContainsFunc(commands, func(command string) bool { return !strings.HasPrefix(command, "ufw ") }) {
		order = "run: "
	}
	return strings.Join(append(first, order), "; also ") + strings.Join(commands, " && ")
}

func forPods(hook node.Hook, pods []netip.Prefix) (rules []accept) {
	ipv6 := pods[0].Addr().Is6()
	if hook != node.Output {
		rules = append(rules, accept{ipv6: ipv6, from: pods})
	}
	if hook != node.Input {
		rules = append(rules, accept{ipv6: ipv6, to: pods})
	}
	if ipv6 && (hook == node.Output || hook == node.Postrouting) {
		// The host asks for a pod's MAC address at a multicast address.
		rules = append(rules, accept{ipv6: true, discovery: [2]string{"neighbour-solicitation", "nd-neighbor-solicit"}})
	}
	return rules
}

// forFlows admits the other nodes and the clients. It has nothing to say until the nodes are known, because kubelet,
// etcd and the tunnels must never be open to everyone.
func forFlows(h host, ipv6 bool) (rules []accept) {
	nodes, flows := podpath.OfStack(h.Options.ClusterNodes, ipv6), h.Flows
	if len(h.Options.Roles) == 0 {
		flows = h.FlowsFor([]node.Role{node.ControlPlane, node.Etcd, node.Worker})
	}
	for _, flow := range flows {
		switch {
		case len(nodes) == 0 || flow.From == node.FromPods:
		case flow.From == node.FromNodes && slices.ContainsFunc(flows, func(f node.Flow) bool { return f.From == node.FromClients && f.String() == flow.String() }):
			// The nodes count among the clients.
		case flow.From == node.FromNodes:
			rules = append(rules, accept{ipv6: ipv6, from: nodes, flow: flow})
		case flow.From == node.FromEtcdClients:
			if clients := podpath.OfStack(h.Options.EtcdClients, ipv6); len(clients) > 0 {
				rules = append(rules, accept{ipv6: ipv6, from: clients, flow: flow})
			}
		case h.Options.ClusterClients == nil:
			rules = append(rules, accept{ipv6: ipv6, flow: flow})
		default:
			rules = append(rules, accept{ipv6: ipv6, from: slices.Concat(podpath.OfStack(h.Options.ClusterClients, ipv6), nodes), flow: flow})
		}
	}
	return rules
}

func (a accept) command(chain node.FilterChain) string {
	if chain.OfIPTables() {
		return words.Command(chain.IPTables(slices.Concat([]string{"-I", chain.Name}, a.iptablesMatches(), []string{"-j", "ACCEPT"})...)...)
	}
	return words.Command(slices.Concat([]string{"nft", "insert", "rule", chain.Family, chain.Table, chain.Name}, a.nftMatches(), []string{"accept"})...)
}

func commaList(networks []netip.Prefix) string {
	return strings.Join(lists.Map(networks, netip.Prefix.String), ",")
}

func (a accept) iptablesMatches() (matches []string) {
	if len(a.from) > 0 {
		matches = append(matches, "-s", commaList(a.from))
	}
	if len(a.to) > 0 {
		matches = append(matches, "-d", commaList(a.to))
	}
	if a.flow.Protocol != "" {
		matches = append(matches, "-p", string(a.flow.Protocol))
	}
	if len(a.flow.Ports) > 0 {
		matches = append(matches, "--dport", strings.Replace(a.flow.Ports.String(), "-", ":", 1))
	}
	if a.discovery[0] != "" {
		matches = append(matches, "-p", "ipv6-icmp", "--icmpv6-type", a.discovery[0])
	}
	return matches
}

func (a accept) nftMatches() (matches []string) {
	family := map[bool]string{false: "ip", true: "ip6"}[a.ipv6]
	address := func(field string, networks []netip.Prefix) {
		if len(networks) == 1 {
			matches = append(matches, family, field, networks[0].String())
		} else if len(networks) > 1 {
			matches = append(matches, family, field, "{"+commaList(networks)+"}")
		}
	}
	address("saddr", a.from)
	address("daddr", a.to)
	switch {
	case len(a.flow.Ports) > 0:
		matches = append(matches, string(a.flow.Protocol), "dport", a.flow.Ports.String())
	case a.flow.Protocol != "":
		matches = append(matches, "meta", "l4proto", string(a.flow.Protocol))
	case a.discovery[1] != "":
		matches = append(matches, "icmpv6", "type", a.discovery[1])
	}
	return matches
}
