package catalog

var nodeLocalDNS = Component{
	Name: "nodelocaldns", Evidence: Measured,
	When: func(c Cluster) bool { return c.NodeLocalDNS }, WhenText: "`enable_nodelocaldns`",
	Why:     "Listens on a dummy interface and exempts DNS from connection tracking with iptables, whatever kube-proxy's mode.",
	Modules: names("dummy xt_CT xt_comment xt_tcpudp"), IPTables: names("filter raw"), Interfaces: names("nodelocaldns"),
}
