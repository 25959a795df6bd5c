package firewall_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
)

// One node has firewalld and the other ufw, so that traffic crosses each in both directions.
func TestClusterServesThroughManagedFirewalls(t *testing.T) {
	for _, mode := range clusterModes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			hub := lab.NewSwitch(t)
			layers := lab.With("containernetworking-plugins", "firewalld", "tools", "ufw")
			a, b, outsider := hub.Node("a", layers), hub.Node("b", layers), hub.Outsider()
			products := map[*lab.Host]product{a: firewalld, b: ufw}
			args := lab.Args{
				"kube_network_plugin": "flannel", "kube_proxy_mode": mode, "kube_pods_subnet": cluster.PodSubnet,
				"kube_service_addresses": cluster.ServiceSubnet, "cluster_nodes": []string{a.IPv4(), b.IPv4()}, "manage_firewall": true,
			}
			apply := func(args lab.Args) (result lab.Result) {
				for h := range products {
					result = h.MustApply(args)
					requireReady(t, result)
					require.True(t, result.Ready)
				}
				return result
			}
			for h, p := range products {
				p.switchOn(h)
			}
			config := apply(args).KubeProxyConfig
			overlay := cluster.StartOverlay(t, a, b)
			overlay.StartProxy(a, config)
			overlay.StartProxy(b, config)

			const bytes = 100_000
			expect := func(outsiderGetsIn bool) {
				t.Helper()
				for from, to := range map[*lab.Host]*lab.Host{a: b, b: a} {
					assert.NoError(t, cluster.CallFromPod(from, overlay.Service(to), bytes, cluster.Patiently))
					assert.NoError(t, cluster.Call(from, overlay.Service(to), bytes, cluster.Patiently))
					assert.NoError(t, cluster.Call(from, overlay.NodePort(to, to), bytes, cluster.Patiently))
					for _, nodePort := range []string{overlay.NodePort(from, to), overlay.NodePort(from, from)} {
						if outsiderGetsIn {
							assert.NoError(t, cluster.Call(outsider, nodePort, bytes, cluster.Patiently))
						} else {
							assert.Error(t, cluster.Call(outsider, nodePort, bytes, cluster.Briefly), nodePort)
						}
					}
				}
			}
			reload := func() {
				for h, p := range products {
					h.Sh(p.reload)
				}
			}
			expect(true)
			reload()
			expect(true)

			apply(args.With(lab.Args{"cluster_clients": "203.0.113.0/24"}))
			reload()
			expect(false)
			overlay.AssertServesDuring(func() { apply(args.With(lab.Args{"cluster_clients": []string{"203.0.113.0/24", lab.OutsiderIPv4}})) })
			expect(true)
		})
	}
}

// clusterModes gains iptables with the tag full.
var clusterModes = []string{"nftables"}
