package advice

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

func rulesetHazards(h host) (findings []node.Finding) {
	if flush := h.facts.Neighbours.RulesetFlush; flush != nil {
		findings = append(findings, finding.New(node.RulesetFlushed, flush.File,
			fmt.Sprintf("nftables.service is enabled and %s:%d flushes the ruleset, so each restart or upgrade of it deletes the rules of kube-proxy and the plugin.", flush.File, flush.Line),
			"replace \"flush ruleset\" there with a flush of your own tables; or, without stopping it, run: systemctl disable nftables.service"))
	}
	if filter := h.facts.Netfilter; filter.LegacyRules && filter.NFTRules {
		findings = append(findings, finding.New(node.IPTablesBackendsMixed, "iptables",
			"both the legacy and the nft back end of iptables hold rules; a packet must pass both, and kube-proxy and the plugin may each pick another.",
			"move every program to one back end and reboot; to see whose rules are where, run: iptables-legacy-save; iptables-nft-save"))
	}
	return findings
}

func linkManagers(h host) (findings []node.Finding) {
	var managed, owners, dropIns []string
	for _, row := range h.Components {
		if links := h.managedLinks(row); len(links) > 0 {
			managed, owners = append(managed, links...), append(owners, row.Name)
			// A section of its own cannot be replaced by a later file, as unmanaged-devices can.
			dropIns = append(dropIns, fmt.Sprintf(
				`printf '[device-kubernetes-%[1]s]\nmatch-device=interface-name:%[2]s\nmanaged=0\n' > /etc/NetworkManager/conf.d/kubernetes-%[1]s.conf`,
				row.Name, strings.Join(row.Interfaces, ";interface-name:")))
		}
		if row.OwnsRoutes && h.facts.Neighbours.NetworkdRemovesForeign {
			findings = append(findings, finding.New(node.NetworkManagerConflict, "systemd-networkd", "systemd-networkd removes "+row.Name+"'s routes and rules whenever it restarts.",
				`mkdir -p /etc/systemd/networkd.conf.d && printf '[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n' `+
					`> /etc/systemd/networkd.conf.d/kubernetes.conf`))
		}
	}
	if len(managed) > 0 {
		findings = append(findings, finding.New(node.NetworkManagerConflict, "NetworkManager",
			"NetworkManager would manage "+words.And(managed)+", which "+words.WhoNeeds(owners)+" left alone.",
			strings.Join(dropIns, " && ")+" && nmcli general reload conf"))
	}
	return findings
}

func (h host) managedLinks(row catalog.Component) []string {
	manager := h.facts.Neighbours.NetworkManager
	return slices.DeleteFunc(slices.Clone(row.Interfaces), func(link string) bool {
		return manager == nil || slices.ContainsFunc(manager.Unmanaged, func(pattern string) bool { return matches(pattern, link) })
	})
}

// matches takes the star in one of our names as a letter, so only a pattern that is as wide matches it.
func matches(pattern, link string) bool {
	matched, _ := path.Match(pattern, link)
	return matched
}
