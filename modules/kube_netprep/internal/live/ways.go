package live

import (
	"fmt"
	"net/netip"
	"strconv"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/routing"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Flaw is something wrong with a node's way to a peer's pods.
type Flaw struct {
	Code node.Code `json:"code"`
	Peer string    `json:"peer"`
	IPv6 bool      `json:"ipv6,omitempty"`
	// Kind is the same for flaws that are told together, and Seen completes a sentence that begins with the node's name.
	Kind string `json:"kind"`
	Seen string `json:"seen"`
	// Certain says that no packet can pass. Otherwise the network may know the way.
	Certain  bool     `json:"certain,omitempty"`
	Commands []string `json:"commands,omitempty"`
}

// noRoute is the Kind of a route that is missing.
const noRoute = "route"

// compareWays sets the node's routes, neighbours and FDB against what each peer really has.
func compareWays(v *View, peers []Card) (flaws []Flaw) {
	if v.Plugin.Switched || !v.IsNode() {
		return nil
	}
	for _, peer := range append([]Card{{Host: v.Host, Subnets: v.Subnets}}, peers...) {
		for _, subnet := range peer.Subnets {
			if !ofStack(v.Addresses, subnet.Addr().Is6()).IsValid() {
				continue
			}
			flaw := v.captured(subnet, peer)
			if flaw.Kind == "" && peer.Host != v.Host {
				flaw = v.wayTo(subnet, peer)
			}
			if flaw.Kind != "" {
				flaw.Peer, flaw.IPv6 = peer.Host, subnet.Addr().Is6()
				flaws = append(flaws, flaw)
			}
		}
	}
	return flaws
}

// sample is an address of the subnet that a pod has, or could have.
func sample(subnet netip.Prefix, pods []Pod) netip.Addr {
	for _, pod := range pods {
		if address := pod.Address(subnet.Addr().Is6()); subnet.Contains(address) {
			return address
		}
	}
	return subnet.Addr().Next().Next()
}

// captured finds a routing rule that wins over the plugin's route.
func (v *View) captured(subnet netip.Prefix, peer Card) Flaw {
	pods := peer.Anchors
	if peer.Host == v.Host {
		pods = v.Pods
	}
	to := sample(subnet, pods)
	from, _ := lists.Find(v.podAddresses(), func(a netip.Addr) bool { return a.Is6() == to.Is6() })
	decision := routing.Decide(v.Routing, routing.Packet{From: from, To: to, Forwarded: true})
	main, _ := v.routeTo(to)
	// Plugins that encrypt have routing tables of their own.
	if decision.Rule.Priority == 0 || decision.Rule.Table == node.MainTable || decision.Route.Link == main.Link && main.Link != "" || catalog.MadeByCluster(decision.Route.Link) {
		return Flaw{}
	}
	network, known := lists.Find(v.PodNetworks, func(n netip.Prefix) bool { return n.Contains(to) })
	if !known {
		network = subnet
	}
	family := map[bool]string{false: "-4", true: "-6"}[to.Is6()]
	where := "nowhere"
	if decision.Delivers() {
		where = fmt.Sprintf("to table %d, and so out of %s", decision.Rule.Table, decision.Route.Link)
	}
	return Flaw{
		Code: finding.PodRouteCaptured, Kind: "rule",
		Seen:     fmt.Sprintf("has a routing rule at priority %d that sends packets for the pods in %s %s", decision.Rule.Priority, subnet, where),
		Commands: []string{words.Command("ip", family, "rule", "add", "to", network.String(), "lookup", "main", "priority", strconv.Itoa(int(decision.Rule.Priority-1)))},
	}
}

// wayTo names the first thing that is wrong, and mends all that is.
func (v *View) wayTo(subnet netip.Prefix, peer Card) (flaw Flaw) {
	ipv6 := subnet.Addr().Is6()
	wrong := func(kind, seen string, command ...string) {
		if flaw.Kind == "" {
			flaw.Code, flaw.Kind, flaw.Seen = finding.PodRouteBroken, kind, seen
		}
		if command != nil {
			flaw.Commands = append(flaw.Commands, words.Command(command...))
		}
	}
	ours, weTunnel := Card{Tunnels: v.Tunnels}.tunnel(ipv6)
	theirs, theyTunnel := peer.tunnel(ipv6)
	route, _ := v.routeTo(sample(subnet, peer.Anchors))
	// WireGuard takes one route for all peers.
	hasRoute := route.Link != "" && (route.To.Bits() >= subnet.Bits() || route.Link == ours.Name && ours.Kind == catalog.WireGuard)
	pods := fmt.Sprintf("%s, the pods of %s", subnet, peer.Host)

	if !weTunnel && theyTunnel && !hasRoute {
		wrong("tunnel", fmt.Sprintf("has no tunnel interface %s, and so no way to %s", theirs.Name, pods))
		flaw.Certain = true
		return flaw
	}
	if weTunnel && !ours.Up {
		wrong("down", "has its tunnel interface "+ours.Name+" down", "ip", "link", "set", ours.Name, "up")
	}
	overVXLAN := weTunnel && theyTunnel && ours.Kind == catalog.VXLAN
	address := ofStack(peer.Addresses, ipv6)
	switch {
	case hasRoute && (route.Link == ours.Name || catalog.MadeByCluster(route.Link) || route.Gateway == address):
	case hasRoute:
		// That is right where a router knows the way, so it counts only when packets fail.
		wrong("gateway", fmt.Sprintf("routes %s, via %s on %s", pods, route.Gateway, route.Link))
		fallthrough
	default:
		seen, replace := "has no route to "+pods, []string{"ip", "route", "replace", subnet.String(), "via"}
		switch {
		case overVXLAN:
			wrong(noRoute, seen, append(replace, theirs.Inner.String(), "dev", ours.Name, "onlink")...)
		case weTunnel && ours.Kind == catalog.IPIP:
			wrong(noRoute, seen, append(replace, address.String(), "dev", ours.Name, "onlink")...)
		case !weTunnel && holds(lists.Map(v.Networks, func(a HostAddress) netip.Prefix { return a.Prefix }), address):
			wrong(noRoute, seen, append(replace, address.String())...)
		default:
			wrong(noRoute, seen)
		}
		flaw.Certain = !hasRoute && overVXLAN
	}
	if !overVXLAN || hasRoute && route.Link != ours.Name {
		return flaw
	}

	gateway := theirs.Inner
	if hasRoute {
		gateway = route.Gateway
	}
	if mac := ours.Neighbours[gateway]; mac != theirs.MAC {
		seen := fmt.Sprintf("has no neighbour entry on %s for %s, the tunnel of %s", ours.Name, gateway, peer.Host)
		if mac != "" {
			seen = fmt.Sprintf("takes %s for the MAC address of the tunnel of %s, which is %s", mac, peer.Host, theirs.MAC)
		}
		if gateway != theirs.Inner {
			wrong("gateway", fmt.Sprintf("routes %s, via %s, which is not that node's tunnel", pods, gateway),
				"ip", "route", "replace", subnet.String(), "via", theirs.Inner.String(), "dev", ours.Name, "onlink")
		}
		if ours.Neighbours[theirs.Inner] != theirs.MAC {
			wrong("neighbour", seen, "ip", "neighbour", "replace", theirs.Inner.String(), "lladdr", theirs.MAC, "dev", ours.Name, "nud", "permanent")
		}
		flaw.Certain = true
	}
	if remote := ours.Remotes[theirs.MAC]; remote != theirs.Local && theirs.Local.IsValid() {
		seen := fmt.Sprintf("has no FDB entry on %s for %s, the tunnel of %s", ours.Name, theirs.MAC, peer.Host)
		if remote.IsValid() {
			seen = fmt.Sprintf("has an FDB entry on %s that sends the packets for %s to %s, but its tunnel is at %s", ours.Name, peer.Host, remote, theirs.Local)
		}
		wrong("fdb", seen, "bridge", "fdb", "replace", theirs.MAC, "dev", ours.Name, "dst", theirs.Local.String(), "self", "permanent")
		// Behind NAT, a peer is rightly known by its public address.
		flaw.Certain = flaw.Certain || !remote.IsValid()
	}
	return flaw
}
