package plan_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
)

func addresses(texts ...string) []netip.Addr { return lists.Map(texts, netip.MustParseAddr) }

// nic adds an interface after the others, or gives eth0 its addresses.
func nic(name string, prefixes ...string) pt.Trait {
	return func(f *node.Facts) {
		f.Network.Links = slices.DeleteFunc(f.Network.Links, func(l node.Link) bool { return l.Name == name })
		f.Network.Links = append(f.Network.Links, node.Link{Name: name, Type: "device", Addresses: lists.Map(prefixes, netip.MustParsePrefix)})
	}
}

func defaultRouteOn(name, source string) pt.Trait {
	return func(f *node.Facts) {
		f.Network.Routing.Routes[0].Link, f.Network.DefaultSources = name, addresses(source)
	}
}

// twoNICs has the cluster's network on eth1, which is the last interface, and the default route where it says.
func twoNICs(uplink string, more ...pt.Trait) traits {
	source := map[string]string{"eth0": "10.0.2.15", "eth1": "192.0.2.10"}[uplink]
	return append(traits{nic("eth0", "10.0.2.15/24"), nic("eth1", "192.0.2.10/24"), defaultRouteOn(uplink, source)}, more...)
}

func onEth1(plugin string, more args) args {
	given := args{"kube_network_plugin": plugin, "node_address": "192.0.2.10"}
	maps.Copy(given, more)
	return given
}

func TestWhichAddressEachProgramTakes(t *testing.T) {
	one, two := list{"warning address_mismatch"}, list{"warning address_mismatch", "warning address_mismatch"}
	pinned := args{"node_address_pinned": true}
	named := func(f *node.Facts) { f.Kubelet.NameAddresses = addresses("203.0.113.5", "192.0.2.10") }
	nodeIP := func(address string) pt.Trait {
		return func(f *node.Facts) {
			f.Kubelet.Addresses, f.Kubelet.AddressesIn = addresses(address), "/etc/default/kubelet"
		}
	}
	checkFindings(t, []findingCase{
		{"the default route is on the cluster's network", onEth1("flannel", nil), twoNICs("eth1"), nil, nil},
		{"it is on the other", onEth1("flannel", nil), twoNICs("eth0"), two, list{"kubeadm_config", "--iface=eth1", "tunnel_interface: eth1"}},
		{"and nobody gave an address", args{"kube_network_plugin": "flannel"}, twoNICs("eth0"), nil, nil},
		{"kubelet is pinned and flannel is not", onEth1("flannel", pinned), twoNICs("eth0"), one, list{"flannel takes 10.0.2.15 on eth0"}},
		{"both are", onEth1("canal", args{"node_address_pinned": true, "tunnel_interface": "eth1"}), twoNICs("eth0"), nil, nil},
		{"Cilium follows the node", onEth1("cilium", pinned), twoNICs("eth0"), nil, nil},
		{"Calico takes the last interface", onEth1("calico", pinned), twoNICs("eth0"), nil, nil},
		{"which may be a VPN's", onEth1("calico", nil), twoNICs("eth1", nic("wg0", "10.8.0.2/24")), one, list{"10.8.0.2 on wg0", "tunnel_interface: node_address"}},
		{"unless it is told", onEth1("calico", args{"tunnel_interface": "node_address"}), twoNICs("eth1", nic("wg0", "10.8.0.2/24")), nil, nil},
		{"but not Docker's", onEth1("calico", nil), twoNICs("eth1", nic("docker0", "172.17.0.1/16"), nic("eth2")), nil, nil},
		{"a running Calico may have been told", onEth1("calico", nil), twoNICs("eth1", nic("wg0", "10.8.0.2/24"), nic("tunl0"), pt.Running("")), nil, nil},
		{"the host's name leads kubelet", onEth1("cilium", nil), twoNICs("eth0", named), nil, nil},
		{"but not the API server", onEth1("cilium", args{"node_roles": "control_plane"}), twoNICs("eth0", named), one, list{"API server and etcd on eth0"}},
		{"nor RKE2", onEth1("cilium", args{"kube_installer": "rke2"}), twoNICs("eth0", named), one, list{"installer_config"}},
		{"a flag on the host", onEth1("cilium", nil), twoNICs("eth0", nodeIP("192.0.2.10")), nil, nil},
		{"beats the option", onEth1("cilium", pinned), twoNICs("eth1", nodeIP("10.0.2.15")), one, list{"/etc/default/kubelet"}},
		{"a second address of one NIC", onEth1("cilium", nil), twoNICs("eth1", nic("eth1", "192.0.2.9/24", "192.0.2.10/24")), one, list{"192.0.2.9 on eth1"}},
		{"which a running plugin was given", onEth1("flannel", args{"node_address_pinned": true, "tunnel_interface": "eth1"}),
			twoNICs("eth1", nic("eth1", "192.0.2.9/24", "192.0.2.10/24"), pt.Running(""), link(node.Link{Name: "flannel.1", Tunnel: node.TunnelEnd{Local: addresses("192.0.2.10")[0]}})), nil, nil},
		{"k3s follows flannel-iface", args{"kube_installer": "k3s", "tunnel_interface": "eth1"}, twoNICs("eth0"), nil, nil},
		{"an interface that is not there", onEth1("flannel", args{"tunnel_interface": "ens4"}), twoNICs("eth1"), one, list{"ens4", "such as eth1"}},
		{"a host of etcd alone", onEth1("flannel", args{"node_roles": "etcd"}), twoNICs("eth0"), nil, nil},
	})
}

