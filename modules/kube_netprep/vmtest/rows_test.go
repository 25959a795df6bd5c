//go:build vm

package vmtest

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

// rowCase is a row of the catalog, the options that select it, and the features that its program uses. The features are
// written down apart from the row's modules, so that the kernel can say whether those are enough.
type rowCase struct {
	args lab.Args
	uses string
	// quick rows run without FULL=1.
	quick bool
}

const (
	felixUses = "filter nat mangle raw flows veth hash:ip hash:net set comment conntrack addrtype mark multiport rpfilter tcp CT MASQUERADE "
	// felixMayUse are for named ports, flow logs and floating addresses.
	felixMayUse    = "hash:ip,port NFLOG DNAT "
	flannelUses    = "filter nat bridge veth bridge-filter comment mark MASQUERADE "
	policyUses     = "filter hash:ip hash:net set REJECT NFLOG limit addrtype comment conntrack mark multiport physdev tcp "
	kubeRouterUses = policyUses + "nat mangle bridge veth bridge-filter MASQUERADE "
	ciliumUses     = "filter nat mangle raw bpf veth hash:ip set comment mark CT TPROXY MASQUERADE DNAT conntrack tcp socket "
	proxyUses      = "filter nat mangle flows comment conntrack addrtype mark MASQUERADE REJECT "
)

func plugin(name string, more ...lab.Args) lab.Args {
	args := lab.Args{"kube_network_plugin": name, "kube_proxy_remove": true, "network_tunnels": []string{}}
	for _, options := range more {
		args = args.With(options)
	}
	return args
}

func on(dataplane string) lab.Args { return lab.Args{"network_dataplane": dataplane} }

func balancing(method string) lab.Args {
	return plugin("macvlan", lab.Args{"kube_vip_enabled": true, "kube_vip_lb_enable": true, "kube_vip_lb_fwdmethod": method})
}

// rowCases are by the title of the row.
var rowCases = map[string]rowCase{
	"kube-proxy, iptables mode": {args: lab.Args{"kube_proxy_mode": "iptables"}, uses: proxyUses + "statistic tcp DNAT recent"},
	"kube-proxy, ipvs mode": {
		args: lab.Args{"kube_proxy_mode": "ipvs"},
		uses: proxyUses + "ipvs-service dummy set hash:ip hash:ip,port hash:ip,port,ip hash:ip,port,net bitmap:port physdev ipvs",
	},
	"kube-proxy, nftables mode": {args: lab.Args{"kube_proxy_mode": "nftables"}, uses: "flows nft-ct nft-dnat nft-fib nft-masquerade nft-numgen nft-reject"},

	"calico, iptables": {args: plugin("calico"), uses: felixUses + felixMayUse, quick: true},
	"calico, nftables": {args: plugin("calico", on("nftables")), uses: "flows veth nft-ct nft-dnat nft-fib nft-masquerade"},
	"calico, eBPF":     {args: plugin("calico", on("ebpf")), uses: felixUses + "bpf"},
	"canal, nftables":  {args: plugin("canal", on("nftables")), uses: "flows veth bridge bridge-filter nft-ct nft-dnat nft-fib nft-masquerade"},
	"canal, iptables":  {args: plugin("canal"), uses: felixUses + felixMayUse + flannelUses},

	"flannel, iptables": {args: plugin("flannel"), uses: flannelUses},
	"flannel, nftables": {args: plugin("flannel", on("nftables")), uses: "bridge veth bridge-filter nft-masquerade"},

	"cilium":                        {args: plugin("cilium"), uses: ciliumUses},
	"cilium, beside another plugin": {args: plugin("macvlan", lab.Args{"cilium_deploy_additionally": true}), uses: ciliumUses},

	"kube-router": {args: plugin("kube-router"), uses: kubeRouterUses},
	"kube-router, service proxy": {
		args: plugin("kube-router", lab.Args{"kube_router_run_service_proxy": true}),
		uses: kubeRouterUses + "ipvs-service dummy hash:ip,port ipvs DNAT",
	},
	"k3s, policy controller": {args: plugin("flannel", lab.Args{"kube_installer": "k3s"}), uses: policyUses},

	"kindnet": {args: plugin("kindnet"), uses: "veth nft-inet-fib nft-inet-nat nft-queue nft-ct nft-dnat"},
	"kube-ovn": {
		args: plugin("kube-ovn"),
		uses: "filter nat mangle openvswitch veth hash:ip hash:net set mark conntrack state tcp comment addrtype DNAT MASQUERADE REJECT",
	},
	"macvlan":      {args: plugin("macvlan"), uses: "macvlan"},
	"bridge":       {args: plugin("bridge"), uses: "bridge veth bridge-filter"},
	"portmap":      {args: plugin("flannel", on("nftables")), uses: "nat MASQUERADE comment addrtype mark multiport DNAT tcp"},
	"bandwidth":    {args: plugin("calico"), uses: "tbf mirred ifb"},
	"nodelocaldns": {args: plugin("macvlan", lab.Args{"enable_nodelocaldns": true}), uses: "filter raw dummy CT comment tcp"},

	"cluster_clients": {uses: "nft-ct", args: plugin("macvlan", lab.Args{
		"manage_firewall": true, "cluster_nodes": "192.0.2.0/24,2001:db8::/64", "cluster_clients": "198.51.100.0/24",
		"kube_pods_subnet": "10.244.0.0/16,fd00:1::/48",
	})},

	"kube-vip, load balancing":                 {args: balancing("local"), uses: "ipvs-service"},
	"kube-vip, load balancing with masquerade": {args: balancing("masquerade"), uses: "ipvs-service nat ipvs comment MASQUERADE nft-masquerade nft-ct"},
}

