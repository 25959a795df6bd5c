package catalog

import "slices"

var iptablesMode = Component{
	Name: KubeProxy, Variant: "iptables mode", Evidence: Tested,
	Why:     "Picks an endpoint with iptables rules and rewrites the connection with NAT.",
	Modules: slices.Concat(conntrackModules, proxyMatches, names("xt_statistic xt_tcpudp xt_nat")),
	Optional: []Optional{
		{"xt_recent", "session affinity, and the first Service that asks for it will stop all Service updates"},
		{Module: "xt_nfacct"}, {Module: "nfnetlink_acct"},
	},
	IPv6Modules: names("ip6t_REJECT"), BothStacks: true, IPTables: usualTables, Flows: healthCheck,
}
