package firewall

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
)

// withPods is a question from one pod to another, as yet without its traffic.
func (c Cluster) withPods(ipv6 bool) question {
	q := question{Connection: rules.Connection{IPv6: ipv6, Protocol: unix.IPPROTO_TCP, In: c.podLink()}}
	q.Peers = [][]netip.Prefix{node.Networks{node.Anywhere(ipv6)}.Without(neverPeers...)}
	if subnets := ofStack(c.Pods, ipv6); len(subnets) > 0 {
		q.Peers, q.Other = [][]netip.Prefix{subnets}, subnets[0]
	}
	return q
}

// ofPods are the questions about pods in one IP stack: with the host, with each other, and through NodePorts.
func (c Cluster) ofPods(flow node.Flow, ipv6 bool) []question {
	pods := c.withPods(ipv6)
	if pods.flow = flow; c.Plugin.Pods.OnHostNetwork {
		return c.podsAndHost(pods)
	}
	return slices.Concat(c.podsAndHost(pods), c.betweenPods(pods), c.podsAndNodes(pods))
}

func port(n int) rules.Span { return rules.Numbers(n, n) }

func (c Cluster) podsAndHost(q question) (all []question) {
	own, _ := c.ownAddress(q.IPv6)
	q.Other, q.what = node.OnlyAddress(own.Addr()), "traffic from pods to this host"
	tested := func(q question, leg node.Leg) question {
		if own.IsValid() {
			q.leg = leg
		}
		return q
	}
	for _, n := range c.PodPorts {
		q.name, q.Ports, q.need = fmt.Sprintf("pods/to-node/%d-tcp", n), port(int(n)), needed
		if n != catalog.KubeletPort && len(c.Roles) == 0 {
			q.need = byRole
		}
		all = append(all, tested(q, node.PodToNode))
	}
	if c.Plugin.Pods.OnHostNetwork {
		return all
	}
	q.need = needed
	out := q
	out.name, out.what, out.Ports = "pods/from-node/tcp", "traffic from this host to pods", port(podpath.TCPPort)
	if out.Outward, out.In, out.Out = true, nil, q.In; c.Plugin.Pods.Bridged && len(ofStack(c.Pods, q.IPv6)) > 0 {
		// The bridge has an address among the pods'.
		out.Other = q.Peers[0][0]
	}
	all = append(all, tested(out, node.NodeToPod))
	for _, q := range []question{q, out} {
		if q.IPv6 {
			q.name, q.what, q.Protocol, q.Ports, q.Other = podDiscovery, "IPv6 neighbour discovery with pods", unix.IPPROTO_ICMPV6, rules.Span{}, netip.Prefix{}
			all = append(all, q)
		}
	}
	return all
}

const podDiscovery = "pods/neighbour-discovery"

// transit is the interface by which pod traffic comes from other nodes, and leaves for them.
func (c Cluster) transit(ipv6 bool) *rules.Link {
	if len(c.TunnelFlows) > 0 {
		return &rules.Link{Names: c.Plugin.TunnelInterfaces}
	}
	_, uplink := c.ownAddress(ipv6)
	return uplink
}

func (c Cluster) betweenPods(q question) (all []question) {
	local, transit := q.In, c.transit(q.IPv6)
	q.what, q.accepted = "traffic between pods", c.Plugin.Pods.Forward
	for _, traffic := range []struct {
		protocol node.Protocol
		port     int
	}{{node.TCP, podpath.TCPPort}, {node.UDP, podpath.UDPPort}} {
		q.name, q.Protocol, q.Ports = "pods/forward/"+string(traffic.protocol), traffic.protocol.Number(), port(traffic.port)
		q.In, q.Out, q.leg = local, local, node.PodToPod
		all = append(all, q)
		if len(c.withNodes(c.Nodes, false).Peers)+len(c.withNodes(c.Nodes, true).Peers) > 0 {
			incoming, leaving := q, q
			incoming.In, incoming.leg, leaving.Out, leaving.leg = transit, "", transit, ""
			all = append(all, incoming, leaving)
		}
	}
	if q.IPv6 && c.Plugin.Pods.Bridged {
		// Pods on a bridge ask each other for their MAC addresses, and br_netfilter shows that to the forward chains.
		q.name, q.what, q.Protocol, q.Ports, q.leg = "pods/forward/icmpv6", "IPv6 neighbour discovery between pods", unix.IPPROTO_ICMPV6, rules.Span{}, ""
		all = append(all, q)
	}
	return all
}

// podsAndNodes are the questions of a pod that calls the API server on another node, and of a NodePort.
func (c Cluster) podsAndNodes(pods question) (all []question) {
	q := c.withNodes(c.Nodes, pods.IPv6)
	if len(c.Nodes) > 0 && len(q.Peers) > 0 && pods.Other.IsValid() {
		api := pods
		api.name, api.what, api.accepted = "pods/to-other-nodes/tcp", "traffic from pods to the other nodes", c.Plugin.Pods.Forward
		api.Peers, api.Outward, api.Out, api.Ports = anyOf(q.Peers), true, q.In, port(int(c.APIServerPort))
		all = append(all, api)
	}
	if c.Mode != node.IPTables && c.Mode != node.NFTables {
		// The other modes do not forward it through these chains.
		return all
	}
	q.name, q.what, q.whom, q.flow = "pods/forward/nodeports", "traffic from NodePorts to pods", "", pods.flow
	q.Protocol, q.Ports, q.Other, q.Translated = unix.IPPROTO_TCP, port(podpath.TCPPort), pods.Other, true
	for _, q.Out = range []*rules.Link{pods.In, c.transit(q.IPv6)} {
		switch q.accepted = c.Plugin.Pods.Forward; {
		case c.Mode == node.IPTables:
			q.accepted = catalog.Inserted
		case q.Out != pods.In && c.Plugin.Pods.AcceptsOwnPodsOnly:
			q.accepted = ""
		}
		all = append(all, q)
	}
	return all
}

// podLink is the pods' bridge, or the interface of some pod.
func (c Cluster) podLink() *rules.Link {
	pods := c.Plugin.Pods
	link := &rules.Link{OneWayRoutes: pods.RoutedElsewhere}
	switch {
	case pods.Bridged:
		link.Names = []string{pods.Interface}
		if bridge, exists := lists.Find(c.Network.Links, func(l node.Link) bool { return l.Name == pods.Interface }); exists {
			link.Index = bridge.Index
		}
	case pods.Interface != "":
		link.Names = []string{(pods.Interface + "5e1f7c2d9b0a4836")[:unix.IFNAMSIZ-1]}
	}
	return link
}
