package kmod

import (
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func knownNames() []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(netfilterSymbols)), maps.Keys(networkSymbols))
}

func TestSymbolsThatChangedTheirMeaning(t *testing.T) {
	for config, want := range map[string]modules{
		"CONFIG_NETFILTER=y\nCONFIG_NFT_NAT=m\nCONFIG_NFT_CHAIN_NAT_IPV4=m\nCONFIG_IP_NF_TARGET_MASQUERADE=m\nCONFIG_IP_NF_IPTABLES=y": {
			"nft_chain_nat": notBuilt, "nft_chain_nat_ipv4": loadable, "ipt_MASQUERADE": loadable, "xt_MASQUERADE": notBuilt, "ip_tables": builtin,
		},
		"CONFIG_NETFILTER=y\nCONFIG_NFT_NAT=m\nCONFIG_IP_NF_TARGET_MASQUERADE=m\nCONFIG_NETFILTER_XT_TARGET_MASQUERADE=m": {
			"nft_chain_nat": loadable, "nft_chain_nat_ipv4": notBuilt, "ipt_MASQUERADE": notBuilt, "xt_MASQUERADE": loadable,
		},
		"CONFIG_NETFILTER=y\nCONFIG_IP_NF_IPTABLES=m\n# CONFIG_NETFILTER_XTABLES_LEGACY is not set":                      {"ip_tables": notBuilt},
		"CONFIG_NETFILTER=y\nCONFIG_IP_NF_IPTABLES=y\nCONFIG_NETFILTER_XTABLES_LEGACY=y\nCONFIG_IP_NF_IPTABLES_LEGACY=m": {"ip_tables": loadable},
		"CONFIG_NETFILTER=y\nCONFIG_VETH=m": {"veth": loadable, "openvswitch": unknown},
		"":                                  {"nf_tables": unknown},
	} {
		assert.Equal(t, want, FromConfig(release, config, slices.Collect(maps.Keys(want))).Modules, config)
	}
}

func TestTheSymbolsAgreeWithDebiansModuleTree(t *testing.T) {
	if !lab.InNode(t, lab.With("kernel")) {
		return
	}
	fromTree := Observe(knownNames(), false).Current
	config, err := os.ReadFile("/boot/config-" + fromTree.Release)
	require.NoError(t, err)
	for name, module := range FromConfig(fromTree.Release, string(config), knownNames()).Modules {
		assert.Equal(t, fromTree.Modules[name].State, module.State, name)
	}
	assert.Equal(t, loadable, fromTree.Modules["xt_set"])
}

func BenchmarkObserve(b *testing.B) {
	names := knownNames()
	for b.Loop() {
		Observe(names, true)
	}
}
