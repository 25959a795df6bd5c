package live

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/verdict"
)

func podOf(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 244, byte(n), 2}) }

func web(nodes ...int) Service {
	endpoints := lists.Map(nodes, func(n int) netip.AddrPort { return netip.AddrPortFrom(podOf(n), 8080) })
	return Service{Port: Port{TCP, netip.MustParseAddrPort("10.96.0.80:80")}, Name: "default/web", Endpoints: endpoints}
}

var api = Service{Port: Port{TCP, netip.MustParseAddrPort("10.96.0.1:443")}, Endpoints: []netip.AddrPort{netip.MustParseAddrPort("192.0.2.0:6443")}}

// cluster is healthy nodes with one pod each, for a test to spoil. first holds a node's earlier look, where that differs.
type cluster struct {
	views []*View
	first map[int]*View
	seen  []Examination
	known []verdict.Finding
}

func newCluster(size int, signs ...string) *cluster {
	c := &cluster{first: map[int]*View{}, seen: make([]Examination, size)}
	everyone := make([]int, size)
	for n := range everyone {
		everyone[n] = n
	}
	end := func(n int) (subnet netip.Prefix, address netip.Addr, mac string) {
		return netip.PrefixFrom(podOf(n), 24).Masked(), netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}), fmt.Sprintf("02:00:00:00:00:%02x", n)
	}
	for n := range size {
		subnet, address, mac := end(n)
		tunnel := Tunnel{Name: "tunnel", Kind: catalog.VXLAN, Up: true, MAC: mac, Local: address, Inner: subnet.Addr(), Neighbours: map[netip.Addr]string{}, Remotes: map[string]netip.Addr{}}
		v := &View{
			Host: fmt.Sprint("n", n), NodeName: fmt.Sprint("n", n), Agent: catalog.Agents[len(catalog.Agents)-1], Plugin: catalog.Recognise(append(signs, "cni0")),
			Programs:  map[string]ProgramState{"kubelet": Running, catalog.KubeProxy: Running},
			Addresses: []netip.Addr{address}, Networks: []HostAddress{{netip.PrefixFrom(address, 24), "eth0"}}, Subnets: []netip.Prefix{subnet},
			Pods:    []Pod{{Name: fmt.Sprint("default/web-", n), Addresses: []netip.Addr{podOf(n)}}},
			Proxies: []Proxy{{node.NFTables, []Service{api, web(everyone...)}}}, CNI: CNI{Config: "10.conflist"},
			Tunnels: []Tunnel{tunnel},
		}
		for peer := range size {
			if subnet, address, mac := end(peer); peer != n {
				v.Routes = append(v.Routes, Route{subnet, subnet.Addr(), "tunnel"})
				tunnel.Neighbours[subnet.Addr()], tunnel.Remotes[mac] = mac, address
			}
		}
		c.views, c.seen[n].Watched = append(c.views, v), true
	}
	return c
}

// earlier keeps the node's first look as it is now.
func (c *cluster) earlier(n int) {
	before := *c.views[n]
	before.Proxies = []Proxy{{node.NFTables, slices.Clone(before.Services())}}
	c.first[n] = &before
}

func (c *cluster) serve(n int, services ...Service) {
	c.views[n].Proxies[0].Services = append([]Service{api}, services...)
}

// lose fails TCP from one node's pod to another's. The packet has left the first so many of: the pod, the sender, the network.
func (c *cluster) lose(from, to, hops int) {
	a := Attempt{Protocol: TCP, From: netip.AddrPortFrom(podOf(from), 61002), To: netip.AddrPortFrom(podOf(to), 61000), Source: "pod a/b", Target: "pod c/d", Symptom: node.NoAnswer}
	c.seen[from].Trials = append(c.seen[from].Trials, Trial{Kind: PodsTCP, Peer: c.views[to].Host, Attempts: []Attempt{a}})
	for hop, at := range []struct {
		node    int
		link    string
		leaving bool
	}{{from, "veth", false}, {from, "tunnel", true}, {to, "tunnel", false}} {
		if hop < hops {
			c.seen[at.node].Sightings = append(c.seen[at.node].Sightings, Sighting{Protocol: TCP, From: a.From, To: a.To, Link: at.link, Leaving: at.leaving})
		}
	}
}

