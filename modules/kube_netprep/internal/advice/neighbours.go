package advice

import (
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
)

func mixedBackends(h host) (findings []node.Finding) {
	if filter := h.facts.Netfilter; filter.LegacyRules && filter.NFTRules {
		findings = append(findings, finding.New(finding.IPTablesBackendsMixed, "iptables",
			"both the legacy and the nft back end of iptables hold rules; a packet must pass both, and kube-proxy and the plugin may each pick another.",
			"move every program to one back end and reboot; to see whose rules are where, run: iptables-legacy-save; iptables-nft-save"))
	}
	return findings
}
