package firewall

import (
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// question is one connection that the cluster depends on. Every source of evidence answers the same ones.
type question struct {
	rules.Connection
	// name is that of its check. Questions about the same traffic share one.
	name string
	// what and whom name it in a finding, such as "10250/tcp" and "from the nodes".
	what, whom string
	// flow is what a fix must open for it.
	flow node.Flow
	// likely is where the peers probably are, when nobody said. If all of it gets through, that is good enough.
	likely []netip.Prefix
	need   need
	// accepted is where the plugin or kube-proxy accepts it by itself, in the filter table of iptables.
	accepted catalog.Placement
	// leg is the connection of the host path test that goes this way, if one does.
	leg node.Leg
	// unlisted says that it comes from where cluster_nodes should reach and does not, so our openings leave it out.
	unlisted bool
}

// need says how much a cluster depends on a question.
type need int

const (
	needed need = iota
	// byRole is needed only for a role that this host may have, since node_roles is not set.
	byRole
	// optional is opened by a fix, but a site may well keep it closed.
	optional
)

// questions is the only list of them.
func (in Input) questions() (all []question) {
	c := in.Cluster
	for _, flow := range c.AllFlows {
		for _, ipv6 := range c.stacksOf(flow) {
			if flow.Protocol == node.AnyProtocol {
				all = append(all, c.ofPods(flow, ipv6)...)
			} else {
				all = append(all, c.incoming(flow, ipv6)...)
			}
		}
	}
	for _, flow := range c.FlowsOfEveryRole {
		for _, ipv6 := range c.stacksOf(flow) {
			all = append(all, c.outgoing(flow, ipv6)...)
		}
	}
	all = slices.Concat(all, c.discovery(), in.unlisted(false), in.unlisted(true))
	return lists.Where(all, func(q question) bool { return len(q.Peers) > 0 })
}

func isBetweenNodes(flow node.Flow) bool {
	return flow.From != node.FromPods && flow.From != node.FromClients
}

func isOfEtcd(flow node.Flow) bool { return slices.Equal(flow.NeededBy, []string{catalog.Etcd.Name}) }

func hasFlow(flows []node.Flow, flow node.Flow) bool {
	return slices.ContainsFunc(flows, func(f node.Flow) bool { return f.From == flow.From && f.String() == flow.String() })
}

// carrying returns the question with a flow's protocol and ports, and with a name such as "firewall/input/10250-tcp".
func (q question) carrying(folder string, flow node.Flow) question {
	q.flow, q.what, q.name = flow, flow.String(), folder+"/protocol-"+string(flow.Protocol)
	if len(flow.Ports) > 0 {
		q.Ports, q.name = rules.Numbers(flow.Ports[0].First, flow.Ports[0].Last), folder+"/"+flow.Ports.String()+"-"+string(flow.Protocol)
	}
	// Each end of a tunnel sends to the other's port, so no packet is an answer.
	q.Protocol, q.OneWay = flow.Protocol.Number(), flow.Protocol != node.TCP && isBetweenNodes(flow)
	return q
}

// withNodes is a question from the other nodes, as yet without its traffic. given are their addresses.
func (c Cluster) withNodes(given []netip.Prefix, ipv6 bool) question {
	own, uplink := c.ownAddress(ipv6)
	q := question{whom: fromTheNodes, Connection: rules.Connection{IPv6: ipv6, In: uplink, Other: node.OnlyAddress(own.Addr())}}
	for _, prefix := range ofStack(given, ipv6) {
		// The host reaches itself over loopback.
		if !prefix.IsSingleIP() || !c.isOwn(prefix.Addr()) {
			q.Peers = append(q.Peers, []netip.Prefix{prefix})
		}
	}
	if len(given) == 0 {
		q.Peers, q.likely = [][]netip.Prefix{c.elsewhere(ipv6)}, node.Networks{own.Masked()}.Without(q.Other)
	}
	return q
}

// neverPeers are addresses that no other machine has.
var neverPeers = lists.Map(strings.Fields("0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/3 ::/8 fe80::/10 ff00::/8"), netip.MustParsePrefix)

// elsewhere is every address that another machine could have.
func (c Cluster) elsewhere(ipv6 bool) []netip.Prefix {
	return node.Networks{node.Anywhere(ipv6)}.Without(slices.Concat(c.Pods, neverPeers)...)
}

const fromTheNodes = "from the nodes"

// nodesOf returns the nodes that take part in a flow.
func (c Cluster) nodesOf(flow node.Flow) []netip.Prefix {
	if flow.From == node.FromEtcdClients {
		return c.EtcdClients
	}
	return c.Nodes
}

// anyOf makes one peer of all, for traffic that only some of the nodes send or take.
func anyOf(peers [][]netip.Prefix) [][]netip.Prefix {
	if len(peers) == 0 {
		return nil
	}
	return [][]netip.Prefix{slices.Concat(peers...)}
}

// incoming are the questions of a flow to this host. Unless cluster_clients limits it, a flow from the clients is
// judged for the nodes alone, because a site may well keep its API server and NodePorts to itself.
func (c Cluster) incoming(flow node.Flow, ipv6 bool) []question {
	q := c.withNodes(c.nodesOf(flow), ipv6).carrying("firewall/input", flow)
	if isOfEtcd(flow) && flow.From == node.FromNodes {
		// A site may keep etcd to its control plane, and which nodes that is, is not known here.
		q.Peers = anyOf(q.Peers)
	}
	if flow.From == node.FromPods {
		own := q.Other
		q = c.withPods(ipv6).carrying("firewall/input", flow)
		q.whom, q.Other = "from the pods", own
	}
	if !hasFlow(c.Flows, flow) {
		q.need = byRole
	}
	if c.Plugin.Pods.AdmitsTunnel && hasFlow(c.TunnelFlows, flow) {
		// A fix opens it all the same, so that it does not hang on the plugin's settings.
		without := q
		without.need, q.accepted = optional, catalog.Inserted
		return []question{q, without}
	}
	if flow.From != node.FromClients {
		return []question{q}
	}
	// Only IPVS takes a NodePort's packets as the host's own. And a health check is of use only behind some load balancers.
	forNodes := flow
	forNodes.From = node.FromNodes
	if !hasFlow(c.AllFlows, forNodes) && (!slices.Equal(flow.Ports, c.NodePorts) || c.Mode != node.IPVS) && !slices.Contains(flow.NeededBy, catalog.UserFlows) {
		q.need = optional
	}
	all := []question{q}
	for _, clients := range lists.Where(ofStack(c.Clients, ipv6), func(p netip.Prefix) bool { return p.Bits() > 0 }) {
		// They may come in by another interface, and to another address, than the nodes.
		q.whom, q.Peers, q.likely = "from the clients", [][]netip.Prefix{{clients}}, nil
		q.In, q.Other = c.linkTo(clients, all[0].In), netip.Prefix{}
		all = append(all, q)
	}
	return all
}

// outgoing is the question of a flow that this host sends to other nodes.
func (c Cluster) outgoing(flow node.Flow, ipv6 bool) []question {
	if !isBetweenNodes(flow) {
		return nil
	}
	q := c.withNodes(c.nodesOf(flow), ipv6).carrying("firewall/output", flow)
	q.whom, q.Outward, q.In, q.Out = "to the nodes", true, nil, q.In
	if !hasFlow(c.FlowsOfWorker, flow) && len(q.Peers) > 0 {
		// The API server and etcd are on some of the nodes, or behind a load balancer.
		if q.likely == nil {
			q.likely = slices.Concat(q.Peers...)
		}
		q.Peers = [][]netip.Prefix{c.elsewhere(ipv6)}
	}
	senders := []node.Role{node.ControlPlane, node.Etcd, node.Worker}
	if isOfEtcd(flow) {
		senders = []node.Role{node.ControlPlane, node.Etcd}
	} else if flow.Ports.Has(catalog.KubeletPort) {
		senders = []node.Role{node.ControlPlane}
	}
	switch {
	case len(c.Roles) == 0 && !slices.Contains(senders, node.Worker):
		q.need = byRole
	case len(c.Roles) > 0 && !slices.ContainsFunc(c.Roles, func(role node.Role) bool { return slices.Contains(senders, role) }), c.EtcdOnly && !isOfEtcd(flow):
		return nil
	}
	return []question{q}
}

// discovery are the questions of IPv6 neighbour discovery on the nodes' network, which each side may begin.
func (c Cluster) discovery() []question {
	asked := c.withNodes(nil, true)
	if !asked.Other.IsValid() || len(c.withNodes(c.Nodes, true).Peers) == 0 || !c.IPv6 && len(c.Nodes) == 0 {
		return nil
	}
	asked.name, asked.what, asked.whom, asked.Protocol = "firewall/neighbour-discovery", "IPv6 neighbour discovery", "", unix.IPPROTO_ICMPV6
	asking := asked
	asking.Outward, asking.In, asking.Out = true, nil, asked.In
	return []question{asked, asking}
}

// unlisted asks about this host's own address where cluster_nodes lacks it. The other nodes get the same list, so they
// would shut this host out, and whoever forgot one node or one IP stack has likely forgotten more.
func (in Input) unlisted(ipv6 bool) (all []question) {
	c := in.Cluster
	own, _ := c.ownAddress(ipv6)
	listed := node.Merge(ofStack(c.Nodes, ipv6)...)
	switch {
	case !own.IsValid() || len(c.Nodes) == 0 || in.PartialNodes || listed.Contains(own.Addr()):
		return nil
	case !in.Manage && slices.ContainsFunc(listed, own.Overlaps):
		// Someone who writes the rules of each host may well list only the others.
		return nil
	case len(listed) == 0 && (!slices.Contains(c.stacks(), ipv6) || c.Plugin.Pods.Switched || len(c.withNodes(c.Nodes, !ipv6).Peers) == 0):
		// These plugins carry both stacks between the addresses of one.
		return nil
	}
	for _, flow := range c.Flows {
		// Kubernetes itself gets by with one stack.
		ofPlugin := slices.Contains(flow.NeededBy, c.Plugin.Name) && (flow.Protocol != node.IPInIP || !ipv6)
		if flow.From == node.FromNodes && (len(listed) > 0 || ofPlugin) {
			q := c.withNodes(nil, ipv6).carrying("firewall/input", flow)
			q.name, q.Peers, q.likely, q.unlisted = "firewall/cluster-nodes", [][]netip.Prefix{{q.Other}}, nil, true
			all = append(all, q)
		}
	}
	return all
}
