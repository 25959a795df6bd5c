package advice

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/modules/kube_netprep/internal/routing"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// routes judges the host's addresses, routes and routing rules, which takes no packet.
func routes(h host) (found []node.Finding) {
	if h.facts.Image {
		return nil
	}
	if why := h.facts.Network.Unreadable; why != "" {
		return []node.Finding{finding.New(finding.NotChecked, "routes",
			"the host's interfaces and routes could not be read in full, so a wrong route or an overlapping subnet would be missed: "+why+".",
			"run again when the routes are not changing.")}
	}
	found = nodeAddresses(h)
	for _, ipv6 := range podpath.Stacks(h.Profile) {
		found = slices.Concat(found, serviceRoute(h, ipv6), podRoutes(h, ipv6))
	}
	return found
}

func linkWith(address netip.Addr, network node.Network) (node.Link, bool) {
	return lists.Find(network.Links, func(link node.Link) bool {
		return slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool { return own.Addr() == address })
	})
}

func nodeAddresses(h host) (found []node.Finding) {
	if h.facts.Image || h.facts.Network.Unreadable != "" {
		return nil
	}
	for _, address := range h.Options.NodeAddresses {
		if _, here := linkWith(address, h.facts.Network); here {
			continue
		}
		var own []netip.Addr
		for _, link := range h.facts.Network.Links {
			for _, other := range link.Addresses {
				if other.Addr().IsGlobalUnicast() && other.Addr().Is4() == address.Is4() {
					own = append(own, other.Addr())
				}
			}
		}
		message := fmt.Sprintf("the node's address %s is on none of this host's interfaces, so kubelet, etcd and the tunnels cannot use it.", address)
		if len(own) > 0 {
			message += " The host has " + words.AFew(own) + "."
		}
		found = append(found, finding.New(finding.NodeAddressMissing, address.String(), message,
			"set node_address (ip or ip6 in a kubespray inventory) to an address of this host, or add the address to an interface. "+
				"A public address that a cloud translates is not on the host.").Blocking())
	}
	return found
}

func ipCommand(ipv6 bool, args ...string) string {
	if ipv6 {
		return words.Command(append([]string{"ip", "-6"}, args...)...)
	}
	return words.Command(append([]string{"ip"}, args...)...)
}

// usualServices stand in for a Service network that nobody gave.
var usualServices = map[bool]netip.Prefix{false: netip.MustParsePrefix("10.96.0.0/12"), true: netip.MustParsePrefix("fd00:10:96::/112")}

// serviceRoute matters where the kernel must route a connection before kube-proxy's rules can rewrite it. In ipvs mode
// each Service's address is the host's own, and eBPF rewrites it before the kernel looks for a route.
func serviceRoute(h host, ipv6 bool) []node.Finding {
	if h.Mode != node.IPTables && h.Mode != node.NFTables {
		return nil
	}
	given := podpath.OfStack(h.Options.ServiceSubnets, ipv6)
	services := append(given, usualServices[ipv6])[0]
	packet := routing.Packet{To: services.Addr().Next()}
	decision, own := routing.Decide(h.facts.Network.Routing, packet), podpath.NodeAddress(h.Profile, h.facts, ipv6)
	// IPv6 also tries the rules with the source address that it would choose.
	if decision.Delivers() || ipv6 && routing.Decide(h.facts.Network.Routing, routing.Packet{From: own, To: packet.To}).Delivers() {
		return nil
	}

	const harm = "The host and the pods on its network, the network plugin among them, then cannot reach a ClusterIP."
	if len(given) == 0 {
		stack := map[bool]string{false: "IPv4", true: "IPv6"}[ipv6]
		return []node.Finding{finding.New(finding.ServiceRouteMissing, stack,
			"the host has no "+stack+" default route, so it is likely that no route covers the Service network. "+harm,
			"add a default route, or set kube_service_addresses and run again.")}
	}
	message := fmt.Sprintf("no route covers the Service network %s, because the host has no default route. %s", services, harm)
	var commands string
	if link, found := linkWith(own, h.facts.Network); found {
		commands = ipCommand(ipv6, "route", "replace", services.String(), "dev", link.Name)
	}
	if decision.Rule.Kind != "" {
		message = fmt.Sprintf("%s refuses packets for the Service network %s. %s", routeInWords(decision), services, harm)
		if commands != "" && decision.Route.Table != node.MainTable {
			commands += " && " + mainTableFirst(services, decision.Rule)
		}
	}
	fix := "give the host an address and a default route."
	if commands != "" {
		fix = "add a default route, or one for the Service network alone; no router has to be behind it. " +
			"Put it in the host's network configuration, and run: " + commands
	}
	return []node.Finding{finding.New(finding.ServiceRouteMissing, services.String(), message, fix).Blocking()}
}

