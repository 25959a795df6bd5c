package ruleset

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Path is the way of some packets through the host.
type Path struct {
	IPv6  bool
	Hooks []rules.Hook
}

// Refusing lists those of the base chains of nf_tables, and those of the legacy back end, that are on a path and can take a packet.
func Refusing(path Path, bases ...rules.ChainName) (chains []rules.ChainName) {
	for _, base := range Snapshot(node.Netfilter{BaseChains: bases}).Bases {
		if slices.Contains(path.Hooks, base.Hook) && (base.Family == "inet" || (base.Family == "ip6") == path.IPv6) && base.CanRefuse() {
			chains = append(chains, base.ChainName)
		}
	}
	return chains
}
