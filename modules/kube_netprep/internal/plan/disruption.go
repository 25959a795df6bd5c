package plan

import (
	"fmt"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// AccountsForAll reports whether the options ask for everything that earlier runs have put on the host.
func AccountsForAll(opts node.Options, facts *node.Facts) bool {
	idle := *facts
	idle.Kubernetes.Processes, idle.Kubernetes.Pods = nil, nil
	return len(Make(opts, &idle).retired) == 0
}

// retiredBy lists what we own now, and would not after a plan.
func retiredBy(before, after node.OwnedList) node.OwnedList {
	return lists.Where(before, func(o node.Owned) bool {
		later := after.Find(o.Kind, o.Name)
		return !o.Retired && (later == nil || later.Retired) && o.Kind != node.KindDirectory
	})
}

// disruptions refuses to retire what a node in use still depends on. The firewall's planner does the same for its openings.
func (p *Plan) disruptions() (findings []node.Finding) {
	if !p.InUse || !p.Retire || p.Options.Force || p.Options.Resets() {
		return nil
	}
	refuse := func(subject, message, fix string) []node.Finding {
		return []node.Finding{finding.New(finding.WouldDisrupt, subject, message, fix+" To go on anyway, set force: true.")}
	}
	switch why := p.Facts.Network.Unreadable; {
	case p.Facts.Image:
		return refuse("live", "this node is in use, and with live: false nothing shows what depends on it.", "leave live or remove_stale out.")
	case why != "":
		return refuse("remove_stale", "this node is in use, and what depends on it could not be read: "+why+".", "run again.")
	case p.Options.EarlierUnknown && len(p.retired) > 0:
		return refuse("remove_stale", "this node is in use, and these options leave out "+named(p.retired)+". The options that asked for that are not on record.",
			"give all the options that the host was prepared with.")
	}
	for _, alike := range lists.GroupBy(p.retired, p.userOf) {
		if user := p.userOf(alike[0]); user != "" {
			findings = append(findings, refuse(alike[0].Name, "these options would retire "+named(alike)+", which "+user+".", "correct the options, or leave remove_stale out.")...)
		}
	}
	return findings
}

func named(owned node.OwnedList) string {
	const shown = 5
	names := lists.Map(owned[:min(shown, len(owned))], func(o node.Owned) string { return o.Name })
	if len(owned) > shown {
		names = append(names, fmt.Sprintf("%d more", len(owned)-shown))
	}
	return words.And(names)
}

// userOf says what on the host needs something of ours, and is empty when nothing does.
func (p *Plan) userOf(owned node.Owned) string {
	if owned.Kind == node.KindFirewallRule {
		return ""
	}
	network := p.Facts.Network
	for _, pods := range catalog.PodNetworks(network) {
		if ipv6 := pods.Destination.Addr().Is6(); ipv6 && owned.Name == sysctlconf.ForwardIPv6 || !ipv6 && owned.Name == sysctlconf.ForwardIPv4 {
			return "the pods in " + node.NetworkText(pods.Destination) + " need"
		}
	}
	for _, link := range network.Links {
		isTunnel := slices.ContainsFunc(catalog.Tunnels, func(t catalog.Tunnel) bool { return t.Kind == link.Type && slices.Contains(t.Modules, owned.Name) })
		// The kernel makes an idle tunl0 by itself.
		isUsed := link.Tunnel.Port != 0 || slices.ContainsFunc(network.Routes, func(r node.Route) bool { return r.Link == link.Name })
		switch {
		case !catalog.MadeByCluster(link.Name) || !isUsed:
		case isTunnel, strings.HasPrefix(owned.Name, "net.bridge.") && link.Type == "bridge", owned.Name == "br_netfilter" && link.Type == "bridge":
			return "the interface " + link.Name + " needs"
		case p.Plugin.Makes(link.Name):
		case owned.Kind == node.KindFile && owned.Name != node.ModulesFile && owned.Name != node.SysctlFile:
			return "keeps a network manager off the interface " + link.Name
		default:
			for _, plugin := range owned.NeededBy {
				if catalog.Variants(plugin)[0].Makes(link.Name) {
					return plugin + " needs, and its interface " + link.Name + " is still here"
				}
			}
		}
	}
	return ""
}