func TestATunnelOnANICOfItsOwnMustBeAdmitted(t *testing.T) {
	mismatch := func(nodes string, manage bool) (node.Finding, bool) {
		given := onEth1("flannel", args{"tunnel_interface": "eth0", "cluster_nodes": nodes, "manage_firewall": manage, "kube_pods_subnet": "10.244.0.0/16"})
		firewall := func(f *node.Facts) {
			f.Neighbours.Firewalls = []node.HostFirewall{{Name: node.UFW, Running: true, Enabled: true}}
		}
		p := decide(t, given, twoNICs("eth1", firewall)...)
		assert.Equal(t, addresses("10.0.2.15"), p.TunnelAddresses)
		return lists.Find(p.Findings, func(f node.Finding) bool { return f.Code == finding.AddressMismatch })
	}
	_, found := mismatch("192.0.2.0/24,10.0.2.0/24", true)
	assert.False(t, found)
	for _, manage := range []bool{true, false} {
		f, found := mismatch("192.0.2.0/24", manage)
		assert.True(t, found)
		assert.Equal(t, manage, f.Blocks)
	}
}

// Whatever the host, the settings that a finding asks for end it, and the tunnel then has the node's address.
func TestPinningEndsEveryMismatch(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		count := 1 + random.IntN(4)
		var host traits
		for _, i := range random.Perm(count) {
			host = append(host, nic(fmt.Sprint("eth", i), fmt.Sprintf("10.0.%d.5/24", i)))
		}
		own, uplink := random.IntN(count), random.IntN(count)
		host = append(host, defaultRouteOn(fmt.Sprint("eth", uplink), fmt.Sprintf("10.0.%d.5", uplink)))
		given := args{
			"node_address": fmt.Sprintf("10.0.%d.5", own), "node_roles": list{"control_plane", "worker"}[random.IntN(2)],
			"kube_installer": list{"kubeadm", "k3s", "rke2"}[random.IntN(3)], "kube_network_plugin": list{"flannel", "canal", "calico", "cilium"}[random.IntN(4)],
		}
		p := decide(t, given, host...)
		agree := own == uplink && slices.Equal(p.TunnelAddresses, p.Options.NodeAddresses)
		require.Equal(t, agree, len(p.Findings) == 0, "seed %d: %v", seed, p.Findings)

		given["node_address_pinned"], given["tunnel_interface"] = true, list{fmt.Sprint("eth", own), "node_address"}[random.IntN(2)]
		p = decide(t, given, host...)
		require.Empty(t, p.Findings, "seed %d", seed)
		require.Equal(t, p.Options.NodeAddresses, p.TunnelAddresses, "seed %d", seed)
	}
}

