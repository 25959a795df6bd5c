package firewall

import (
	"fmt"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
)

// use is traffic that the node shows to be in use. A packet without a source stands for any node's.
type use struct {
	evidence  string
	forwarded bool
	packet
}

// packet begins a connection. What is not known of it is left zero.
type packet struct {
	source, destination netip.Addr
	in                  []string
	protocol            node.Protocol
	port                uint16
}

// connection is the use as a question for the rules. nodes stand in for a source that is not known.
func (u use) connection(nodes []netip.Prefix) rules.Connection {
	c := rules.Connection{
		IPv6: nodes[0].Addr().Is6(), Protocol: u.protocol.Number(), Ports: port(int(u.port)), Peers: lists.Map(nodes, func(n netip.Prefix) []netip.Prefix { return []netip.Prefix{n} }),
		Other: node.OnlyAddress(u.destination), In: &rules.Link{Names: u.in}, OneWay: true,
	}
	if u.forwarded {
		c.Out = &rules.Link{}
	}
	return c
}

// disrupted names what relies on our openings now, and would be admitted neither by the wanted ones nor by the site's rules.
func (in Input) disrupted(firewall node.HostFirewall, wanted needs) (evidence []string) {
	before, after := withSetsSpelledOut(firewall.Ours), withSetsSpelledOut(wanted.sorted())
	for _, o := range after {
		if o.Kind == node.NothingElseToPods && !slices.Contains(before, o) {
			// Until now the plugin's own rule has forwarded everything to the pods.
			o.Kind, o.From = node.ToPods, node.FromClients
			before = append(before, o)
		}
	}
	known := node.Merge(sourcesOf(lists.Where(slices.Concat(before, after), func(o node.Opening) bool { return o.From != node.FromClients && !o.FromAnywhere() }))...)
	nodes := AdmittedNodes([]node.HostFirewall{firewall})
	for _, u := range slices.Concat(in.uses(before, known), in.routedUses(known), in.unseenPeers(before, nodes)) {
		if !slices.ContainsFunc(before, u.isAdmittedBy) || slices.ContainsFunc(after, u.isAdmittedBy) {
			continue
		}
		sources := nodes
		if u.forwarded && slices.ContainsFunc(after, func(o node.Opening) bool { return o.Kind == node.NothingElseToPods && o.Pods.Contains(u.destination) }) {
			// ufw's default policy then no longer counts.
			evidence = lists.Union(evidence, u.evidence)
		}
		if u.source.IsValid() {
			sources = node.Networks{node.OnlyAddress(u.source)}
		}
		if slices.ContainsFunc(lists.GroupBy(sources, func(p netip.Prefix) bool { return p.Addr().Is6() }), func(ofOneStack []netip.Prefix) bool {
			return !in.Cluster.siteAdmits(firewall, u.connection(ofOneStack))
		}) {
			evidence = lists.Union(evidence, u.evidence)
		}
	}
	return evidence
}

func withSetsSpelledOut(openings []node.Opening) (plain []node.Opening) {
	for _, o := range openings {
		if !o.BySet && o.Kind != node.SetMember {
			plain = append(plain, o)
		}
		for _, member := range lists.Where(openings, func(m node.Opening) bool {
			return o.BySet && m.Kind == node.SetMember && m.From == o.From && m.IPv6 == o.IPv6
		}) {
			o.Source = member.Source
			plain = append(plain, o)
		}
	}
	return plain
}

func (u use) isAdmittedBy(o node.Opening) bool {
	onLink := o.Link == "" || len(u.in) > 0 && mayBeOneOf(u.in, []string{o.Link})
	fromSource := o.Source.Contains(u.source) || !u.source.IsValid() && o.From != node.FromPods
	switch o.Kind {
	case node.PodZone:
		return o.Link != "" && onLink || fromSource
	case node.ToHost:
		hasPort := o.Ports == node.PortRange{} || o.Ports.First <= int(u.port) && int(u.port) <= o.Ports.Last
		return !u.forwarded && onLink && fromSource && (o.Protocol == node.AnyProtocol || o.Protocol == u.protocol && hasPort)
	case node.ThroughHost:
		return u.forwarded && onLink && fromSource
	case node.ToPods:
		return u.forwarded && fromSource && o.Pods.Contains(u.destination)
	}
	return false
}

