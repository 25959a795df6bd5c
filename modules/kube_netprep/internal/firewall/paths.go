package firewall

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// path is one way on which a flow meets the firewall.
type path struct {
	flow node.Flow
	// what names the traffic in a finding.
	what      string
	forwarded bool
	packet    packet
	ports     node.Ports
	// Each of the senders is one node, or a network that holds some. The path is blocked when a whole one is.
	senders []node.Networks
	// likely is where the senders probably are, when nobody said. If all of it gets through, that is good enough.
	likely node.Networks
	// optional says that the cluster works without it, doubtful that the plugin may take another way, and tested that
	// the host path test goes this way.
	optional, doubtful, tested bool
}

// anyPodPort stands for whatever pods serve. A site that closes a few ports to them has not broken the cluster.
var anyPodPort = node.Ports{{First: 8080, Last: 8080}}

// paths lists every way for every flow, without those that a plugin or kube-proxy opens ahead of this firewall.
func (c Cluster) paths(firewall string) []path {
	var all []path
	for _, flow := range c.AllFlows {
		isNeeded := slices.ContainsFunc(c.Flows, func(f node.Flow) bool { return sameFlow(f, flow) })
		admitted := firewall == node.UFW && slices.ContainsFunc(c.PluginAdmits, func(f node.Flow) bool { return sameFlow(f, flow) })
		for _, ipv6 := range c.stacksOf(flow) {
			paths := c.hostPaths(flow, ipv6)
			if flow.Protocol == node.AnyProtocol {
				paths = c.podPaths(flow, ipv6, firewall)
			}
			for _, p := range paths {
				p.optional = p.optional || !isNeeded || admitted
				all = append(all, p)
			}
		}
	}
	return all
}

func sameFlow(a, b node.Flow) bool { return a.From == b.From && a.String() == b.String() }

// stacksOf follows the nodes' addresses where they are known, as the nodes may talk over another stack than their pods.
func (c Cluster) stacksOf(flow node.Flow) []bool {
	return slices.DeleteFunc([]bool{false, true}, func(ipv6 bool) bool {
		isOn, hasNodes := slices.Contains(c.stacks(), ipv6), len(ofStack(c.Nodes, ipv6)) > 0
		switch {
		case flow.From == node.FromPods:
			return !isOn
		case flow.Protocol == node.IPInIP && ipv6:
			return true
		case flow.From == node.FromEtcdClients:
			return len(ofStack(c.EtcdClients, ipv6)) == 0
		case flow.From == node.FromNodes && len(c.Nodes) > 0:
			return !hasNodes
		}
		return !isOn && !hasNodes
	})
}

// fromNodes is a path from the other nodes, as yet without its traffic.
func (c Cluster) fromNodes(flow node.Flow, ipv6 bool) path {
	p := path{flow: flow}
	var own []netip.Prefix
	for _, link := range c.Network.Links {
		for _, address := range link.Addresses {
			own = append(own, netip.PrefixFrom(address.Addr(), address.Addr().BitLen()))
			if address.Addr().Is6() == ipv6 && slices.Contains(c.Addresses, address.Addr()) {
				p.packet.destination, p.packet.in = address.Addr(), []string{link.Name}
				if len(c.Nodes) == 0 {
					p.likely = node.Networks{address.Masked()}.Without(own[len(own)-1])
				}
			}
		}
	}
	for _, prefix := range ofStack(c.Nodes, ipv6) {
		// The host reaches itself over loopback.
		if !slices.Contains(own, prefix) {
			p.senders = append(p.senders, node.Networks{prefix})
		}
	}
	if len(c.Nodes) == 0 {
		p.senders = []node.Networks{node.Networks{node.Anywhere(ipv6)}.Without(c.Pods...)}
	}
	return p
}

// hostPaths are those of a flow from the nodes or the clients. Without cluster_clients only the nodes are judged,
// because a site may well keep its API server and NodePorts to itself.
func (c Cluster) hostPaths(flow node.Flow, ipv6 bool) []path {
	who := node.FromNodes
	if others, given := map[node.Source][]netip.Prefix{node.FromEtcdClients: c.EtcdClients, node.FromPods: c.Pods}[flow.From]; given {
		who, c.Nodes = flow.From, others
	}
	p := c.fromNodes(flow, ipv6)
	p.what, p.packet.protocol, p.ports = flow.String()+" from the "+string(who), flow.Protocol, flow.Ports
	if flow.From == node.FromNodes && slices.Equal(flow.NeededBy, []string{catalog.Etcd.Name}) && len(p.senders) > 1 {
		// A site may keep etcd to its control plane, and which nodes that is, is not known here.
		p.senders = []node.Networks{slices.Concat(p.senders...)}
	}
	if flow.From != node.FromClients {
		return []path{p}
	}
	// Only IPVS takes a NodePort's packets as the host's own. And a health check is of use only behind some load balancers.
	isNodePorts := slices.Equal(flow.Ports, c.NodePorts)
	nodesNeedIt := slices.ContainsFunc(c.AllFlows, func(f node.Flow) bool { return f.From == node.FromNodes && f.String() == flow.String() })
	p.optional = !nodesNeedIt && !slices.Contains(flow.NeededBy, catalog.UserFlows) && (!isNodePorts || c.Mode != node.IPVS)
	paths := []path{p}
	for _, clients := range ofStack(c.Clients, ipv6) {
		p.what, p.senders, p.likely = flow.String()+" from the clients", []node.Networks{{clients}}, nil
		// They may come in by another interface, and to another address, than the nodes.
		p.packet.in, p.packet.destination = c.linksTo(clients, paths[0].packet.in), netip.Addr{}
		paths = append(paths, p)
	}
	return paths
}

