package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/node"
)

func TestWhoseObjectItIs(t *testing.T) {
	chain := func(table, name string) node.Object {
		return node.Object{Kind: node.KindChain, Family: "ip", Table: table, Name: name}
	}
	table := func(family, name string) node.Object {
		return node.Object{Kind: node.KindTable, Family: family, Name: name}
	}
	set := func(name string) node.Object { return node.Object{Kind: node.KindIPSet, Name: name} }
	for _, c := range []struct {
		object node.Object
		modes  []node.Mode
		sign   node.Mode
	}{
		{table("ip", "kube-proxy"), ofNFTables, node.NFTables},
		{table("ip6", "kube-proxy"), ofNFTables, node.NFTables},
		{chain("nat", "KUBE-SVC-NPX46M4PTMTKRN6Y"), ofIPTables, node.IPTables},
		{chain("filter", "KUBE-EXTERNAL-SERVICES"), ofIPTables, node.IPTables},
		{node.Object{Kind: node.KindLink, Name: "kube-ipvs0"}, ofIPVS, node.IPVS},
		{node.Object{Kind: node.KindChain, Family: "ip6", Table: "nat", Name: "KUBE-SEP-X", Legacy: true}, ofIPTables, ""},
		{chain("nat", "KUBE-SERVICES"), ofIPTablesIPVS, ""},
		{chain("filter", "KUBE-SERVICES"), ofIPTables, ""},
		{chain("filter", "KUBE-PROXY-FIREWALL"), ofIPTablesIPVS, ""},
		{chain("mangle", "KUBE-PROXY-CANARY"), ofIPTables, ""},
		{chain("nat", "KUBE-NODE-PORT"), ofIPVS, ""},
		{set("KUBE-CLUSTER-IP"), ofIPVS, ""},
		{set("KUBE-LOAD-BALANCER-SOURCE-CIDR"), ofIPVS, ""},
		{set("KUBE-6-LOAD-BALANCER-SOURCE-CID"), ofIPVS, ""},
		{set("KUBE-6-NODE-PORT-LOCAL-SCTP-HAS"), ofIPVS, ""},

		{object: table("inet", "kube-proxy")},
		{object: table("ip", "nat")},
		{object: chain("filter", "KUBE-FIREWALL")},
		{object: chain("mangle", "KUBE-IPTABLES-HINT")},
		{object: chain("nat", "KUBE-KUBELET-CANARY")},
		{object: chain("filter", "KUBE-ROUTER-FORWARD")},
		{object: chain("filter", "KUBE-POD-FW-ABCDEFGHIJKLMNOP")},
		{object: chain("filter", "KUBE-NWPLCY-DEFAULT")},
		{object: chain("filter", "KUBE-SVC-NPX46M4PTMTKRN6Y")},
		{object: chain("raw", "KUBE-SERVICES")},
		{object: node.Object{Kind: node.KindChain, Family: "bridge", Table: "nat", Name: "KUBE-SERVICES"}},
		{object: set("KUBE-SRC-ABCDEFGHIJKLMNOP")},
		{object: set("KUBE-CLUSTER-IP-COPY")},
		{object: node.Object{Kind: node.KindLink, Name: "kube-dummy-if"}},
		{object: node.Object{Kind: node.KindService, Service: node.Service{Mark: 1}}},
	} {
		assert.Equal(t, c.modes, ProxyModesOf(c.object), "%v", c.object)
		sign, proves := SignOf(c.object)
		assert.Equal(t, c.sign, sign, "%v", c.object)
		assert.Equal(t, c.sign != "", proves, "%v", c.object)
	}
}
