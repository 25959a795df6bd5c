package live

import (
	"fmt"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// misplacedTunnels finds the nodes whose tunnel is at an address where the others cannot reach it, and returns them.
// A cluster may well keep a network for its tunnels, so only a node whose pod traffic passes nowhere is looked at.
func (d *diagnosis) misplacedTunnels() map[string]bool {
	misplaced := map[string]bool{}
	for _, ipv6 := range []bool{false, true} {
		ends := map[string]Tunnel{}
		users, macs := map[netip.Addr]int{}, map[string][]string{}
		for _, r := range d.nodes {
			if tunnel, found := r.tunnel(ipv6); found && tunnel.Local.IsValid() {
				ends[r.Host], macs[tunnel.MAC] = tunnel, append(macs[tunnel.MAC], r.Host)
				users[tunnel.Local]++
			}
		}
		for _, r := range d.nodes {
			tunnel, found := ends[r.Host]
			if twins := macs[tunnel.MAC]; found && tunnel.MAC != "" && len(twins) > 1 {
				misplaced[r.Host] = true
				d.add(Cause{
					Code: finding.DuplicateIdentity, Host: r.Host, Key: tunnel.MAC, Check: routesCheck, Explains: fromPods,
					Message: fmt.Sprintf("The tunnel %s has the same MAC address %s on %s. systemd derives it from /etc/machine-id, which cloned machines share.", tunnel.Name, tunnel.MAC, aFew(twins)),
					Advice:  "Give each machine an ID of its own with systemd-machine-id-setup, and reboot it.",
				})
			} else if found && d.isCutOff(r.Host, ipv6) {
				if c, wrong := d.misplacement(r, tunnel, ends, users[tunnel.Local] > 1); wrong {
					misplaced[r.Host] = true
					d.add(c)
				}
			}
		}
	}
	return misplaced
}

// isCutOff reports whether something failed between the host and the others, and no pod traffic passed.
func (d *diagnosis) isCutOff(host string, ipv6 bool) bool {
	failed := slices.ContainsFunc(d.Links, func(l Link) bool { return l.Pods && (l.From == host || l.To == host) })
	for _, other := range d.nodes {
		if works, tried := d.works[way{pairOf(host, other.Host), ipv6}]; other.Host != host && tried {
			if works {
				return false
			}
			failed = true
		}
	}
	return failed
}

func (d *diagnosis) misplacement(r *Report, tunnel Tunnel, ends map[string]Tunnel, shared bool) (Cause, bool) {
	// company is how many of the other nodes' tunnels are in the network of an address.
	company := func(a HostAddress) (others int) {
		for host, end := range ends {
			if host != r.Host && end.Local != a.Prefix.Addr() && a.Prefix.Contains(end.Local) {
				others++
			}
		}
		return others
	}
	at := func(address netip.Addr) (HostAddress, bool) {
		return lists.Find(r.Networks, func(a HostAddress) bool { return a.Prefix.Addr() == address })
	}
	taken, exists := at(tunnel.Local)
	best, _ := at(ofStack(r.Addresses, tunnel.Local.Is6()))
	for _, address := range r.Networks {
		if company(address) > company(best) {
			best = address
		}
	}
	usualPlace := len(lists.Where(d.nodes, func(o *Report) bool { return slices.Contains(o.Addresses, ends[o.Host].Local) }))*2 >= len(ends)

	seen := fmt.Sprintf("The tunnel %s on %s uses %s of %s", tunnel.Name, r.Host, tunnel.Local, taken.Link)
	switch {
	case !exists:
		seen = fmt.Sprintf("The tunnel %s on %s uses %s, which the node no longer has.", tunnel.Name, r.Host, tunnel.Local)
	case shared:
		seen += ", and so does another node's."
	case best != taken && (company(best) > company(taken) || company(taken) == 0 && usualPlace):
		seen += fmt.Sprintf(", where the other nodes do not reach it. They reach the node at %s on %s.", best.Prefix.Addr(), best.Link)
	default:
		return Cause{}, false
	}
	nic := "NIC"
	if best.Link != "" && best != taken {
		nic = best.Link
	}
	advice := "Tell the plugin which interface to use, and restart it on that node."
	if key := catalog.InstallerNamed(r.Agent.Installer).InterfaceKey; r.Agent.EmbedsProxy && key != "" {
		advice = fmt.Sprintf("Put %q into the config.yaml of %s on that node, and restart it.", key+": "+nic, r.Agent.Installer)
	} else if r.Plugin.InterfaceSetting != "" {
		advice = fmt.Sprintf("Give %s the setting %s, and restart its pod on that node.", r.Plugin.Name, words.Command(r.Plugin.InterfaceSetting+nic))
	}
	return Cause{
		Code: finding.AddressMismatch, Host: r.Host, Key: "tunnel", Check: routesCheck, Message: seen, Advice: advice,
		covers: func(f failure) bool {
			return f.kind != APIServer && f.from != f.to && (f.from == r.Host || f.to == r.Host)
		},
	}, true
}