// uses leaves out the clients, which cluster_clients may shut out at any time. known holds the cluster's own addresses.
func (in Input) uses(openings []node.Opening, known node.Networks) []use {
	served := in.served(openings)
	var pods []netip.Prefix
	for _, o := range openings {
		if o.Pods.IsValid() {
			pods = lists.Union(pods, o.Pods)
		}
	}
	all := slices.Concat(served, in.podUses())
	for _, peer := range in.Dependents.Peers {
		if !known.Contains(peer.Address) || in.Cluster.isOwn(peer.Address) {
			continue
		}
		links := in.Cluster.linkTo(node.OnlyAddress(peer.Address), &rules.Link{}).Names
		var evidence string
		switch {
		case peer.Port != 0:
			all = append(all, use{
				evidence: fmt.Sprintf("%s, which is connected to port %d", peer.Address, peer.Port),
				packet:   packet{source: peer.Address, in: links, protocol: node.TCP, port: peer.Port},
			})
			continue
		case node.Covers(pods, peer.Address):
			// The far end of a tunnel is the gateway of its routes.
			continue
		case peer.Tunnel != "":
			evidence = fmt.Sprintf("the node %s, which the tunnel %s still sends to", peer.Address, peer.Tunnel)
		case slices.ContainsFunc(pods, peer.Route.Overlaps):
			evidence = routedPeer(peer)
		default:
			continue
		}
		for _, u := range served {
			// Only some nodes need etcd, and those are connected to it.
			if !catalog.IsEtcdPort(u.port) {
				u.evidence, u.source, u.in = evidence, peer.Address, links
				all = append(all, u)
			}
		}
	}
	return all
}

// routedUses lists what other nodes and their pods send to this host's pods without a tunnel.
func (in Input) routedUses(known node.Networks) (all []use) {
	local := catalog.PodNetworks(in.Cluster.Network)
	for _, peer := range in.Dependents.Peers {
		// The options may have the pod subnet wrong, so a route counts that leads next to this host's own pods.
		own, isOfPods := lists.Find(local, func(r node.Route) bool {
			around, _ := r.Destination.Addr().Prefix(r.Destination.Addr().BitLen() / 2)
			return peer.Route.IsValid() && around.Contains(peer.Route.Addr()) && (known.Contains(peer.Address) || overlaps(in.Cluster.Pods, []netip.Prefix{peer.Route}))
		})
		links := in.Cluster.linkTo(node.OnlyAddress(peer.Address), &rules.Link{}).Names
		if !isOfPods || slices.ContainsFunc(local, func(r node.Route) bool { return r.Destination.Contains(peer.Address) }) {
			continue
		}
		for _, source := range []netip.Addr{peer.Address, peer.Route.Addr().Next()} {
			toPod := packet{source: source, destination: own.Destination.Addr(), in: links, protocol: node.TCP, port: podpath.TCPPort}
			all = append(all, use{routedPeer(peer), true, toPod})
		}
	}
	return all
}

func routedPeer(peer node.Peer) string {
	return fmt.Sprintf("the node %s, which the route to %s still leads to", peer.Address, peer.Route)
}

// unseenPeers takes every admitted node for a peer where the tunnel keeps its peers to itself, as eBPF and WireGuard do.
func (in Input) unseenPeers(openings []node.Opening, nodes node.Networks) (all []use) {
	tunnel, hidesPeers := lists.Find(in.Cluster.Network.Links, func(link node.Link) bool {
		return catalog.MadeByCluster(link.Name) && (link.Tunnel.External || link.Type == catalog.WireGuard)
	})
	if !hidesPeers || slices.ContainsFunc(in.Dependents.Peers, func(peer node.Peer) bool { return peer.Tunnel != "" }) {
		return nil
	}
	served := lists.Where(in.served(openings), func(u use) bool { return u.protocol == node.UDP })
	for _, gone := range nodes.Without(in.Cluster.Nodes...) {
		for _, u := range lists.Where(served, func(use) bool { return !in.Cluster.isOwn(gone.Addr()) }) {
			u.source, u.evidence = gone.Addr(), fmt.Sprintf("%s, which may be a peer of the tunnel %s", node.NetworkText(gone), tunnel.Name)
			all = append(all, u)
		}
	}
	return all
}

