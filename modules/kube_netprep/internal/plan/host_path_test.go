package plan_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/node"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
)

func withSubnets(more args) args {
	all := args{"kube_proxy_mode": "iptables", "kube_network_plugin": "calico", "kube_pods_subnet": "10.244.0.0/16", "kube_service_addresses": "10.96.0.0/12"}
	for name, value := range more {
		all[name] = value
	}
	return all
}

// ownTable has a rule look in table 1 before the main one.
func ownTable(destination, link string) pt.Trait {
	return func(f *node.Facts) {
		routing := &f.Network.Routing
		routing.Rules = []node.RoutingRule{{Priority: 99, Kind: node.Lookup, Table: 1}, {Priority: 32766, Kind: node.Lookup, Table: node.MainTable}}
		routing.Routes = append(routing.Routes, node.TableRoute{Table: 1, Destination: netip.MustParsePrefix(destination), Kind: node.Unicast, Link: link})
	}
}

func holder(protocol node.Protocol, address, program string) pt.Trait {
	return func(f *node.Facts) {
		owner := node.Process{PID: len(program), Name: program}
		f.Listeners = append(f.Listeners, node.Listener{Protocol: protocol, Address: netip.MustParseAddrPort(address), Owner: owner})
	}
}

func link(l node.Link) pt.Trait {
	return func(f *node.Facts) { f.Network.Links = append(f.Network.Links, l) }
}

// These are the hosts that no test node can be: those with a running plugin, IPVS, WireGuard or Geneve.
func TestFindingsAboutRoutesAndPorts(t *testing.T) {
	noRoutes := func(f *node.Facts) { f.Network.Routing.Routes = nil }
	running, kernelSocket := pt.Running(node.IPTables), holder(node.UDP, "0.0.0.0:51820", "")
	wireGuard, controlPlane := withSubnets(args{"network_tunnels": "wireguard"}), withSubnets(args{"node_roles": "control_plane"})
	checkFindings(t, []findingCase{
		{"ipvs mode needs no route to Services", withSubnets(args{"kube_proxy_mode": "ipvs"}), traits{noRoutes}, nil, nil},
		{"nor does an image", withSubnets(nil), traits{noRoutes, func(f *node.Facts) { f.Image = true }}, nil, nil},
		{"routes that could not be read", withSubnets(nil), traits{noRoutes, func(f *node.Facts) { f.Network.Unreadable = "interrupted" }},
			list{"warning not_checked"}, list{"interrupted"}},
		{"a running plugin's own table", withSubnets(nil), traits{running, ownTable("10.244.0.0/26", "wireguard.cali")}, nil, nil},
		{"a VPN on a node in use", withSubnets(nil), traits{running, ownTable("0.0.0.0/0", "tailscale0")},
			list{"warning pod_route_captured"}, list{"tailscale0", "priority 98"}},
		{"a pod has a port on a node in use", withSubnets(nil), traits{running, holder(node.TCP, "[::]:10256", "agent")}, nil, nil},
		{"a load balancer beside the API server", controlPlane,
			traits{holder(node.TCP, "192.0.2.99:6443", "haproxy"), holder(node.TCP, "192.0.2.10:6443", "kube-apiserver")}, nil, nil},
		{"another's WireGuard interface", wireGuard, traits{kernelSocket, link(node.Link{Name: "wg0", Type: "wireguard"})},
			list{"warning port_in_use"}, list{"51820/udp", "WireGuard"}},
		{"the plugin's WireGuard interface", wireGuard, traits{kernelSocket, link(node.Link{Name: "wireguard.cali", Type: "wireguard"})}, list{"warning plugin_leftovers"}, nil},
		{"Geneve on VXLAN's port", withSubnets(nil),
			traits{holder(node.UDP, "0.0.0.0:4789", ""), link(node.Link{Name: "a b", Type: "geneve", Tunnel: node.TunnelEnd{Port: 4789, ID: 7}})},
			list{"warning port_in_use"}, list{"ip link delete dev 'a b'"}},
		{"etcd's port on a host that runs only etcd", args{"node_roles": "etcd"}, traits{noRoutes, holder(node.TCP, "[::]:2379", "consul")},
			list{"warning port_in_use"}, list{"consul"}},
	})
}

// closedAt gives the host one chain, which drops what comes from the pods.
func closedAt(hook rules.Hook, program, table string) pt.Trait {
	return func(f *node.Facts) {
		name := rules.ChainName{Family: "ip", Table: table, Name: strings.ToUpper(string(hook)), Program: program, Hook: hook}
		drop := &rules.Rule{When: []rules.Condition{rules.Networks(rules.Source, netip.MustParsePrefix("10.244.0.0/16"))}, Action: rules.Drop, Label: &rules.Label{Handle: 4, Position: 1}}
		f.Rules.Bases = []rules.Base{{ChainName: name, Rules: &rules.Chain{Name: name.Name, Rules: []*rules.Rule{drop}}}}
	}
}

func TestAForwardChainDoesNotBlockAPluginThatSwitchesItsPods(t *testing.T) {
	for plugin, blocks := range map[string]bool{"calico": true, "cilium": false, "kube-ovn": false} {
		findings := decide(t, withSubnets(args{"kube_network_plugin": plugin}), closedAt(rules.Forward, "nft", "my wall")).Findings
		if assert.Len(t, findings, 1, plugin) {
			assert.Equal(t, blocks, findings[0].Blocks, plugin)
			assert.Contains(t, findings[0].Fix, "nft insert rule ip 'my wall' FORWARD position 4 ")
		}
	}
}

func TestAnInputChainDoesNotBlockAPluginThatAcceptsItsPods(t *testing.T) {
	for _, c := range []struct {
		plugin, program string
		blocks          bool
	}{{"flannel", "iptables", true}, {"kube-router", "iptables", false}, {"kube-ovn", "iptables", false}, {"calico", "iptables", false}, {"kube-router", "nft", true}} {
		findings := decide(t, withSubnets(args{"kube_network_plugin": c.plugin}), closedAt(rules.Input, c.program, "filter")).Findings
		if assert.Len(t, findings, 1, c) {
			assert.Equal(t, c.blocks, findings[0].Blocks, c)
		}
	}
}

func TestWhichReleasesOfKubeProxyCrashOnANewerSet(t *testing.T) {
	withSet := func(f *node.Facts) {
		f.Netfilter.NewerSets = []node.Object{{Family: "inet", Table: "filter", Name: "admins"}}
	}
	for version, want := range map[string]string{
		"1.32.13": "blocks", "1.32": "blocks", "v1.34.6": "blocks", "1.35.3": "blocks", "1.34": "warns",
		"1.33.11": "", "1.34.7": "", "1.35.4": "", "1.36": "", "1.37.0": "",
	} {
		got := ""
		for _, f := range decide(t, withSubnets(args{"kube_proxy_mode": "nftables", "kube_version": version}), withSet).Findings {
			if f.Code == finding.NFTIncompatible {
				got = map[bool]string{true: "blocks", false: "warns"}[f.Blocks]
			}
		}
		assert.Equal(t, want, got, version)
	}
}