// tunnelFeatures are by the value of network_tunnels.
var tunnelFeatures = map[string]string{"vxlan": "vxlan", "geneve": "geneve", "ipip": "ipip", "wireguard": "wireguard", "ipsec": "esp"}

// full is set by the build tag of that name.
var full bool

func TestEachRowIsEnoughAlone(t *testing.T) {
	t.Parallel()
	for _, row := range catalog.Rows() {
		c, found := rowCases[row.Title()]
		require.Equal(t, len(row.Modules) > 0, found, "each row with modules has a case: %s", row.Title())
		if found && (c.quick || full) {
			t.Run(row.Title(), func(t *testing.T) { proveAlone(t, row.Name, c) })
		}
	}
	for _, tunnel := range catalog.Tunnels {
		require.Contains(t, tunnelFeatures, tunnel.Kind)
		if full {
			c := rowCase{args: plugin("macvlan", lab.Args{"network_tunnels": []string{tunnel.Kind}}), uses: tunnelFeatures[tunnel.Kind]}
			t.Run(tunnel.Kind, func(t *testing.T) { proveAlone(t, "macvlan", c) })
		}
	}
}

// proveAlone prepares a host, and boots it with only the modules that the result says are needed by one component.
// It then bars all others.
func proveAlone(t *testing.T, neededBy string, c rowCase) {
	t.Parallel()
	h := lab.VM(t, withTools)
	prepared := h.MustApply(c.args.With(lab.Args{"ipv6_stack": true, "verify": "never"}))
	var modules []string
	for _, module := range prepared.Modules {
		if slices.Contains(module.NeededBy, neededBy) {
			modules = append(modules, module.Name)
		}
	}
	h.WriteFile(node.ModulesFile, h.Sh("printf '%s\\n' "+lab.Quote(modules...)+" | grep -xFf - "+node.ModulesFile)+"\n")
	h.Reboot()
	lockModules(h)

	assert.Empty(t, refusedFeatures(t, h, slices.Compact(slices.Sorted(strings.FieldsSeq(c.uses)))), "with %v", modules)
	assert.NotEmpty(t, refusedFeatures(t, h, []string{"hashlimit"}), "no row has this one, so the bar does not hold")
}
