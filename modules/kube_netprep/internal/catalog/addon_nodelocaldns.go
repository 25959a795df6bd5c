package catalog

import "net/netip"

// NodeLocalDNSAddresses are where it listens under kubespray, and in Kubernetes' own manifest.
var NodeLocalDNSAddresses = []netip.Prefix{netip.MustParsePrefix("169.254.25.10/32"), netip.MustParsePrefix("169.254.20.10/32")}

var nodeLocalDNS = Component{
	Name: "nodelocaldns", Evidence: Measured,
	When: func(c Cluster) bool { return c.NodeLocalDNS }, WhenText: "`enable_nodelocaldns`",
	Why:     "Listens on a dummy interface and exempts DNS from connection tracking with iptables, whatever kube-proxy's mode.",
	Modules: names("dummy xt_CT xt_comment xt_tcpudp"), IPTables: names("filter raw"), Interfaces: names("nodelocaldns"),
}