// served lists what on the host waits for traffic from other nodes.
func (in Input) served(openings []node.Opening) (all []use) {
	add := func(protocol node.Protocol, port uint16, evidence string) {
		if !slices.ContainsFunc(all, func(u use) bool { return u.protocol == protocol && u.port == port }) {
			all = append(all, use{evidence: evidence, packet: packet{protocol: protocol, port: port}})
		}
	}
	for _, link := range in.Cluster.Network.Links {
		switch {
		case link.Tunnel.Port != 0:
			add(node.UDP, link.Tunnel.Port, fmt.Sprintf("the tunnel %s on port %d", link.Name, link.Tunnel.Port))
		case link.Type == catalog.IPIP && slices.ContainsFunc(in.Cluster.Network.Routes, func(r node.Route) bool { return r.Link == link.Name }):
			add(node.IPInIP, 0, "the tunnel "+link.Name)
		}
	}
	opened := map[node.PortRange]bool{}
	for _, o := range openings {
		if o.Kind == node.ToHost && !opened[o.Ports] {
			opened[o.Ports] = true
			if o.Protocol == node.ESP {
				add(node.ESP, 0, "IPsec, whose traffic cannot be seen from here")
			}
		}
	}
	for _, listener := range in.Dependents.Listeners {
		for ports := range opened {
			if port := listener.Address.Port(); (node.Ports{ports}).Has(port) {
				add(listener.Protocol, port, fmt.Sprintf("the listener on %d/%s", port, listener.Protocol))
			}
		}
	}
	for _, span := range in.RecordedNodePorts {
		for _, port := range []int{span.First, span.Last} {
			// Nothing listens on a NodePort, so all may be in use.
			if in.ProxyRuns {
				add(node.TCP, uint16(port), "kube-proxy's NodePorts in "+node.Ports{span}.String())
			}
		}
	}
	return all
}

// podUses lists the traffic of a pod behind each of the cluster's interfaces.
func (in Input) podUses() (all []use) {
	for _, network := range catalog.PodNetworks(in.Cluster.Network) {
		pod := network.Destination.Addr()
		if !network.Destination.IsSingleIP() {
			pod = pod.Next().Next()
		}
		evidence := fmt.Sprintf("the pods in %s on %s", node.NetworkText(network.Destination), network.Link)
		fromPod := packet{source: pod, in: []string{network.Link}, protocol: node.TCP, port: podpath.TCPPort}
		toPod := packet{source: pod, destination: pod, protocol: node.TCP, port: fromPod.port}
		all = append(all, use{evidence, false, fromPod}, use{evidence, true, fromPod}, use{evidence, true, toPod})
	}
	return all
}

func (c Cluster) isOwn(address netip.Addr) bool {
	return slices.ContainsFunc(c.Network.Links, func(link node.Link) bool {
		return slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool { return own.Addr() == address })
	})
}

// newlyBlocked names the traffic that passes now and would not after a change, as when a ban of the site's comes to
// hold for a node.
func (in Input) newlyBlocked(after daemon) string {
	now, later := in.evidenceOf([]daemon{{HostFirewall: after.HostFirewall}}), in.evidenceOf([]daemon{after})
	var cut []obstacle
	for _, q := range lists.Where(in.questions(), func(q question) bool { return q.need == needed && !q.unlisted }) {
		blocking := lists.Where(later.answer(q).obstacles, func(o obstacle) bool { return o.weight == certain && o.owner == after.Name })
		if len(blocking) > 0 && now.read(q).Outcome == rules.Passes {
			cut = append(cut, blocking...)
		}
	}
	return traffic(cut)
}