func routeInWords(d routing.Decision) string {
	if d.Route.Kind == "" {
		return fmt.Sprintf("routing rule %d (%s)", d.Rule.Priority, d.Rule.Kind)
	}
	route, table := "the route "+d.Route.Destination.String(), strconv.Itoa(int(d.Route.Table))
	if d.Route.Destination.Bits() == 0 {
		route = "the default route"
	}
	if d.Route.Kind != node.Unicast {
		route += " (" + string(d.Route.Kind) + ")"
	}
	if d.Route.Table == node.MainTable {
		return route
	}
	return fmt.Sprintf("%s of table %s, which routing rule %d selects,", route, table, d.Rule.Priority)
}

func mainTableFirst(subnet netip.Prefix, before node.RoutingRule) string {
	return ipCommand(before.IPv6, "rule", "add", "to", subnet.String(), "lookup", "main", "priority", fmt.Sprint(max(before.Priority, 1)-1))
}

// podRoutes finds the rule that wins over the routes that the plugin will put in the main table.
func podRoutes(h host, ipv6 bool) []node.Finding {
	given := podpath.OfStack(h.Options.PodSubnets, ipv6)
	detours := lists.Where(h.facts.HostPath.Losses, func(l node.Loss) bool { return l.Detour != nil && l.IPv6 == ipv6 })
	if !podpath.Applies(h.Profile) || len(given) == 0 && len(detours) == 0 {
		return nil
	}
	pods := podpath.Subnet(h.Profile, ipv6)
	fix := "set kube_pods_subnet, and run again to get the rule to add."
	var message string
	if captures := capturesOf(pods, h); len(captures) > 0 {
		first := slices.MinFunc(captures, func(a, b routing.Decision) int { return cmp.Compare(a.Rule.Priority, b.Rule.Priority) })
		message = routeInWords(first) + " wins over the routes to pods in the main table. Packets for pods would be refused."
		if first.Route.Kind == node.Unicast {
			message = fmt.Sprintf("%s wins over the routes to pods in the main table. Packets for pods would leave by %s.", routeInWords(first), first.Route.Link)
		}
		if len(given) > 0 {
			fix = "look pods up in the main table first. Add the rule to the configuration of your network or VPN, and run: " + mainTableFirst(pods, first.Rule)
		}
	} else if len(detours) > 0 {
		detour := detours[0].Detour
		message = fmt.Sprintf("table %d sends packets %s out of %s, and not to the pod.", detour.Table, detours[0].Leg.Words(), detour.Link)
		if detour.Refusal != "" {
			message = fmt.Sprintf("the kernel refuses to route packets %s: %s.", detours[0].Leg.Words(), detour.Refusal)
		}
		fix = "check that net.ipv4.conf.default.forwarding is 1, and look for a rule that matches the pods' interfaces in: " + ipCommand(ipv6, "rule")
	} else {
		return nil
	}

	f := finding.New(finding.PodRouteCaptured, pods.String(), message, fix)
	if len(given) == 0 {
		f.Message += " That may not hold for real pods: kube_pods_subnet is not set."
		return []node.Finding{f}
	}
	return []node.Finding{f.Blocking()}
}

func capturesOf(pods netip.Prefix, h host) (captures []routing.Decision) {
	// mostSamples bounds the work on a host with a route to each of many networks.
	const mostSamples = 20
	tables, samples := h.facts.Network.Routing, []netip.Addr{pods.Addr().Next().Next()}
	for _, route := range tables.Routes {
		// A plugin that runs may have tables of its own, with a route to each other node's pods.
		part := route.Table != node.MainTable && route.Kind != node.Local && route.Destination.Bits() > pods.Bits() && pods.Overlaps(route.Destination)
		if part && !h.InUse && len(samples) < mostSamples {
			samples = append(samples, route.Destination.Addr())
		}
	}
	for _, pod := range samples {
		planned := node.TableRoute{Table: node.MainTable, Destination: netip.PrefixFrom(pod, pod.BitLen()), Kind: node.Unicast}
		for _, packet := range []routing.Packet{
			{From: samples[0].Next(), To: pod, Forwarded: true},
			{From: podpath.NodeAddress(h.Profile, h.facts, pod.Is6()), To: pod},
		} {
			d := routing.Decide(tables, packet, planned)
			ofPlugin := h.InUse && (d.Route.Destination.Bits() > pods.Bits() || podpath.OfPlugin(h.Profile, d.Route.Link))
			if d.Rule.Kind != "" && d.Route.Table != node.MainTable && d.Route.Kind != node.Local && !ofPlugin {
				captures = append(captures, d)
			}
		}
	}
	return captures
}