// linksTo returns the interface of the narrowest route that holds a network.
func (c Cluster) linksTo(network netip.Prefix, otherwise []string) []string {
	links, bits := otherwise, 0
	if len(c.Network.Uplinks) > 0 && network.Addr().Is4() {
		links = c.Network.Uplinks[:1]
	}
	for _, route := range c.Network.Routes {
		if n := route.Destination.Bits(); n > bits && n <= network.Bits() && route.Destination.Contains(network.Addr()) {
			links, bits = []string{route.Link}, n
		}
	}
	return links
}

func (c Cluster) podPaths(flow node.Flow, ipv6 bool, firewall string) []path {
	nodes := c.fromNodes(flow, ipv6)
	pods, somePod := []node.Networks{{node.Anywhere(ipv6)}}, netip.Addr{}
	if subnets := ofStack(c.Pods, ipv6); len(subnets) > 0 {
		pods, somePod = []node.Networks{node.Merge(subnets...)}, subnets[0].Addr().Next().Next()
	}
	ofUFW := firewall == node.UFW
	paths := []path{{
		flow: flow, what: "traffic from pods to this host", senders: pods, ports: c.PodPorts, tested: true,
		packet: packet{protocol: node.TCP, in: c.PodLinks, destination: nodes.packet.destination}, doubtful: ofUFW && c.PluginAdmitsPods,
	}}

	forward := func(in, out []string, tested bool) path {
		return path{
			flow: flow, what: "traffic between pods", forwarded: true, senders: pods, ports: anyPodPort,
			packet:   packet{protocol: node.TCP, in: in, out: out, destination: somePod},
			optional: ofUFW && c.PluginInserts, doubtful: c.PluginBypasses, tested: tested,
		}
	}
	transit := nodes.packet.in
	if c.Tunnelled {
		transit = c.TunnelLinks
	}
	nodePorts := forward(nodes.packet.in, c.PodLinks, false)
	nodePorts.what, nodePorts.senders, nodePorts.likely, nodePorts.packet.translated = "traffic from NodePorts to pods", nodes.senders, nodes.likely, true
	// In iptables mode kube-proxy accepts it ahead of ufw, and the other modes do not forward it through these rules at all.
	nodePorts.optional = nodePorts.optional || c.Mode != node.NFTables && (ofUFW || c.Mode != node.IPTables)
	return append(paths, forward(c.PodLinks, c.PodLinks, true), forward(transit, c.PodLinks, false), forward(c.PodLinks, transit, false), nodePorts)
}

// verdict is what a firewall does to a path.
type verdict struct {
	path
	// denial is nil when everything passes. certain says that it takes some of the cluster's traffic for sure.
	denial  *node.FirewallRule
	certain bool
}

// judge returns a verdict for each path. With managed, it judges the firewall as it will be once our openings are there.
func (c Cluster) judge(firewall node.HostFirewall, managed bool) []verdict {
	input, forward := newChain(firewall.Input, managed, false), newChain(firewall.Forward, managed, c.PluginAppends)
	input.shut = c.shutZones(firewall)
	var verdicts []verdict
	for _, p := range c.paths(firewall.Name) {
		if p.forwarded {
			verdicts = append(verdicts, forward.judge(p))
		} else {
			verdicts = append(verdicts, input.judge(p))
		}
	}
	return verdicts
}

// mayBlockAnyPlugin reports whether the firewall keeps some port from the nodes that an unknown plugin could use.
func (c Cluster) mayBlockAnyPlugin(firewall node.HostFirewall) bool {
	tunnels := node.Flow{Protocol: node.UDP, Ports: node.Ports{{First: 1024, Last: 65535}}, From: node.FromNodes}
	input := newChain(firewall.Input, false, false)
	return slices.ContainsFunc(c.stacksOf(tunnels), func(ipv6 bool) bool { return input.judge(c.hostPaths(tunnels, ipv6)[0]).denial != nil })
}

func (c chain) judge(p path) verdict {
	v := verdict{path: p}
	for _, p.packet.port = range c.ports(p.ports) {
		if len(p.likely) > 0 && c.from(p.likely, p.packet).passes() {
			continue
		}
		for _, senders := range p.senders {
			switch all := c.from(senders, p.packet); {
			case all.blocked() && !p.doubtful:
				v.denial, v.certain = all.denial, true
				return v
			case v.denial == nil:
				v.denial = all.denial
			}
		}
	}
	return v
}
