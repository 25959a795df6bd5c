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
	var managed, owners []string
	manager := d.facts.Neighbours.NetworkManager
	for _, consumer := range d.consumers {
		for _, link := range consumer.UnmanagedLinks {
			if manager != nil && !slices.ContainsFunc(manager.Unmanaged, func(pattern string) bool { return matches(pattern, link) }) {
				managed, owners = append(managed, link), addOnce(owners, consumer.Name)
			}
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
			`printf '[keyfile]\nunmanaged-devices+=interface-name:`+strings.Join(managed, ";interface-name:")+
				`\n' >> /etc/NetworkManager/conf.d/kubernetes.conf && nmcli general reload conf`)
	}
}

// matches takes the star in one of our names as a letter, so only a pattern that is as wide matches it.
func matches(pattern, link string) bool {
	matched, _ := path.Match(pattern, link)
	return matched
}
