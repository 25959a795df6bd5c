package profile

import (
	"cmp"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/routing"
)

// Choice is the address that a program will take, or has taken. The Address is not valid when that is not known.
type Choice struct {
	Address netip.Addr
	// Why completes the sentence "It is ...".
	Why string
	// Certain says that the host shows it, or that somebody has said so. Otherwise it is the program's default.
	Certain bool
}

// TunnelChoice is the plugin's in one IP stack.
type TunnelChoice struct {
	Choice
	// Node is the node's address, and Meant that of tunnel_interface, or else the node's.
	Node, Meant netip.Addr
}

// settleAddresses works out the node's address in each IP stack, and those that kubelet and the plugin take.
func (p *Profile) settleAddresses(facts *node.Facts) {
	p.Options.TunnelInterface = cmp.Or(p.Options.TunnelInterface, facts.Kubelet.TunnelInterface)
	addresses := []netip.Addr{}
	for ipv6, on := range []bool{p.Options.IPv4, p.Options.IPv6} {
		if !on {
			continue
		}
		s := stack{p, facts, ipv6 == 1}
		address := s.nodeAddress()
		if !address.IsValid() {
			continue
		}
		addresses = append(addresses, address)
		if p.EtcdOnly {
			continue
		}
		// Unless it is told more, kubelet takes an address in one stack only.
		if len(addresses) == 1 {
			p.KubeletTakes = s.kubeletChoice(address)
		}
		p.TunnelTakes = append(p.TunnelTakes, s.tunnelChoice(address))
	}
	p.Options.NodeAddresses = addresses
	p.TunnelAddresses = lists.Map(p.TunnelTakes, func(c TunnelChoice) netip.Addr { return cmp.Or(c.Address, c.Meant, c.Node) })
}

// stack is one IP stack of a host.
type stack struct {
	*Profile
	facts *node.Facts
	ipv6  bool
}

func (s stack) first(addresses []netip.Addr) netip.Addr {
	address, _ := lists.Find(addresses, func(a netip.Addr) bool { return a.Is6() == s.ipv6 })
	return address
}

func (s stack) firstOnHost(addresses []netip.Addr) netip.Addr {
	return s.first(lists.Where(addresses, func(a netip.Addr) bool { return s.facts.Network.LinkWith(a) != "" }))
}

// firstOn takes the preferred address if it is IPv6 and on the interface, since the order of those changes by itself.
func (s stack) firstOn(name string, preferred netip.Addr) netip.Addr {
	link, _ := lists.Find(s.facts.Network.Links, func(l node.Link) bool { return l.Name == name })
	addresses := lists.Where(lists.Map(link.Addresses, netip.Prefix.Addr), netip.Addr.IsGlobalUnicast)
	if s.ipv6 && slices.Contains(addresses, preferred) {
		return preferred
	}
	return s.first(addresses)
}

func (s stack) ofDefaultRoute(preferred netip.Addr) netip.Addr {
	return s.firstOn(routing.DefaultLink(s.facts.Network.Routing, s.ipv6), preferred)
}

func (s stack) nodeAddress() netip.Addr {
	source := s.first(s.facts.Network.DefaultSources)
	if given := s.first(s.Options.NodeAddresses); given.IsValid() || s.EtcdOnly {
		return cmp.Or(given, source)
	}
	taken := s.kubeletChoice(source)
	if !taken.Certain && s.InUse {
		// A default route that has moved does not move the node, whose peers know it by its old address.
		recorded := lists.Map(s.facts.Record.Addresses, func(r node.RecordedAddress) netip.Addr { return r.Address })
		taken.Address = cmp.Or(s.firstOnHost(recorded), taken.Address)
	}
	return cmp.Or(taken.Address, source)
}

// kubeletChoice follows kubelet's own order, but does not ask DNS for the host's name.
func (s stack) kubeletChoice(meant netip.Addr) Choice {
	told := s.facts.Kubelet
	if address := s.first(told.Addresses); address.IsValid() {
		return Choice{address, "the node-ip in " + told.AddressesIn, true}
	}
	if s.Options.AddressPinned {
		return Choice{meant, "pinned by the installer, as node_address_pinned says", true}
	}
	if address := s.firstOn(s.Options.TunnelInterface, meant); address.IsValid() && s.Installer.InterfaceKey != "" {
		return Choice{address, "the first address of the interface in " + s.Installer.InterfaceKey, true}
	}
	if address := s.firstOnHost(told.NameAddresses); address.IsValid() && s.Installer.ResolvesName {
		return Choice{address, "the address of the host's name in /etc/hosts", false}
	}
	return Choice{s.ofDefaultRoute(meant), "the first address of the default route's interface", false}
}

func (s stack) tunnelChoice(own netip.Addr) TunnelChoice {
	c := TunnelChoice{Node: own, Meant: own}
	told, rule, links := s.Options.TunnelInterface, s.Plugin.Takes, s.facts.Network.Links
	if told != "" && told != catalog.FollowsNode {
		c.Meant = s.firstOn(told, own)
	}
	running := lists.Where(links, func(l node.Link) bool { return s.InUse && s.Plugin.Makes(l.Name) })
	tunnel, seen := lists.Find(running, func(l node.Link) bool { return l.Tunnel.Local.IsValid() && l.Tunnel.Local.Is6() == s.ipv6 })
	switch {
	case seen:
		if s.facts.Network.LinkWith(tunnel.Tunnel.Local) == told && told != "" {
			c.Meant = tunnel.Tunnel.Local
		}
		c.Choice = Choice{tunnel.Tunnel.Local, "the local address of " + tunnel.Name, true}
	case told != "":
		c.Choice = Choice{c.Meant, "what tunnel_interface says", true}
	case !rule.OfDefaultRoute && rule.LastBut == nil:
		c.Choice = Choice{Address: own, Why: rule.Rule()}
	case len(running) > 0:
		// The plugin has chosen already, and may have been told to.
	case rule.OfDefaultRoute:
		c.Choice = Choice{Address: s.ofDefaultRoute(own), Why: rule.Rule()}
	default:
		for _, link := range links {
			if lists.HasAnyPrefix(link.Name, rule.LastBut...) || catalog.MadeByCluster(link.Name) {
				continue
			}
			c.Choice = Choice{Address: cmp.Or(s.firstOn(link.Name, own), c.Address), Why: rule.Rule()}
		}
	}
	return c
}

// AddressesToRecord keeps a member's earlier entries until remove_stale says that the change is meant.
func (p *Profile) AddressesToRecord(facts *node.Facts) (entries []node.RecordedAddress) {
	for _, ipv6 := range []bool{false, true} {
		s := stack{p, facts, ipv6}
		now := node.RecordedAddress{Address: s.first(p.Options.NodeAddresses), DefaultRoute: s.first(facts.Network.DefaultSources).IsValid()}
		before, had := lists.Find(facts.Record.Addresses, func(r node.RecordedAddress) bool { return r.Address.Is6() == ipv6 })
		if had && (p.InUse || facts.Kubelet.Joined) && !p.Options.RemoveStale {
			now.DefaultRoute = now.DefaultRoute || before.DefaultRoute
			if facts.Network.LinkWith(before.Address) == "" {
				now.Address = before.Address
			}
		}
		if now.Address.IsValid() {
			entries = append(entries, now)
		}
	}
	return entries
}
