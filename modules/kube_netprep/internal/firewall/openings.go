package firewall

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// needs holds openings, each with the components that need it.
type needs map[node.Opening][]string

func (n needs) sorted() []node.Opening { return slices.SortedFunc(maps.Keys(n), node.Opening.Compare) }

// openings admit exactly the flows. Where addresses are not known, they have invalid ones for a fix to name.
func (c Cluster) openings(firewall node.HostFirewall, flows []node.Flow, first bool) needs {
	all := needs{}
	for _, flow := range flows {
		neededBy := flow.NeededBy
		for _, other := range flows {
			if other.String() == flow.String() {
				neededBy = lists.Union(neededBy, other.NeededBy...)
			}
		}
		// The clients include the nodes.
		if flow.From == node.FromNodes && slices.ContainsFunc(flows, func(f node.Flow) bool { return f.From == node.FromClients && f.String() == flow.String() }) {
			continue
		}
		for _, ipv6 := range c.stacksOf(flow) {
			for _, o := range c.openingsOf(firewall, flow, ipv6) {
				o.First = first && o.IsRule()
				all[o] = lists.Union(all[o], neededBy...)
			}
		}
	}
	return all
}

func (c Cluster) openingsOf(firewall node.HostFirewall, flow node.Flow, ipv6 bool) []node.Opening {
	// A set of addresses costs firewalld no more than one does. ufw has no sets.
	from := func(o node.Opening, who node.Source) []node.Opening {
		o.From, o.IPv6 = who, ipv6
		sources := c.sources(who, ipv6)
		if firewall.Name == node.UFW || who == node.FromPods || len(sources) == 0 || sources[0].Bits() == 0 {
			return lists.Map(sources, func(source netip.Prefix) node.Opening { o.Source = source; return o })
		}
		o.BySet = true
		return append(lists.Map(sources, func(source netip.Prefix) node.Opening {
			return node.Opening{Kind: node.SetMember, IPv6: ipv6, From: who, Source: source}
		}), o)
	}
	toHost := node.Opening{Kind: node.ToHost, Protocol: flow.Protocol}
	if len(flow.Ports) > 0 {
		toHost.Ports = flow.Ports[0]
	}
	all := from(toHost, flow.From)
	if flow.From != node.FromPods {
		return all
	}

	all = append(all, from(node.Opening{Kind: node.ThroughHost, Protocol: node.AnyProtocol}, node.FromPods)...)
	if firewall.Name == node.Firewalld {
		all = append(all, from(node.Opening{Kind: node.PodZone}, node.FromPods)...)
	}
	for _, pods := range c.sources(node.FromPods, ipv6) {
		toPods := node.Opening{Kind: node.ToPods, Protocol: node.AnyProtocol, Pods: pods}
		if firewall.Name == node.UFW || firewall.StrictForward {
			// These rules see a NodePort, a hostPort or a load balancer only as traffic to a pod, and cannot tell them apart.
			toPods.From, toPods.IPv6, toPods.Source = node.FromClients, ipv6, node.Anywhere(ipv6)
			all = append(all, toPods)
		} else {
			// Without a tunnel, another node reaches our pods from its own address.
			all = append(all, from(toPods, node.FromNodes)...)
		}
	}
	return all
}

// sources has one invalid prefix for addresses that nobody gave.
func (c Cluster) sources(who node.Source, ipv6 bool) []netip.Prefix {
	given := c.Nodes
	switch {
	case who == node.FromPods:
		given = ofStack(c.Pods, ipv6)
	case who == node.FromClients && len(c.Clients) == 0:
		return []netip.Prefix{node.Anywhere(ipv6)}
	case who == node.FromClients:
		given = slices.Concat(c.Clients, c.Nodes)
	}
	known := node.Merge(ofStack(given, ipv6)...)
	if len(given) == 0 || who == node.FromClients && len(c.Nodes) == 0 && !slices.Contains(known, node.Anywhere(ipv6)) {
		return append(known, netip.Prefix{})
	}
	return known
}

// without leaves out what the operator already has. Neither firewall can hold it twice, and theirs stays theirs.
func (n needs) without(theirs []node.Opening) needs {
	taken := map[node.Opening]bool{}
	for _, o := range theirs {
		taken[o] = true
	}
	left := maps.Clone(n)
	maps.DeleteFunc(left, func(o node.Opening, _ []string) bool {
		o.From = ""
		return taken[o]
	})
	return left
}

// lacks returns those of the openings that admit something which these do not.
func (n needs) lacks(openings []node.Opening) []node.Opening {
	shape := func(o node.Opening) node.Opening {
		o.Source, o.First = netip.Prefix{}, false
		return o
	}
	sources := map[node.Opening][]netip.Prefix{}
	for o := range n {
		sources[shape(o)] = append(sources[shape(o)], o.Source)
	}
	return lists.Where(openings, func(o node.Opening) bool {
		_, same := n[o]
		return !same && !slices.ContainsFunc(sources[shape(o)], func(p netip.Prefix) bool {
			return o.BySet || p.Bits() <= o.Source.Bits() && p.Contains(o.Source.Addr())
		})
	})
}

// including adds openings that must stay. The sources of openings that are otherwise alike are merged, since
// firewalld refuses a set whose entries overlap.
func (n needs) including(staying []node.Opening) needs {
	if len(staying) == 0 {
		return n
	}
	wanted := n.sorted()
	// All the rules of a policy have one priority.
	first := slices.ContainsFunc(wanted, func(o node.Opening) bool { return o.First })
	shape := func(o node.Opening) node.Opening {
		if len(wanted) > 0 {
			o.First = first && o.IsRule()
		}
		o.Source = netip.Prefix{}
		return o
	}
	all := needs{}
	for _, alike := range lists.GroupBy(slices.Concat(wanted, staying), shape) {
		o := shape(alike[0])
		if o.BySet {
			all[o] = n[alike[0]]
			continue
		}
		for _, o.Source = range node.Merge(lists.Map(alike, func(o node.Opening) netip.Prefix { return o.Source })...) {
			all[o] = n[alike[0]]
		}
	}
	return all
}

// owned has one entry for all openings that differ only in their source, so that the record stays small.
func (n needs) owned(firewall string) (entries node.OwnedList) {
	nameOf := func(o node.Opening) string {
		if !o.IsRule() {
			return firewall + ": the addresses of the " + string(o.From) + " (IPv" + o.Stack() + ")"
		}
		o.BySet = true
		return firewall + ": " + o.String()
	}
	for _, alike := range lists.GroupBy(n.sorted(), nameOf) {
		entry := node.Owned{Kind: node.KindFirewallRule, Name: nameOf(alike[0]), NeededBy: n[alike[0]]}
		if !alike[0].BySet {
			entry.Value = strings.Join(lists.Map(alike, node.Opening.SourceText), " ")
		}
		entries = append(entries, entry)
	}
	return entries
}

// AdmittedNodes returns the addresses that our openings now treat as the cluster's nodes.
func AdmittedNodes(firewalls []node.HostFirewall) node.Networks {
	var sources []netip.Prefix
	for _, firewall := range firewalls {
		for _, o := range firewall.Ours {
			if o.From == node.FromNodes {
				sources = append(sources, o.Source)
			}
		}
	}
	return node.Merge(sources...)
}
