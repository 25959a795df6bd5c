package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

func (d *Decision) checkNeighbours() {
	d.checkFirewalls()
	d.checkLinkManagers()
	if flush := d.facts.Neighbours.RulesetFlush; flush != nil {
		d.report(node.RulesetFlushed, flush.File,
			fmt.Sprintf("nftables.service is enabled and %s:%d flushes the ruleset, so each restart or upgrade of it deletes the rules of kube-proxy and the plugin.", flush.File, flush.Line),
			"replace \"flush ruleset\" there with a flush of your own tables; or, without stopping it, run: systemctl disable nftables.service")
	}
	if filter := d.facts.Netfilter; filter.LegacyRules && filter.NFTRules {
		d.report(node.IPTablesBackendsMixed, "iptables",
			"both the legacy and the nft back end of iptables hold rules; a packet must pass both, and kube-proxy and the plugin may each pick another.",
			"move every program to one back end and reboot; to see whose rules are where, run: iptables-legacy-save; iptables-nft-save")
	}
}

func (d *Decision) checkLinkManagers() {
	var managed, owners, dropIns []string
	for _, consumer := range d.consumers {
		if links := d.managedLinks(consumer); len(links) > 0 {
			managed, owners = append(managed, links...), append(owners, consumer.Name)
			// A section of its own cannot be replaced by a later file, as unmanaged-devices can.
			dropIns = append(dropIns, fmt.Sprintf(
				`printf '[device-kubernetes-%[1]s]\nmatch-device=interface-name:%[2]s\nmanaged=0\n' > /etc/NetworkManager/conf.d/kubernetes-%[1]s.conf`,
				consumer.Name, strings.Join(consumer.UnmanagedLinks, ";interface-name:")))
		}
		if consumer.OwnsRoutes && d.facts.Neighbours.NetworkdRemovesForeign {
			d.report(node.NetworkManagerConflict, "systemd-networkd", "systemd-networkd removes "+consumer.Name+"'s routes and rules whenever it restarts.",
				`mkdir -p /etc/systemd/networkd.conf.d && printf '[Network]\nManageForeignRoutes=no\nManageForeignRoutingPolicyRules=no\n' `+
					`> /etc/systemd/networkd.conf.d/kubernetes.conf`)
		}
	}
	if len(managed) > 0 {
		d.report(node.NetworkManagerConflict, "NetworkManager",
			"NetworkManager would manage "+inWords(managed, "and")+", which "+whoNeeds(owners)+" left alone.",
			strings.Join(dropIns, " && ")+" && nmcli general reload conf")
	}
}

func (d *Decision) managedLinks(consumer Consumer) []string {
	manager := d.facts.Neighbours.NetworkManager
	return slices.DeleteFunc(slices.Clone(consumer.UnmanagedLinks), func(link string) bool {
		return manager == nil || slices.ContainsFunc(manager.Unmanaged, func(pattern string) bool { return matches(pattern, link) })
	})
}

// matches takes the star in one of our names as a letter, so only a pattern that is as wide matches it.
func matches(pattern, link string) bool {
	matched, _ := path.Match(pattern, link)
	return matched
}
