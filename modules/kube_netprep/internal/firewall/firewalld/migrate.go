package firewalld

import (
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Release 0.2.0 kept the nodes and the clients in ipsets, and had a rich rule for each flow.
var earlierSenders = senders[:4]

func earlierSet(sender node.Opening) Object { return Object{IPSets, Ours.service(sender).Name} }

func earlierSets() []Object { return lists.Map(earlierSenders, earlierSet) }

// fromEarlierFiles returns the openings that admit what those files did.
func fromEarlierFiles(parsed map[Object]Element) (openings []node.Opening) {
	members := map[string][]node.Opening{}
	for _, member := range earlierSenders {
		set := earlierSet(member)
		for _, entry := range parsed[set].all("entry") {
			if member.Source = node.ParseNetwork(strings.TrimSpace(entry.Text)); member.Source.IsValid() {
				members[set.Name], openings = append(members[set.Name], member), append(openings, member)
			}
		}
	}
	for _, rule := range parsed[Ours.input()].all("rule") {
		sender, bySet := lists.Find(earlierSenders, func(s node.Opening) bool { return earlierSet(s).Name == rule.first("source").get("ipset") })
		if !bySet {
			sender = node.Opening{From: node.FromClients, IPv6: rule.get("family") == "ipv6"}
			sender.Source = node.Anywhere(sender.IPv6)
		}
		for _, entry := range rule.Children {
			switch o, isTraffic := admitting(sender, entry); {
			case !isTraffic || !rule.has("accept"):
			case bySet:
				openings = append(openings, o)
			case !rule.has("source"):
				openings = append(openings, o, sender)
			}
		}
	}
	for _, rule := range parsed[Ours.forward()].all("rule") {
		for _, o := range members[rule.first("source").get("ipset")] {
			o.Kind, o.Protocol, o.Pods = node.ToPods, node.AnyProtocol, node.ParseNetwork(rule.first("destination").get("address"))
			if o.Pods.IsValid() {
				openings = append(openings, o)
			}
		}
	}
	return openings
}