func (c *cluster) diagnose() Diagnosis {
	var order Order
	for bucket := range buckets {
		order.Buckets = append(order.Buckets, bucket)
	}
	cards := lists.Map(c.views, func(v *View) Card { return v.Card(0, v.Pods) })
	var reports []*Report
	for n, last := range c.views {
		first := last
		if c.first[n] != nil {
			first = c.first[n]
		}
		order.Peers = slices.Delete(slices.Clone(cards), n, n+1)
		reports = append(reports, NewReport(first, last, cards[n], order, c.seen[n]))
	}
	return Diagnose(Case{Draft: verdict.Draft{Findings: c.known}, Reports: reports})
}

func (c *cluster) found() []string {
	var found []string
	for _, f := range c.diagnose().Findings {
		found = append(found, fmt.Sprint(f.Severity, " ", f.Code, " ", f.Hosts))
	}
	return found
}

func TestWhatDiffersBetweenNodes(t *testing.T) {
	local := func(nodes ...int) Service { s := web(nodes...); s.Local = true; return s }
	for name, c := range map[string]struct {
		spoil func(*cluster)
		want  []string
	}{
		"nothing":                      {func(*cluster) {}, nil},
		"topology hints":               {func(c *cluster) { c.serve(0, web(0)); c.serve(1, web(1, 2)) }, nil},
		"a local traffic policy":       {func(c *cluster) { c.serve(0, local(0)); c.serve(1, local()); c.serve(2, local(2)) }, nil},
		"a Service that is missing":    {func(c *cluster) { c.serve(1) }, []string{"error service_rules_stale [n1]"}},
		"a Service that has just gone": {func(c *cluster) { c.earlier(1); c.serve(1) }, nil},
		"a Service that is left":       {func(c *cluster) { c.serve(0); c.serve(2) }, []string{"error service_rules_stale [n1]"}},
		"no endpoint on one node":      {func(c *cluster) { c.serve(1, web()) }, []string{"error service_rules_stale [n1]"}},
		"a pod that is gone for one node": {func(c *cluster) {
			c.views[2].Pods = nil
			c.serve(0, web(0, 1))
			c.serve(2, web(0, 1))
		}, []string{"error service_rules_stale [n1]"}},
		"a pod that is gone for all":    {func(c *cluster) { c.views[2].Pods = nil }, []string{"warning service_rules_stale [n2]"}},
		"a pod that has just ended":     {func(c *cluster) { c.earlier(2); c.views[2].Pods = nil; c.lose(0, 2, 3) }, nil},
		"a pod that could not be found": {func(c *cluster) { c.views[2].Pods, c.views[2].Strays = nil, 1 }, nil},
		"kube-proxy down":               {func(c *cluster) { c.views[1].Programs = map[string]ProgramState{"kubelet": Running}; c.serve(1) }, []string{"error component_down [n1]"}},
		"kube-proxy in a restart":       {func(c *cluster) { c.earlier(1); c.views[1].Programs = map[string]ProgramState{"kubelet": Running} }, nil},
		"kube-proxy never started":      {func(c *cluster) { delete(c.views[1].Programs, catalog.KubeProxy); c.views[1].Proxies = nil }, []string{"error component_down [n1]"}},
		"kube-proxy that cannot write on any node": {func(c *cluster) {
			c.views[2].Pods = nil
			for _, v := range c.views {
				v.ProxyLags, v.FatalSets = true, []node.Object{{Family: "ip", Table: "other"}}
			}
		}, []string{"error nft_incompatible [n0 n1 n2]"}},
		"kubelet frozen":                {func(c *cluster) { c.views[1].Programs["kubelet"] = Frozen }, []string{"error component_down [n1]"}},
		"another mode's rules":          {func(c *cluster) { c.views[1].Proxies = append(c.views[1].Proxies, Proxy{node.IPVS, []Service{api}}) }, []string{"warning stale_proxy_state [n1]"}},
		"a tunnel's MAC address on two": {func(c *cluster) { c.views[1].Tunnels[0].MAC = c.views[0].Tunnels[0].MAC }, []string{"error duplicate_identity [n0 n1]"}},
		"a node that lost its address":  {func(c *cluster) { c.views[1].Networks = nil; c.lose(0, 1, 2) }, []string{"error address_mismatch [n1]"}},
		"a peer known by a NAT's address": {func(c *cluster) {
			c.views[1].Tunnels[0].Remotes[c.views[0].Tunnels[0].MAC] = netip.MustParseAddr("203.0.113.1")
		}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(3)
			c.spoil(cluster)
			assert.Equal(t, c.want, cluster.found())
		})
	}
}

