package firewall

import (
	"maps"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// needs holds openings, each with the components that need it.
type needs map[node.Opening][]string

func (n needs) sorted() []node.Opening { return slices.SortedFunc(maps.Keys(n), node.Opening.Compare) }

// openings admit exactly the flows. Where addresses are not known, they have invalid ones for a fix to name.
func (c Cluster) openings(firewall node.HostFirewall, flows []node.Flow, first bool) needs {
	if c.Clients == nil && c.deniesByDefault(firewall) {
		// The site has shut out everyone whom it does not name, and nobody has named a client.
		c.Clients = []netip.Prefix{}
	}
	all := needs{}
	add := func(openings []node.Opening, neededBy []string) {
		for _, o := range openings {
			o.First = first && o.IsRule()
			all[o] = lists.Union(all[o], neededBy...)
		}
	}
	for _, flow := range flows {
		neededBy := flow.NeededBy
		for _, other := range flows {
			if other.String() == flow.String() {
				neededBy = lists.Union(neededBy, other.NeededBy...)
			}
		}
		// The clients include the nodes.
		amongClients := flow.From == node.FromNodes &&
			slices.ContainsFunc(flows, func(f node.Flow) bool { return f.From == node.FromClients && f.String() == flow.String() })
		for _, ipv6 := range c.stacksOf(flow) {
			if flow.Protocol == node.AnyProtocol {
				add(c.podOpenings(firewall, ipv6), neededBy)
			} else if !amongClients {
				add(c.portOpenings(firewall, flow, flow.From, ipv6), neededBy)
			}
		}
		for _, ipv6 := range c.stacks() {
			if c.podsArriveLikeNodes(firewall, flow, ipv6) {
				add(c.portOpenings(firewall, flow, node.FromPods, ipv6), neededBy)
			}
		}
	}
	for _, zone := range c.shutZones(firewall) {
		add([]node.Opening{{Kind: node.ShutZone, Zone: zone}}, nil)
	}
	return all
}

// from returns the opening for each source of one kind.
func (c Cluster) from(o node.Opening, who node.Source, ipv6 bool) []node.Opening {
	o.From, o.IPv6 = who, ipv6
	return lists.Map(c.sources(who, ipv6), func(source netip.Prefix) node.Opening { o.Source = source; return o })
}

// portOpenings admit a flow to the host. firewalld lists each address once, and ufw once for each flow.
func (c Cluster) portOpenings(firewall node.HostFirewall, flow node.Flow, who node.Source, ipv6 bool) []node.Opening {
	toHost := node.Opening{Kind: node.ToHost, Protocol: flow.Protocol, From: who, IPv6: ipv6}
	if len(flow.Ports) > 0 {
		toHost.Ports = flow.Ports[0]
	}
	if firewall.Name == node.UFW {
		return c.from(toHost, who, ipv6)
	}
	members := c.from(node.Opening{Kind: node.SetMember}, who, ipv6)
	if toHost.BySet = true; len(members) == 0 {
		return nil
	}
	return append(members, toHost)
}

// podOpenings admit the pods to the host and through it, and the cluster's traffic to the pods.
func (c Cluster) podOpenings(firewall node.HostFirewall, ipv6 bool) (all []node.Opening) {
	ofPods := func(kind node.OpeningKind, link string) []node.Opening {
		return c.from(node.Opening{Kind: kind, Protocol: node.AnyProtocol, Link: link}, node.FromPods, ipv6)
	}
	anywhere := node.Opening{Protocol: node.AnyProtocol, From: node.FromPods, IPv6: ipv6, Source: node.Anywhere(ipv6)}
	links, isUFW := c.trustedLinks(firewall), firewall.Name == node.UFW
	for _, link := range links {
		if through := anywhere; isUFW {
			through.Kind, through.Link = node.ThroughHost, link
			all = append(append(all, through), ofPods(node.ToHost, link)...)
		} else {
			all = append(all, node.Opening{Kind: node.PodZone, From: node.FromPods, Link: link})
		}
	}
	if links == nil {
		all = slices.Concat(ofPods(node.ToHost, ""), ofPods(node.ThroughHost, ""))
		if !isUFW {
			all = append(all, c.from(node.Opening{Kind: node.PodZone}, node.FromPods, ipv6)...)
		}
	}

	for _, pods := range c.sources(node.FromPods, ipv6) {
		// Without a tunnel, other nodes and their pods reach our pods by the node's own interface.
		toPods := node.Opening{Kind: node.ToPods, Protocol: node.AnyProtocol, Pods: pods}
		all = slices.Concat(all, c.from(toPods, node.FromNodes, ipv6), c.from(toPods, node.FromPods, ipv6))
		switch anywhere.Pods = pods; {
		case isUFW:
			for _, anywhere.Kind = range []node.OpeningKind{node.TranslatedToPods, node.NothingElseToPods} {
				all = append(all, anywhere)
			}
		case firewall.StrictForward:
			// firewalld then sees a NodePort, a hostPort or a load balancer only as traffic to a pod, and cannot tell them apart.
			toPods.From, toPods.IPv6, toPods.Source = node.FromClients, ipv6, node.Anywhere(ipv6)
			all = append(all, toPods)
		}
	}
	return all
}

// podsArriveLikeNodes reports whether another node's pods need a port although they come by no interface of the plugin.
// Over an IPv4 tunnel the plugins give such traffic the node's address. Without one, or over IPv6, some do not.
func (c Cluster) podsArriveLikeNodes(firewall node.HostFirewall, flow node.Flow, ipv6 bool) bool {
	forPods := flow.Protocol == node.TCP && flow.Ports.Count() == 1 && slices.ContainsFunc(c.PodPorts, flow.Ports.Has) || slices.Contains(flow.NeededBy, catalog.UserFlows)
	return forPods && flow.From == node.FromNodes && (ipv6 || len(c.TunnelFlows) == 0 || c.Plugin.Pods.CrossSubnet) && c.trustedLinks(firewall) != nil
}

// sources has one invalid prefix for addresses that nobody gave.
func (c Cluster) sources(who node.Source, ipv6 bool) []netip.Prefix {
	given := c.Nodes
	switch {
	case who == node.FromPods:
		given = ofStack(c.Pods, ipv6)
	case who == node.FromEtcdClients:
		given = c.EtcdClients
	case who == node.FromClients && c.Clients == nil:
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

// with adds openings as they are.
func (n needs) with(openings []node.Opening) needs {
	all := maps.Clone(n)
	for _, o := range openings {
		all[o] = n[o]
	}
	return all
}

// lacks returns those of the openings that admit something which these do not.
func (n needs) lacks(openings []node.Opening) []node.Opening {
	shape := func(o node.Opening) node.Opening {
		if o.Source, o.First = (netip.Prefix{}), false; o.IsRule() && !o.BySet && o.From == node.FromEtcdClients {
			// ufw cannot hold one rule twice, under two comments.
			o.From = node.FromNodes
		}
		return o
	}
	sources := map[node.Opening][]netip.Prefix{}
	for o := range n {
		sources[shape(o)] = append(sources[shape(o)], o.Source)
	}
	return lists.Where(openings, func(o node.Opening) bool {
		_, same := n[o]
		return !same && !slices.ContainsFunc(sources[shape(o)], func(p netip.Prefix) bool {
			return !o.Source.IsValid() || p.Bits() <= o.Source.Bits() && p.Contains(o.Source.Addr())
		})
	})
}

// including adds openings that must stay. The sources of openings that are otherwise alike are merged, so
// that the firewall holds no address twice.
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
		if !alike[0].Source.IsValid() {
			all[o] = n[alike[0]]
			continue
		}
		for _, o.Source = range node.Merge(sourcesOf(alike)...) {
			all[o] = n[alike[0]]
		}
	}
	return all
}

func sourcesOf(openings []node.Opening) []netip.Prefix {
	return lists.Map(openings, func(o node.Opening) netip.Prefix { return o.Source })
}

// forClients returns our openings with these as their clients.
func forClients(firewall node.HostFirewall, clients node.Networks) (openings []node.Opening) {
	done := map[node.Opening]bool{}
	for _, o := range firewall.Ours {
		// firewalld's rule for traffic to the pods serves the hostPorts too.
		if o.From != node.FromClients || o.BySet || o.Kind == node.ToPods && firewall.Name == node.Firewalld {
			openings = append(openings, o)
		} else if o.Source = (netip.Prefix{}); !done[o] {
			done[o] = true
			for _, o.Source = range ofStack(clients, o.IPv6) {
				openings = append(openings, o)
			}
		}
	}
	return openings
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

// admittedClients returns the addresses beside the nodes that our openings treat as clients. It is nil without such openings.
func admittedClients(firewalls []node.HostFirewall) []netip.Prefix {
	var sources node.Networks
	for _, firewall := range firewalls {
		sources = append(sources, sourcesOf(lists.Where(firewall.Ours, func(o node.Opening) bool { return o.From == node.FromClients && o.Kind != node.ToPods }))...)
	}
	if sources == nil {
		return nil
	}
	return append([]netip.Prefix{}, sources.Without(AdmittedNodes(firewalls)...)...)
}
