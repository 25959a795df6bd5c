package catalog

import "slices"

var ipvsMode = Component{
	Name: KubeProxy, Variant: "ipvs mode", Evidence: Tested,
	Why: "Balances with IPVS on a dummy interface, and filters and masquerades with iptables and ipsets.",
	Modules: slices.Concat(conntrackModules, proxyMatches, []string{"ip_vs", SchedulerModule}, names(`dummy xt_set ip_set
		ip_set_hash_ip ip_set_hash_ipport ip_set_hash_ipportip ip_set_hash_ipportnet ip_set_bitmap_port`)),
	Optional: []Optional{
		{"xt_physdev", "Services with external addresses"},
		{"xt_ipvs", "load balancer Services with source ranges"},
	},
	IPv6Modules: names("ip6t_REJECT"), BothStacks: true, IPTables: usualTables, Tools: names("ipvsadm ipset"),
	Flows: healthCheck, Interfaces: []string{IPVSLink},
}
