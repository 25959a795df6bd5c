package firewall

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// guardRuleset refuses a translated NodePort to everyone whom the openings would refuse an untranslated one.
// It is empty when they refuse nobody.
func guardRuleset(openings []node.Opening, nodePorts node.Ports) string {
	var allowed []netip.Prefix
	isOpened := false
	for _, o := range openings {
		opensNodePorts := o.Kind == node.ToHost && slices.Equal(node.Ports{o.Ports}, nodePorts)
		if isOpened = isOpened || opensNodePorts; opensNodePorts || o.Kind == node.SetMember || o.From == node.FromPods {
			allowed = append(allowed, o.Source)
		}
	}
	var accepts string
	limits := false
	for _, stack := range []string{"ip", "ip6"} {
		if sources := ofStack(node.Merge(allowed...), stack == "ip6"); len(sources) > 0 {
			limits = limits || sources[0].Bits() > 0
			accepts += fmt.Sprintf("\t\t%s saddr { %s } accept\n", stack, strings.Join(lists.Map(sources, node.NetworkText), ", "))
		}
	}
	if !isOpened || !limits {
		return ""
	}
	// The chain comes after the translation, so that a program of the site's own on such a port is left to the firewall.
	return fmt.Sprintf(`# Written by kube_netprep for cluster_clients. Its next run undoes any change that is made here.
table %[1]s
delete table %[1]s
table %[1]s {
	chain clients {
		iifname "lo" accept
%[2]s		drop
	}
	chain prerouting {
		type filter hook prerouting priority 0; policy accept;
		ct state new ct status dnat meta l4proto tcp ct original proto-dst %[3]s jump clients
		ct state new ct status dnat meta l4proto udp ct original proto-dst %[3]s jump clients
	}
}
`, node.GuardTable, accepts, nodePorts)
}
