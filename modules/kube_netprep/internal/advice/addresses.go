package advice

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/routing"
)

func stackName(address netip.Addr) string {
	if address.Is6() {
		return "IPv6"
	}
	return "IPv4"
}

// onLink is such as "192.0.2.10 on eth0".
func (h host) onLink(address netip.Addr) string {
	if link := h.facts.Network.LinkWith(address); link != "" {
		return address.String() + " on " + link
	}
	return address.String()
}

// hasNodeAddresses is false where another finding already says that they are missing, or could not be read.
func (h host) hasNodeAddresses() bool {
	return h.facts.Network.Unreadable == "" && len(h.Options.NodeAddresses) > 0 &&
		!slices.ContainsFunc(h.Options.NodeAddresses, func(a netip.Addr) bool { return h.facts.Network.LinkWith(a) == "" })
}

func kubeletAddress(h host) []verdict {
	s, taken := subject{"address/kubelet", "the node's address"}, h.KubeletTakes
	if !h.hasNodeAddresses() {
		return []verdict{s.untested("the node's address is not known, or is on none of the host's interfaces")}
	}
	own := h.Options.NodeAddresses[0]
	fix := fmt.Sprintf("give kubeadm the returned kubeadm_config, which sets node-ip to %s, and set node_address_pinned: true.", own)
	switch {
	case !h.Installer.IsKubeadm():
		fix = fmt.Sprintf("merge the returned installer_config, which sets node-ip to %s, into this node's config.yaml.", own)
	case h.InUse:
		fix = fmt.Sprintf("add --node-ip=%s to KUBELET_EXTRA_ARGS in /etc/default/kubelet or /etc/sysconfig/kubelet, and restart kubelet.", own)
	}
	mismatch := func(who, message, fix string) []verdict {
		return []verdict{s.failed(finding.New(finding.AddressMismatch, who, message, fix))}
	}
	uplink := routing.DefaultLink(h.facts.Network.Routing, own.Is6())
	switch {
	case !taken.Address.IsValid():
		return []verdict{s.untested("without a default route kubelet may find no address: give it the returned node-ip")}
	case taken.Address != own:
		if len(h.facts.Kubelet.Addresses) > 0 {
			fix = fmt.Sprintf("change that node-ip to %s, or set node_address to %s.", own, taken.Address)
		} else if !taken.Certain && h.Installer.ResolvesName {
			fix += " If DNS gives the host's name that address, node_address_pinned: true is enough."
		}
		return mismatch("kubelet", fmt.Sprintf("kubelet takes %s, which is %s. The node's address, which is tested and admitted, is %s.",
			h.onLink(taken.Address), taken.Why, h.onLink(own)), fix)
	case h.Installer.IsKubeadm() && slices.Contains(h.Options.Roles, node.ControlPlane) && !h.InUse && !h.Options.AddressPinned &&
		uplink != "" && uplink != h.facts.Network.LinkWith(own):
		return mismatch("kube-apiserver", fmt.Sprintf("kubeadm puts the API server and etcd on %s, the default route's interface. The node's address, which is tested and admitted, is %s.",
			uplink, h.onLink(own)), fix)
	}
	return []verdict{s.passed(fmt.Sprintf("kubelet takes %s, which is %s", own, taken.Why))}
}

func tunnelAddress(h host) []verdict {
	if !h.hasNodeAddresses() || !h.KnowsPlugin() || h.Plugin.Pods.OnHostNetwork {
		return nil
	}
	return lists.Map(h.TunnelTakes, h.judgeTunnel)
}

func (h host) judgeTunnel(c profile.TunnelChoice) verdict {
	s := subject{"address/tunnel/" + strings.ToLower(stackName(c.Node)), "the tunnel's address"}
	plugin, told := h.Plugin.Name, h.Options.TunnelInterface
	mismatch := func(message, fix string) node.Finding {
		return finding.New(finding.AddressMismatch, plugin, message, fix)
	}
	if !c.Meant.IsValid() {
		return s.failed(mismatch(fmt.Sprintf("%s is told to use %s, and this host has no such interface with an %s address.", plugin, told, stackName(c.Node)),
			fmt.Sprintf("name one that it has, such as %s, to the plugin and in tunnel_interface.", h.facts.Network.LinkWith(c.Node))).Blocking())
	}
	if !c.Address.IsValid() {
		return s.untested("the host does not show which address " + plugin + " takes: set tunnel_interface")
	}

	takes := fmt.Sprintf("%s takes %s for the traffic between pods, which is %s", plugin, h.onLink(c.Address), c.Why)
	// Every node has this list, so what it lacks is what the other nodes' firewalls shut out.
	nodes := h.Options.ClusterNodes
	shutOut := node.Covers(nodes, c.Node) && !node.Covers(nodes, c.Address) && !h.Options.PartialNodes
	var f node.Finding
	switch {
	case c.Address != c.Meant:
		f = mismatch(fmt.Sprintf("%s. It was meant to take %s.", takes, h.onLink(c.Meant)), h.pinTunnel(c))
		if shutOut {
			f.Message += " cluster_nodes does not hold " + c.Address.String() + " either."
		}
	case shutOut:
		f = mismatch(takes+". cluster_nodes does not hold that address, so a firewall that admits only the nodes drops that traffic.",
			"add each node's tunnel address to cluster_nodes. This one's is "+c.Address.String()+".")
	default:
		return s.passed(takes)
	}
	filtered := slices.ContainsFunc(h.facts.Neighbours.Firewalls, func(f node.HostFirewall) bool { return f.Running })
	f.Blocks = shutOut && c.Certain && h.Options.ManageFirewall && filtered
	return s.failed(f)
}