func TestWhereNoTraceCanSeeOnlyTheNetworkIsBlamed(t *testing.T) {
	for hops, want := range map[int][2]string{
		1: {"error traffic_lost [n0]", "warning traffic_lost [n0]"},
		2: {"error tunnel_broken [n0 n1]", "error tunnel_broken [n0 n1]"},
		3: {"error traffic_lost [n1]", "warning traffic_lost [n1]"},
	} {
		for i, sign := range []string{"flannel.1", "cilium_host"} {
			c := newCluster(3, sign)
			c.lose(0, 1, hops)
			assert.Equal(t, want[i:i+1], c.found(), "%s, %d hops", sign, hops)
		}
	}
}

func TestALossOnAStarvedNodeProvesNothingAndDoesNotPass(t *testing.T) {
	for _, symptom := range []node.Symptom{node.NoAnswer, node.Mute, node.Refused} {
		c := newCluster(2)
		c.lose(0, 1, 3)
		c.seen[0].Trials[len(c.seen[0].Trials)-1].Attempts[0].Symptom = symptom
		assert.Equal(t, []string{"error traffic_lost [n1]"}, c.found(), symptom)
		c.seen[0].Starved = true
		assert.Equal(t, []string{"error not_examined [n0]"}, c.found(), symptom)
	}
}

func TestANodeThatIsDownExplainsItsDNSServer(t *testing.T) {
	c := newCluster(2)
	lost := Attempt{Protocol: UDP, From: netip.AddrPortFrom(podOf(0), 61002), To: netip.AddrPortFrom(podOf(7), 53), Symptom: node.NoAnswer}
	c.seen[0].Trials = []Trial{{Kind: DNSServer, Attempts: []Attempt{lost}}}
	assert.Equal(t, []string{"error dns_broken [n0]"}, c.found())
	c.known = []verdict.Finding{{Code: finding.Unreachable, Hosts: []string{"n7"}}}
	assert.Equal(t, []string{"error unreachable [n7]"}, c.found())
}

func TestANetworkThatLosesOneNodesPodsNamesThatNode(t *testing.T) {
	c := newCluster(4)
	c.lose(2, 0, 2)
	c.lose(2, 1, 2)
	assert.Equal(t, []string{"error tunnel_broken [n2]"}, c.found())
}

func TestAnAgentThatHasSetUpNothingIsTheOneCause(t *testing.T) {
	c := newCluster(3, "calico")
	for _, v := range c.views {
		v.Subnets, v.Tunnels, v.CNI.Programs = nil, nil, []string{"calico", "calico-ipam"}
		v.Pods[0].Link, v.Routes = "cali0", []Route{{To: netip.PrefixFrom(v.Pods[0].Addresses[0], 32), Link: "cali0"}}
	}
	assert.Empty(t, c.found(), "while packets pass, something else does its work")
	for n := range c.views {
		c.lose(n, (n+1)%3, 2)
	}
	assert.Equal(t, []string{"error plugin_unusable [n0 n1 n2]"}, c.found())
}

func TestAPluginMayTakeKubeProxysPlace(t *testing.T) {
	for sign, want := range map[string][]string{"cilium_host": nil, "flannel.1": {"error component_down [n0 n1]"}} {
		c := newCluster(2, sign)
		for _, v := range c.views {
			delete(v.Programs, catalog.KubeProxy)
		}
		assert.Equal(t, want, c.found(), sign)
	}
}

func TestK3sIsOneComponent(t *testing.T) {
	c := newCluster(2, "flannel.1")
	for _, v := range c.views {
		v.Agent, v.Programs = catalog.Agents[1], map[string]ProgramState{"k3s": Running}
	}
	require.Empty(t, c.found())
	clear(c.views[1].Programs)
	c.serve(1)
	require.Equal(t, []string{"error component_down [n1]"}, c.found())
	assert.Contains(t, c.diagnose().Findings[0].Fix, "systemctl restart k3s-agent")
}

// Whatever entries some nodes lose, each of those nodes is named, no other is, and every failure is explained.
func TestLostEntriesAreBlamedOnTheNodesThatLostThem(t *testing.T) {
	for seed := range uint64(200) {
		chance := rand.New(rand.NewPCG(seed, 0))
		size := 2 + chance.IntN(6)
		c, want := newCluster(size), map[string]bool{}
		for range 1 + chance.IntN(4) {
			n := chance.IntN(size)
			peer := (n + 1 + chance.IntN(size-1)) % size
			v, theirs := c.views[n], c.views[peer].Tunnels[0]
			switch chance.IntN(3) {
			case 0:
				v.Routes = slices.DeleteFunc(v.Routes, func(r Route) bool { return r.Gateway == theirs.Inner })
			case 1:
				delete(v.Tunnels[0].Neighbours, theirs.Inner)
			default:
				delete(v.Tunnels[0].Remotes, theirs.MAC)
			}
			c.lose(n, peer, 1)
			c.lose(peer, n, 3)
			want[v.Host] = true
		}
		named := map[string]bool{}
		for _, f := range c.diagnose().Findings {
			require.Equal(t, finding.PodRouteBroken, f.Code, "seed %d: %s", seed, f.Message)
			for _, host := range f.Hosts {
				named[host] = true
			}
		}
		require.Equal(t, want, named, "seed %d", seed)
	}
}

