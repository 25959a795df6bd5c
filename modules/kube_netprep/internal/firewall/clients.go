package firewall

import (
	"math"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// strangers are networks that are not in use anywhere, so no rule that is meant for somebody holds them.
var strangers = map[bool]netip.Prefix{false: netip.MustParsePrefix("198.18.0.0/24"), true: netip.MustParsePrefix("3fff::/20")}

// admitsStrangers asks the one question to which "passes" is the wrong answer.
func (e *evidence) admitsStrangers(flow node.Flow) bool {
	c := e.Cluster
	return slices.ContainsFunc(c.stacks(), func(ipv6 bool) bool {
		others := node.Networks{strangers[ipv6]}.Without(slices.Concat(c.Clients, c.Nodes)...)
		q := c.withNodes(others, ipv6).carrying("", flow)
		q.unlisted = true
		return len(others) > 0 && e.read(q).Outcome == rules.Passes
	})
}

// aboutClients warns where others than cluster_clients get in.
func (e *evidence) aboutClients() []node.Finding {
	c := e.Cluster
	forClients := lists.Where(c.AllFlows, func(f node.Flow) bool { return f.From == node.FromClients })
	if !c.limitsClients() || len(forClients) == 0 || e.RulesUnread != "" || slices.ContainsFunc(e.daemons, func(d daemon) bool { return d.stuck || d.Unreadable != "" }) {
		return nil
	}
	subject, name, firewall := "cluster_clients", "this host's firewall", namingEachAddress
	if len(e.daemons) > 0 {
		firewall = e.daemons[0].HostFirewall
		subject, name = firewall.Name, firewall.Name
	}
	warn := func(message, fix string) []node.Finding {
		return []node.Finding{finding.New(finding.ClientsNotEnforced, subject, "cluster_clients is not enforced: "+message+".", fix)}
	}
	open := lists.Where(forClients, func(flow node.Flow) bool { return !slices.Equal(flow.Ports, c.NodePorts) && e.admitsStrangers(flow) })
	filters := len(e.daemons) > 0 || !e.admitsStrangers(node.Flow{Protocol: node.TCP, Ports: node.Ports{{First: 1, Last: math.MaxUint16}}})
	switch commands := e.guardCommands(firewall); {
	case !filters:
		return warn("neither firewalld nor ufw is on, so everyone reaches the API server and the NodePorts",
			"turn one of them on and set manage_firewall: true. If the network around the host keeps others out, add clients_not_enforced to ignore_findings.")
	case e.Live && len(e.daemons) > 0 && !slices.ContainsFunc(e.daemons, func(d daemon) bool { return d.Running }):
		return warn(name+" is enabled but does not run, so everyone reaches the API server", "start "+name+".")
	case len(open) > 0:
		return warn("your own rules in "+name+" admit everyone to "+words.AFew(open), "remove or narrow those rules, or add some that keep others out.")
	case commands != nil && len(e.daemons) == 0:
		return warn("kube-proxy redirects NodePorts and ClusterIPs before "+name+" sees them", "run: "+words.Script(commands...))
	case commands != nil && !e.Manage:
		return warn("kube-proxy redirects NodePorts and ClusterIPs before "+name+" sees them", "set manage_firewall: true, or run: "+words.Script(commands...))
	}
	return nil
}
