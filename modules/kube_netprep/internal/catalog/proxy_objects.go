package catalog

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// The names below are those of kube-proxy 1.28 to 1.35. They are listed one by one because kubelet and kube-router also
// use the prefix KUBE-, and because KUBE-FIREWALL guards route_localnet, which outlives kube-proxy.
const (
	// IPVSLink holds the Service addresses in ipvs mode.
	IPVSLink   = "kube-ipvs0"
	proxyTable = "kube-proxy"
)

var (
	ofIPTables     = []node.Mode{node.IPTables}
	ofIPVS         = []node.Mode{node.IPVS}
	ofNFTables     = []node.Mode{node.NFTables}
	ofIPTablesIPVS = []node.Mode{node.IPTables, node.IPVS}
)

type tableChain struct{ table, chain string }

var proxyChains = map[tableChain][]node.Mode{
	{"nat", "KUBE-SERVICES"}:          ofIPTablesIPVS,
	{"nat", "KUBE-POSTROUTING"}:       ofIPTablesIPVS,
	{"nat", "KUBE-MARK-MASQ"}:         ofIPTablesIPVS,
	{"filter", "KUBE-FORWARD"}:        ofIPTablesIPVS,
	{"filter", "KUBE-PROXY-FIREWALL"}: ofIPTablesIPVS,

	{"nat", "KUBE-NODEPORTS"}:            ofIPTables,
	{"filter", "KUBE-NODEPORTS"}:         ofIPTables,
	{"filter", "KUBE-SERVICES"}:          ofIPTables,
	{"filter", "KUBE-EXTERNAL-SERVICES"}: ofIPTables,
	{"nat", "KUBE-PROXY-CANARY"}:         ofIPTables,
	{"filter", "KUBE-PROXY-CANARY"}:      ofIPTables,
	{"mangle", "KUBE-PROXY-CANARY"}:      ofIPTables,

	{"nat", "KUBE-NODE-PORT"}:                 ofIPVS,
	{"nat", "KUBE-LOAD-BALANCER"}:             ofIPVS,
	{"filter", "KUBE-NODE-PORT"}:              ofIPVS,
	{"filter", "KUBE-SOURCE-RANGES-FIREWALL"}: ofIPVS,
	{"filter", "KUBE-IPVS-FILTER"}:            ofIPVS,
	{"filter", "KUBE-IPVS-OUT-FILTER"}:        ofIPVS,
}

// serviceChainPrefixes precede the hash of a Service or an endpoint, in the nat table.
var serviceChainPrefixes = []string{"KUBE-SVC-", "KUBE-SEP-", "KUBE-EXT-", "KUBE-SVL-", "KUBE-FW-", "KUBE-XLB-"}

// proxySets follow "KUBE-" for IPv4 and "KUBE-6-" for IPv6.
var proxySets = []string{
	"CLUSTER-IP", "EXTERNAL-IP", "EXTERNAL-IP-LOCAL", "HEALTH-CHECK-NODE-PORT", "IPVS-IPS", "LOOP-BACK",
	"LOAD-BALANCER", "LOAD-BALANCER-FW", "LOAD-BALANCER-LOCAL", "LOAD-BALANCER-SOURCE-CIDR", "LOAD-BALANCER-SOURCE-IP",
	"NODE-PORT-TCP", "NODE-PORT-UDP", "NODE-PORT-SCTP-HASH",
	"NODE-PORT-LOCAL-TCP", "NODE-PORT-LOCAL-UDP", "NODE-PORT-LOCAL-SCTP-HASH",
}

// ProxyModesOf returns the modes of kube-proxy that create a table, chain, ipset or link, and nil for one that is not
// kube-proxy's to remove. The caller must not change the list.
func ProxyModesOf(o node.Object) []node.Mode {
	ipFamily := o.Family == "ip" || o.Family == "ip6"
	switch {
	case o.Kind == node.KindTable && ipFamily && o.Name == proxyTable:
		return ofNFTables
	case o.Kind == node.KindChain && ipFamily && isServiceChain(o):
		return ofIPTables
	case o.Kind == node.KindChain && ipFamily:
		return proxyChains[tableChain{o.Table, o.Name}]
	case o.Kind == node.KindIPSet && isProxySet(o.Name), o.Kind == node.KindLink && o.Name == IPVSLink:
		return ofIPVS
	}
	return nil
}

// SignOf returns the mode that this object alone proves to have run.
func SignOf(o node.Object) (node.Mode, bool) {
	modes := ProxyModesOf(o)
	proves := o.Kind == node.KindTable || o.Kind == node.KindLink ||
		o.Name == "KUBE-EXTERNAL-SERVICES" || strings.HasPrefix(o.Name, "KUBE-SVC-")
	if modes == nil || !proves {
		return "", false
	}
	return modes[0], true
}

func isServiceChain(o node.Object) bool {
	return o.Table == "nat" &&
		slices.ContainsFunc(serviceChainPrefixes, func(prefix string) bool { return strings.HasPrefix(o.Name, prefix) })
}

func isProxySet(name string) bool {
	// kube-proxy cuts the IPv6 names to the length that the kernel allows.
	const longestName = 31
	return slices.ContainsFunc(proxySets, func(set string) bool {
		six := "KUBE-6-" + set
		return name == "KUBE-"+set || name == six[:min(len(six), longestName)]
	})
}