func TestOneFaultOnAHundredNodesIsOneShortFinding(t *testing.T) {
	c := newCluster(100)
	for n, v := range c.views {
		v.NotForwarding = []string{"net.ipv4.ip_forward"}
		c.lose(n, (n+1)%100, 1)
	}
	findings := c.diagnose().Findings
	require.Len(t, findings, 1)
	assert.Len(t, findings[0].Hosts, 100)
	assert.Less(t, len(findings[0].Message+findings[0].Fix), 400)
}

func TestAClusterWithoutAPluginHasThatOneCause(t *testing.T) {
	c := newCluster(2)
	lookup := Attempt{Protocol: UDP, To: netip.MustParseAddrPort("10.96.0.10:53"), Translated: true, Symptom: node.Refused}
	for n, v := range c.views {
		v.Plugin, v.Pods, v.Subnets, v.Tunnels, v.Routes = catalog.Running{}, nil, nil, nil, nil
		c.serve(n, Service{Port: Port{UDP, lookup.To}})
		c.seen[n].Trials = []Trial{{Kind: DNSService, Attempts: []Attempt{lookup}}}
	}
	assert.Equal(t, []string{"error dns_broken [n0 n1]"}, c.found())

	c.views[0].CNI = CNI{}
	assert.ElementsMatch(t, []string{"error dns_broken [n1]", "error plugin_unusable [n0]"}, c.found(), "a DNS server could run on the other node")

	c.views[1].CNI = CNI{}
	assert.Equal(t, []string{"error plugin_unusable [n0 n1]"}, c.found())
}

func TestAKubeProxyThatRanBetweenTheLooksIsRestarting(t *testing.T) {
	c := newCluster(2)
	delete(c.views[1].Programs, catalog.KubeProxy)
	assert.Equal(t, []string{"error component_down [n1]"}, c.found())
	assert.NotContains(t, c.diagnose().Untested, "kube-proxy")
	c.seen[1].SawProxy = true
	assert.Empty(t, c.found())
	assert.Contains(t, c.diagnose().Untested, "kube-proxy (on n1)", "one that keeps crashing looks the same")
}

func TestAKubeProxyThatRanAtOnlyOneLookIsNoPass(t *testing.T) {
	c := newCluster(1)
	with, without := c.views[0], *c.views[0]
	without.Programs = maps.Clone(with.Programs)
	delete(without.Programs, catalog.KubeProxy)
	doubted := func(first, last *View) bool {
		r := NewReport(first, last, Card{}, Order{}, Examination{})
		assert.Empty(t, r.Causes)
		return slices.ContainsFunc(r.Marks, func(m Mark) bool { return m.Check == componentsCheck && m.Outcome == node.Untested })
	}
	assert.True(t, doubted(with, &without))
	assert.True(t, doubted(&without, with))
	assert.False(t, doubted(with, with))
}

func TestADNSServerThatHasLeftItsServiceIsNoFault(t *testing.T) {
	server := func(n int) netip.AddrPort { return netip.AddrPortFrom(podOf(n), 53) }
	for serving, want := range [][]string{nil, {"error dns_broken [n1]"}} {
		c := newCluster(2)
		dns := Service{Port: Port{UDP, netip.MustParseAddrPort("10.96.0.10:53")}, Name: "kube-system/kube-dns", Endpoints: []netip.AddrPort{server(serving)}}
		for n, v := range c.views {
			v.DNS.Server = dns.At.Addr()
			c.serve(n, dns)
		}
		refused := Attempt{Protocol: UDP, From: netip.AddrPortFrom(podOf(0), 61002), To: server(1), Symptom: node.Refused}
		c.seen[0].Trials = []Trial{{Kind: DNSServer, Attempts: []Attempt{refused}}}
		c.seen[0].Trials = append(c.seen[0].Trials, Trial{Kind: DNSService, Passed: true})
		assert.ElementsMatch(t, want, c.found())
		if want == nil {
			assert.Contains(t, c.diagnose().Untested, "DNS", "a lookup that was left out is no pass")
		}
	}
}
