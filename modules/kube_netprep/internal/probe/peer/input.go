package peer

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

// The names of checks that the controller knows too. Those of flows and tunnels are made by flowCheck and tunnelCheck.
const answerCheck, mtuCheck, podsCheck = "peers/answer", "path/mtu", "path/pod-addresses"

// flowCheck is such as "flow/10250-tcp" or "flow/protocol-4".
func flowCheck(flow node.Flow) string {
	if len(flow.Ports) == 0 {
		return "flow/protocol-" + string(flow.Protocol)
	}
	return "flow/" + flow.Ports.String() + "-" + string(flow.Protocol)
}

func tunnelCheck(kind string) string { return "tunnel/" + kind }

// InputOf says what is to be tested on a host with this profile. With crossSubnet, the inventory limits the plugin's
// tunnel to other subnets.
func InputOf(p *profile.Profile, facts *node.Facts, crossSubnet bool) Input {
	opts, pods := p.Options, p.Plugin.Pods
	balancesByIPVS := p.Mode == node.IPVS || p.Mode == node.NoProxy && len(p.IPVSUsers()) > 0
	in := Input{
		Addresses: opts.NodeAddresses, TunnelAddresses: p.TunnelAddresses, EtcdClients: opts.EtcdClients, Waived: opts.IgnoreFindings,
		Flows: flowsOf(p), Tunnels: p.Tunnels,
		NodePorts: opts.NodePorts, NodePortsForwarded: !balancesByIPVS,
		InUse: p.InUse, InContainer: facts.System.Container != "" || facts.System.GuestNetwork,
		PluginRules: pods.OwnRules, CrossSubnet: len(p.Tunnels) > 0 && (crossSubnet || pods.CrossSubnet),
		Pods: Pods{RunsPods: !p.EtcdOnly, KnowsPlugin: p.KnowsPlugin()},
	}
	for _, t := range p.Tunnels {
		// A kernel without module support can load nothing, so trying is harmless.
		if state := facts.Kernels.Current.Modules[t.Kind].State; state == node.Loaded || state == node.Builtin || facts.Kernels.Monolithic {
			in.Loaded = append(in.Loaded, t.Kind)
		}
	}
	cannotTest := func(check, what, why, fix string) {
		in.Gaps = append(in.Gaps, Gap{Check: check, What: what, Why: why, Fix: fix})
	}
	if len(opts.Roles) == 0 {
		cannotTest("flow/servers", "the ports of the API server and etcd", "the hosts' roles are not known",
			"Put the hosts in the groups kube_control_plane, etcd and kube_node, or set node_roles.")
	}
	for _, stack := range []struct {
		name     string
		on, ipv6 bool
	}{{"IPv4", opts.IPv4, false}, {"IPv6", opts.IPv6, true}} {
		if stack.on && !p.EtcdOnly && !slices.ContainsFunc(opts.NodeAddresses, func(a netip.Addr) bool { return a.Is6() == stack.ipv6 }) {
			in.Gaps = append(in.Gaps, Gap{Check: answerCheck, What: "all traffic", Why: "no node address of that IP stack is known", Fix: "Set ip and ip6, or node_address.", Stack: stack.name})
		}
	}
	switch {
	case p.EtcdOnly:
	case !in.KnowsPlugin:
		cannotTest("flow/plugin", "the network plugin's ports and tunnel", "the plugin is not known", "Set kube_network_plugin, or network_tunnels.")
	case pods.OnHostNetwork:
		cannotTest(podsCheck, podsTest, "the pods will get their addresses from the hosts' own network", "Ask the network's owner whether it allows that.")
	default:
		for _, address := range opts.NodeAddresses {
			if slices.ContainsFunc(p.Tunnels, func(t node.Tunnel) bool { return serves(t, address) && (!in.CrossSubnet || encrypts(t)) }) {
				continue
			}
			at := slices.IndexFunc(opts.PodSubnets, func(subnet netip.Prefix) bool { return subnet.Addr().Is4() == address.Is4() })
			if at < 0 {
				cannotTest(podsCheck, podsTest, "the pod subnet is not known", "Set kube_pods_subnet, with a subnet for each IP stack.")
				continue
			}
			in.RoutedPods = append(in.RoutedPods, opts.PodSubnets[at])
		}
	}
	return in
}

// flowsOf marks etcd's flows as those of its clients. Without etcd_clients the firewall admits every node to them, but
// no worker needs them.
func flowsOf(p *profile.Profile) []node.Flow {
	others := p.FlowsFor(lists.Where(p.Options.Roles, func(role node.Role) bool { return role != node.Etcd }))
	return lists.Map(p.Flows, func(flow node.Flow) node.Flow {
		if !slices.ContainsFunc(others, func(other node.Flow) bool { return other.String() == flow.String() }) {
			flow.From = node.FromEtcdClients
		}
		return flow
	})
}

// serves reports whether the tunnel runs at a node address. IP protocol 4 is for IPv4 alone.
func serves(t node.Tunnel, address netip.Addr) bool {
	return t.Protocol != node.IPInIP || address.Is4()
}

// encrypts reports whether the tunnel is one that a plugin uses between all nodes, whatever their subnets.
func encrypts(t node.Tunnel) bool { return t.Kind == catalog.WireGuard || t.Kind == catalog.IPsec }
