package plan_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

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

func TestALossBetweenPodsDoesNotBlockAPluginThatSwitchesThem(t *testing.T) {
	chain := node.FilterChain{Family: "inet", Table: "my wall", Name: "through", Program: "nft", Hook: node.Forward}
	lost := func(f *node.Facts) {
		f.HostPath = node.HostPath{Tested: true, Losses: []node.Loss{
			{Leg: node.PodToPod, From: netip.MustParseAddr("10.244.0.2"), Rule: &node.FilterRule{Chain: chain, Base: chain, Verdict: "drop"}},
		}}
	}
	for plugin, blocks := range map[string]bool{"calico": true, "cilium": false, "kube-ovn": false} {
		findings := decide(t, withSubnets(args{"kube_network_plugin": plugin}), lost).Findings
		if assert.Len(t, findings, 1, plugin) {
			assert.Equal(t, blocks, findings[0].Blocks, plugin)
			assert.Contains(t, findings[0].Fix, "nft insert rule inet 'my wall' through")
		}
	}
}

func TestALossOnTheWayToTheNodeDoesNotBlockAPluginThatAcceptsItsPods(t *testing.T) {
	for _, c := range []struct {
		plugin, program string
		blocks          bool
	}{{"flannel", "iptables", true}, {"kube-router", "iptables", false}, {"kube-ovn", "iptables", false}, {"kube-router", "nft", true}} {
		chain := node.FilterChain{Family: "ip", Table: "filter", Name: "INPUT", Program: c.program, Hook: node.Input}
		findings := decide(t, withSubnets(args{"kube_network_plugin": c.plugin}), func(f *node.Facts) {
			f.HostPath = node.HostPath{Tested: true, Losses: []node.Loss{{
				Leg: node.PodToNode, From: netip.MustParseAddr("10.244.0.2"), To: netip.MustParseAddrPort("192.0.2.10:10250"),
				Rule: &node.FilterRule{Chain: chain, Base: chain, Verdict: "drop"},
			}}}
		}).Findings
		if assert.Len(t, findings, 1, c) {
			assert.Equal(t, c.blocks, findings[0].Blocks, c)
		}
	}
}
