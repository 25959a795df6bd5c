package advice

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

const ipipProtocol = 4

// closed is the cluster traffic that a firewall does not let through.
type closed struct {
	// ports are written "30000-32767/tcp".
	ports      []string
	ipip       bool
	forwarding bool
}

func (h host) closedIn(firewall *node.Firewall) (c closed) {
	pods := h.Options.PodSubnets
	distrusted := slices.ContainsFunc(pods, func(subnet netip.Prefix) bool {
		return !slices.ContainsFunc(firewall.Trusted, func(p netip.Prefix) bool { return p.Bits() <= subnet.Bits() && p.Overlaps(subnet) })
	})
	// Without the pod subnets, a trusted source may well be theirs.
	c.forwarding = !firewall.Forwards && (distrusted || len(firewall.Trusted) == 0)
	if firewall.AllowsAll {
		return c
	}

	for _, flow := range h.Flows {
		c.ipip = c.ipip || flow.Protocol == node.IPInIP && !slices.Contains(firewall.Protocols, ipipProtocol)
		if !firewall.Ports[string(flow.Protocol)].Covers(flow.Ports) {
			c.ports = lists.Union(c.ports, flow.String())
		}
	}
	return c
}

func firewalls(h host) (findings []node.Finding) {
	neighbours := h.facts.Neighbours
	if neighbours.Firewalld != nil {
		findings = h.firewallFinding("firewalld", h.closedIn(neighbours.Firewalld), h.firewalldCommands)
	}
	if neighbours.UFW != nil {
		findings = append(findings, h.firewallFinding("ufw", h.closedIn(neighbours.UFW), ufwCommands)...)
	}
	return findings
}

func (h host) firewallFinding(name string, c closed, commands func(closed) []string) (findings []node.Finding) {
	blocked := slices.Clone(c.ports)
	if c.ipip {
		blocked = append(blocked, "IP protocol 4")
	}
	if c.forwarding {
		blocked = append(blocked, "forwarded pod traffic")
	}
	if len(blocked) > 0 {
		findings = append(findings, finding.New(node.FirewallBlocks, name,
			fmt.Sprintf("%s is on and blocks %s, which a node with %s needs. A control plane also needs %d/tcp and 2379-2380/tcp.",
				name, words.And(blocked), h.Options.Plugin, h.Options.APIServerPort),
			strings.Join(commands(c), " && ")))
	}
	return findings
}

func (h host) firewalldCommands(c closed) []string {
	const permanent = "firewall-cmd --permanent "
	var commands []string
	if len(c.ports) > 0 {
		commands = append(commands, permanent+"--add-port="+strings.Join(c.ports, " --add-port="))
	}
	if c.ipip {
		commands = append(commands, fmt.Sprintf("%s--add-protocol=%d", permanent, ipipProtocol))
	}
	if c.forwarding {
		pods := h.Options.PodSubnets
		for _, subnet := range pods {
			commands = append(commands, permanent+"--zone=trusted --add-source="+subnet.String())
		}
		if len(pods) == 0 {
			commands = append(commands, permanent+`--zone=trusted --add-source="${POD_SUBNET:?}"`)
		}
	}
	return append(commands, "firewall-cmd --reload")
}

func ufwCommands(c closed) []string {
	var commands []string
	for _, port := range c.ports {
		commands = append(commands, "ufw allow "+strings.Replace(port, "-", ":", 1))
	}
	if c.ipip {
		// ufw's command line has no word for this protocol.
		commands = append(commands, fmt.Sprintf(`sed -i '0,/^COMMIT/s//-A ufw-before-input -p %d -j ACCEPT\n&/' /etc/ufw/before.rules`, ipipProtocol), "ufw reload")
	}
	if c.forwarding {
		commands = append(commands, "ufw default allow routed")
	}
	return commands
}