func TestKubeadmConfig(t *testing.T) {
	config := func(given args) string {
		text, err := json.Marshal(outcome(decide(t, given, nic("eth0", "192.0.2.10/24", "2001:db8::10/64"))).KubeadmConfig)
		require.NoError(t, err)
		return string(text)
	}
	dual := args{"node_address": "192.0.2.10,2001:db8::10", "ipv6_stack": true, "kube_service_addresses": "fd00:96::/112,10.96.0.0/12"}
	assert.Contains(t, config(dual), `"advertiseAddress":"2001:db8::10"`)
	assert.Contains(t, config(dual), `[{"name":"node-ip","value":"2001:db8::10,192.0.2.10"}]`)
	assert.Contains(t, config(args{"kube_version": "1.30"}), `{"kubeletExtraArgs":{"node-ip":"192.0.2.10"}}`)
	assert.Equal(t, "{}", config(args{"kube_installer": "k3s"}))
}

func TestAStoppedNodeIsStillComparedWithItsRecord(t *testing.T) {
	was := func(f *node.Facts) {
		f.Record.Addresses = []node.RecordedAddress{{Address: netip.MustParseAddr("192.0.2.99"), DefaultRoute: true}}
	}
	joined := func(f *node.Facts) { f.Kubelet.Joined = true }
	checkFindings(t, []findingCase{
		{"a member", nil, twoNICs("eth1", was, joined), list{"warning node_address_changed"}, list{"192.0.2.99"}},
		{"a host in no cluster", nil, twoNICs("eth1", was), nil, nil},
	})
}

func TestWhichResolverPodsGet(t *testing.T) {
	file := func(path string, servers ...string) node.ResolverFile {
		return node.ResolverFile{Path: path, Servers: addresses(servers...)}
	}
	host := func(servers ...string) pt.Trait {
		return func(f *node.Facts) { f.Kubelet.HostResolver = file("/etc/resolv.conf", servers...) }
	}
	resolved := func(servers ...string) pt.Trait {
		return func(f *node.Facts) {
			host("127.0.0.53")(f)
			f.Kubelet.Resolved, f.Kubelet.Upstream = true, file("/run/systemd/resolve/resolv.conf", servers...)
		}
	}
	told := func(f *node.Facts) { f.Kubelet.Resolver = f.Kubelet.HostResolver }
	unusable, k3s := list{"warning resolver_unusable"}, args{"kube_installer": "k3s"}
	checkFindings(t, []findingCase{
		{"no name server", nil, traits{host()}, unusable, list{"has no name server"}},
		{"one of two on loopback", nil, traits{host("192.0.2.53", "::1")}, unusable, list{"::1"}},
		{"systemd-resolved", nil, traits{resolved("192.0.2.53")}, nil, nil},
		{"before dnsmasq", nil, traits{resolved("127.0.0.1")}, unusable, list{"/run/systemd/resolve/resolv.conf"}},
		{"with kubelet told to take the stub", nil, traits{resolved("192.0.2.53"), told}, unusable, list{"127.0.0.53"}},
		{"which came after the node had joined", nil, traits{resolved("192.0.2.53"), func(f *node.Facts) { f.Kubelet.Configured = true }}, unusable, list{"127.0.0.53"}},
		{"with the node's cache alone", nil, traits{resolved("169.254.25.10")}, unusable, list{"cluster itself serves"}},
		{"kubespray's, with the cache first", nil, traits{host("169.254.25.10", "192.0.2.53")}, nil, nil},
		{"a cloud's link-local one", nil, traits{host("169.254.0.2")}, nil, nil},
		{"k3s substitutes", k3s, traits{host("127.0.0.1")}, nil, nil},
		{"unless it is told", k3s, traits{host("127.0.0.1"), told}, unusable, list{"resolv-conf to it in config.yaml"}},
	})
}