func (h host) pinTunnel(c profile.TunnelChoice) string {
	meant := h.facts.Network.LinkWith(c.Meant)
	pin, value := h.Plugin.Takes.Pin, h.Plugin.Takes.PinnedAs
	switch {
	case h.BuildsPluginIn():
		pin, value = "merge the returned installer_config, which sets "+h.Installer.InterfaceKey+", into this node's config.yaml", meant
	case pin == "" || c.Meant != c.Node:
		pin, value = "tell "+h.Plugin.Name+" to use "+meant, meant
	}
	fix := strings.ReplaceAll(pin+", and set tunnel_interface: "+value+".", catalog.TheInterface, meant)
	switch taken := h.facts.Network.LinkWith(c.Address); taken {
	case "":
		return "restart " + h.Plugin.Name + " on this node, since the host no longer has " + c.Address.String() + "."
	case meant:
		return fmt.Sprintf("make %s the first address of %s, or give the plugin that address and set tunnel_interface: %s. Or, if it may keep %s, set tunnel_interface: %[2]s.",
			c.Meant, meant, catalog.FollowsNode, c.Address)
	default:
		return fix + " Or, if the nodes reach each other on " + taken + " too, set tunnel_interface: " + taken + "."
	}
}

// steadyAddress compares a member of a cluster with what it had when it was prepared.
func steadyAddress(h host) (all []verdict) {
	s, network := subject{"address/unchanged", "whether the node's address has changed"}, h.facts.Network
	if network.Unreadable != "" {
		return nil
	}
	if !h.InUse && !h.facts.Kubelet.Joined {
		return leases(h)
	}
	const accept = " If the change is meant, run once with remove_stale: true."
	var changes []node.Finding
	for _, before := range h.AddressesToRecord(h.facts) {
		sameStack := func(a netip.Addr) bool { return a.Is6() == before.Address.Is6() }
		now, has := lists.Find(h.Options.NodeAddresses, sameStack)
		switch {
		case before.Address != now:
			message := fmt.Sprintf("the node's address was %s when the host was prepared, and the host no longer has it.", before.Address)
			if has {
				message += " It now has " + h.onLink(now) + "."
			}
			changes = append(changes, finding.New(finding.NodeAddressChanged, before.Address.String(),
				message+" Certificates, etcd's peers, tunnels and the other nodes' firewalls still use the old one.",
				"give the host its old address back, as a static one or a DHCP reservation. Or reset the node and join it again."+accept))
		case before.DefaultRoute && !slices.ContainsFunc(network.DefaultSources, sameStack):
			changes = append(changes, finding.New(finding.NodeAddressChanged, "default route",
				"the host had an "+stackName(now)+" default route when it was prepared, and now has none. Pods and image pulls reach nothing beyond the "+
					"remaining routes, and kubelet and the plugin may find no address when they restart.",
				"restore the default route in the host's network configuration."+accept))
		}
	}
	switch {
	case len(changes) > 0:
		return []verdict{s.verdict(node.Failed, changes[0].Message, changes...)}
	case len(h.facts.Record.Addresses) == 0:
		return nil
	}
	return []verdict{s.passed("the node has the address and the default route that are on record")}
}

// leases passes over IPv6, where an address that is made from a router's advertisement expires too, and comes back the same.
func leases(h host) []verdict {
	address, leased := lists.Find(h.Options.NodeAddresses, func(a netip.Addr) bool { return a.Is4() && slices.Contains(h.facts.Network.Expiring, a) })
	if !leased {
		return nil
	}
	return []verdict{subject{name: "address/unchanged"}.verdict(node.Passed, "the host is in no cluster yet, so its address may still change",
		finding.New(finding.NodeAddressChanged, address.String(),
			"the node's address "+h.onLink(address)+" is a DHCP lease. A node whose address changes drops out of its cluster.",
			"make it static, or reserve it on the DHCP server. A cloud keeps an instance's private address by itself.").As(node.Info))}
}

// clientReplies finds clients that call the node's address on one interface, and are answered on another.
func clientReplies(h host) []verdict {
	s, network := subject{name: "routes/replies-to-clients"}, h.facts.Network
	// Everyone, or a network that the host is on, can call whichever of its addresses is nearest.
	clients := lists.Where(h.Options.ClusterClients, func(n netip.Prefix) bool {
		return n.Bits() > 0 && !slices.ContainsFunc(network.Routes, func(r node.Route) bool { return !r.Gateway && r.Destination.Overlaps(n) })
	})
	if len(clients) == 0 || !h.hasNodeAddresses() {
		return nil
	}
	for _, own := range h.Options.NodeAddresses {
		link, _ := linkWith(own, network)
		if link.Name == "lo" || link.Type == "dummy" {
			// A routing daemon announces such an address on every interface.
			continue
		}
		for _, client := range lists.Where(clients, func(n netip.Prefix) bool { return n.Addr().Is6() == own.Is6() }) {
			route := routing.Decide(network.Routing, routing.Packet{From: own, To: client.Addr()}).Route
			byOwnLink := route
			byOwnLink.Link = link.Name
			if route.Kind != node.Unicast || slices.Contains(network.Routing.Routes, byOwnLink) {
				continue
			}
			return []verdict{s.failed(finding.New(finding.RepliesLeaveElsewhere, client.String(),
				fmt.Sprintf("the route to %s of cluster_clients leaves by %s, and the node's address is %s. Replies take another path than the calls, and a router or a cloud may drop them.",
					node.NetworkText(client), route.Link, h.onLink(own)),
				"route the clients by "+link.Name+". Put this in the host's network configuration, with the address of that network's router: "+
					ipCommand(own.Is6(), "route", "replace", client.String(), "via", "ROUTER", "dev", link.Name)))}
		}
	}
	return []verdict{s.passed("no route to cluster_clients leaves by another interface than that of the node's address")}
}
