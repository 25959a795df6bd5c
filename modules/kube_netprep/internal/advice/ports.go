package advice

import (
	"fmt"
	"slices"
	"strconv"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/podpath"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// ServedPorts are those on which a part of the cluster will listen on this host. The NodePorts need no listener,
// kubelet's port has a check of its own, and any program may serve the operator's additional flows.
func ServedPorts(p *profile.Profile, protocol node.Protocol) (ports []uint16) {
	for _, flow := range p.Flows {
		if flow.Protocol != protocol || flow.Ports.String() == p.Options.NodePorts.String() || slices.Equal(flow.NeededBy, []string{catalog.UserFlows}) {
			continue
		}
		for _, span := range flow.Ports {
			for port := span.First; port <= span.Last; port++ {
				if port != catalog.KubeletPort {
					ports = lists.Union(ports, uint16(port))
				}
			}
		}
	}
	return ports
}

// heldPorts names whoever holds a port that the cluster needs, unless that is its rightful owner.
func heldPorts(h host) (found []node.Finding) {
	key := func(l node.Listener) string { return fmt.Sprintf("%d/%s", l.Address.Port(), l.Protocol) }
	for _, holders := range lists.GroupBy(h.facts.Listeners, key) {
		protocol, port, subject := holders[0].Protocol, holders[0].Address.Port(), key(holders[0])
		flow, needed := lists.Find(h.Flows, func(f node.Flow) bool {
			return f.Protocol == protocol && f.Ports.Covers(node.Ports{{First: int(port), Last: int(port)}})
		})
		if !needed || !slices.Contains(ServedPorts(h.Profile, protocol), port) {
			continue
		}
		needs := fmt.Sprintf("port %s, which %s", subject, words.WhoNeeds(flow.NeededBy))
		tunnels := lists.Where(h.facts.Network.Links, func(l node.Link) bool { return protocol == node.UDP && l.Tunnel.Port == port })
		holder := holders[0]

		switch {
		case holder.Owner.PID == 0 && len(tunnels) > 0:
			if link, clashes := lists.Find(tunnels, func(l node.Link) bool { return clashesWithPlugin(h, l, port) }); clashes {
				found = append(found, finding.New(finding.PortInUse, subject,
					fmt.Sprintf("the %s interface %s holds %s. The plugin's own tunnel interface cannot come up beside it.", link.Type, link.Name, needs),
					"give the plugin another port, and set network_tunnel_port to it. Or, if nothing uses that interface any more, run: "+
						words.Command("ip", "link", "delete", "dev", link.Name)).Blocking())
			}
		case h.InUse || slices.ContainsFunc(holders, func(l node.Listener) bool { return slices.Contains(catalog.Servers, l.Owner.Name) }):
			// On a node in use the holder is most likely a pod of the cluster, under a name that we cannot know.
		case holder.Owner.PID == 0:
			if !slices.ContainsFunc(h.facts.Network.Links, func(l node.Link) bool { return l.Type == catalog.WireGuard && podpath.OfPlugin(h.Profile, l.Name) }) {
				found = append(found, finding.New(finding.PortInUse, subject, "a WireGuard interface, or a program that cannot be seen from here, holds "+needs+".",
					"stop it or move it to another port. Find it as root with: "+words.Command("ss", "-lnp", "--"+string(protocol), "sport", "=", ":"+strconv.Itoa(int(port)))))
			}
		default:
			f := finding.New(finding.PortInUse, subject, fmt.Sprintf("%s (pid %d) holds %s.", holder.Owner.Name, holder.Owner.PID, needs),
				"stop "+holder.Owner.Name+" or move it to another port.")
			if slices.ContainsFunc(holders, func(l node.Listener) bool {
				return l.Address.Addr().IsUnspecified() || slices.Contains(h.Options.NodeAddresses, l.Address.Addr())
			}) {
				f = f.Blocking()
			} else {
				f.Message += fmt.Sprintf(" It listens only on %s, so a server that is bound to the node's address alone can start beside it.", holder.Address.Addr())
			}
			found = append(found, f)
		}
	}
	return found
}

// clashesWithPlugin is false where the two can share the port, as VXLAN interfaces do that each take one id.
func clashesWithPlugin(h host, link node.Link, port uint16) bool {
	ours, isTunnel := lists.Find(h.Tunnels, func(t node.Tunnel) bool { return t.Port == port })
	switch {
	case podpath.OfPlugin(h.Profile, link.Name):
		return false
	case !isTunnel || ours.Kind != link.Type:
		return true
	case h.Plugin.Pods.Interface == "":
		// Nothing is known of the plugin, so this may be its own interface.
		return false
	}
	return link.Tunnel.External || h.Plugin.VXLANID == 0 || link.Tunnel.ID == h.Plugin.VXLANID
}
