package profile

import (
	"fmt"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// FlowsFor returns the traffic that this host would have to accept if it had these roles, each flow once.
func (p *Profile) FlowsFor(roles []node.Role) []node.Flow {
	flows := []node.Flow{}
	add := func(flow node.Flow, neededBy string) {
		i := slices.IndexFunc(flows, func(f node.Flow) bool { return f.String() == flow.String() && f.From == flow.From })
		if i < 0 {
			i, flows = len(flows), append(flows, flow)
		}
		flows[i].NeededBy = lists.Union(flows[i].NeededBy, neededBy)
	}
	for _, row := range p.Components {
		for _, needed := range row.Flows {
			flow := node.Flow{Protocol: needed.Protocol, Ports: p.portsOf(needed), From: needed.From}
			if needed.Role == node.Etcd && p.Options.EtcdClients != nil {
				flow.From = node.FromEtcdClients
			}
			if needed.Role == "" || slices.Contains(roles, needed.Role) {
				add(flow, row.Name)
			}
		}
	}
	for _, given := range p.Options.AdditionalFlows {
		flow := node.Flow{Protocol: given.Protocol, From: given.From}
		if flow.From == node.FromEtcdClients && p.Options.EtcdClients == nil {
			flow.From = node.FromNodes
		}
		if given.Ports == "" {
			add(flow, catalog.UserFlows)
		}
		for _, span := range node.PortsIn(given.Ports) {
			flow.Ports = node.Ports{span}
			add(flow, catalog.UserFlows)
		}
	}
	return flows
}

func (p *Profile) portsOf(flow catalog.Flow) node.Ports {
	if port, given := p.Options.PluginOptions[flow.MovedBy]; given {
		return node.PortsIn(fmt.Sprint(port))
	}
	switch flow.Ports {
	case catalog.NodePorts:
		return p.Options.NodePorts
	case catalog.APIServerPort:
		return node.Ports{{First: int(p.Options.APIServerPort), Last: int(p.Options.APIServerPort)}}
	}
	return node.PortsIn(flow.Ports)
}

// KnowsPlugin reports whether the flows and tunnels include the plugin's.
func (p *Profile) KnowsPlugin() bool {
	return p.Plugin.Pods.Interface != "" || p.Plugin.Pods.OnHostNetwork || p.Options.Tunnels != nil
}

// FlowsThatExpose refuses the additional flows that would open to everyone what only the nodes may reach. A tunnel has
// no authentication, so it is not opened to the clients either.
func FlowsThatExpose(given node.Options) (problems []node.Problem) {
	if len(given.AdditionalFlows) == 0 {
		return nil
	}
	p := OnAnyHost(given)
	all := p.FlowsFor([]node.Role{node.ControlPlane, node.Etcd, node.Worker})
	for _, added := range lists.Where(all, func(f node.Flow) bool { return f.From == node.FromClients && f.NeededBy[0] == catalog.UserFlows }) {
		for _, own := range all {
			overlaps := own.Protocol == added.Protocol && (len(own.Ports) == 0 || own.Ports.Without(added.Ports).Count() < own.Ports.Count())
			isPrivate := own.From != node.FromClients && own.NeededBy[0] != catalog.UserFlows && !own.Ports.Has(given.APIServerPort)
			isTunnel := slices.ContainsFunc(p.Tunnels, func(t node.Tunnel) bool { return t.Protocol == own.Protocol && (t.Port == 0 || own.Ports.Has(t.Port)) })
			if overlaps && isPrivate && (isTunnel || !given.LimitsClients()) {
				problems = append(problems, node.Problem{Option: catalog.UserFlows, Message: fmt.Sprintf(
					"%s opens %s to the clients, and that includes %s, which %s between the nodes alone", catalog.UserFlows, added, own, words.WhoNeeds(own.NeededBy))})
			}
		}
	}
	return problems
}
