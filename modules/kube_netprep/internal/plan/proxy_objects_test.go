package plan_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/node"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
	"kube_netprep/modules/kube_netprep/internal/step"
)

func service(at string) node.Object {
	return node.Object{Kind: node.KindService, Service: node.Service{Protocol: "tcp", Address: netip.MustParseAddrPort(at)}}
}

// ipvsRan leaves a Service and a NodePort, beside kube-vip's service and two of a stranger's.
func ipvsRan(f *node.Facts) {
	f.Network.Links = []node.Link{
		{Name: "eth0", Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24")}},
		{Name: "kube-ipvs0", Addresses: []netip.Prefix{netip.MustParsePrefix("10.96.0.1/32")}},
	}
	objects(shared, service("10.96.0.1:443"), service("192.0.2.1:30080"), service("192.0.2.10:6443"), service("192.0.2.1:80"), service("198.51.100.1:30080"))(f)
}

func TestWhatIsRemoved(t *testing.T) {
	const clusterIP, nodePort, vip, link, chain = "tcp 10.96.0.1:443", "tcp 192.0.2.1:30080", "tcp 192.0.2.10:6443", "kube-ipvs0", "ip nat KUBE-SERVICES"
	recorded := func(vip node.KubeVIP) pt.Trait {
		return func(f *node.Facts) { f.Record.KubeVIPs = []node.KubeVIP{vip} }
	}
	marked := objects(node.Object{Kind: node.KindService, Service: node.Service{Mark: 10042}}, node.Object{Kind: node.KindService, Service: node.Service{Mark: 7}})
	reset, stale := args{"state": "absent"}, args{"kube_proxy_mode": "iptables", "remove_stale": true}
	for name, c := range map[string]struct {
		args args
		host traits
		want list
	}{
		"reset":                       {reset, nil, list{clusterIP, nodePort, chain, link}},
		"kube-vip by its address":     {reset, traits{recorded(node.KubeVIP{Address: "192.0.2.10", Port: 1})}, list{clusterIP, nodePort, vip, chain, link}},
		"kube-vip at another":         {reset, traits{recorded(node.KubeVIP{Address: "192.0.2.11", Port: 6443})}, list{clusterIP, nodePort, chain, link}},
		"kube-vip by the options":     {args{"state": "absent", "kube_vip_enabled": true, "kube_vip_lb_enable": true}, nil, list{clusterIP, nodePort, vip, chain, link}},
		"kube-vip by its mark":        {reset, traits{recorded(node.KubeVIP{Port: 1}), marked}, list{clusterIP, nodePort, "fwmark 10042", chain, link}},
		"that mark without kube-vip":  {reset, traits{marked}, list{clusterIP, nodePort, chain, link}},
		"the recorded NodePorts":      {reset, traits{func(f *node.Facts) { f.Record.NodePorts = "40000-41000" }}, list{clusterIP, chain, link}},
		"flush_ipvs":                  {args{"state": "absent", "flush_ipvs": true}, nil, list{clusterIP, nodePort, vip, "tcp 192.0.2.1:80", "tcp 198.51.100.1:30080", chain, link}},
		"a node in use":               {reset, traits{pt.Running(node.IPVS)}, nil},
		"stale, with shared chains":   {stale, traits{pt.Running(node.IPTables)}, list{clusterIP, nodePort, link}},
		"stale, but not asked for":    {nil, traits{pt.Running(node.IPTables)}, nil},
		"stale, but still running":    {stale, traits{pt.Running(node.IPVS)}, nil},
		"stale, but nobody confirms":  {stale, traits{pt.Running(""), objects(svcChain)}, nil},
		"stale, but on an idle node":  {stale, nil, nil},
		"stale, without a kube-proxy": {args{"kube_proxy_remove": true, "remove_stale": true}, traits{pt.Running(""), objects(svcChain)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			got := stepsOf(decide(t, c.args, append(c.host, ipvsRan)...), step.ProxyObjects)
			assert.Equal(t, c.want, got)
		})
	}
}

func TestRetiring(t *testing.T) {
	stale := args{"kube_proxy_mode": "nftables", "remove_stale": true}
	assert.True(t, decide(t, nil).Retire)
	assert.False(t, decide(t, nil, pt.Running(node.IPTables)).Retire)
	assert.True(t, decide(t, stale, pt.Running(node.NFTables)).Retire)
	assert.False(t, decide(t, stale, pt.Running(node.IPVS)).Retire, "the running mode keeps its modules")
	assert.False(t, decide(t, stale, pt.Running("")).Retire, "a silent kube-proxy may run in any mode")
	k3s := func(f *node.Facts) { f.Kubernetes.Processes = []node.Process{{PID: 5, Name: "k3s"}} }
	assert.False(t, decide(t, stale, k3s).Retire, "k3s has kube-proxy inside")
}

func TestLeftoverFindings(t *testing.T) {
	vip := func(mode, address, excluded string) args {
		return args{"kube_proxy_mode": mode, "kube_vip_enabled": true, "kube_vip_lb_enable": true, "kube_vip_address": address, "kube_proxy_exclude_cidrs": excluded}
	}
	stranger, conflict := objects(service("198.51.100.1:80")), list{"warning ipvs_conflict"}
	checkFindings(t, []findingCase{
		{"iptables to ipvs", nil, traits{pt.Running(node.IPVS), objects(svcChain, shared)}, list{"warning stale_proxy_state"}, list{"iptables mode", svcChain.Name, "remove_stale"}},
		{"the mode's own objects", nil, traits{objects(svcChain, shared)}, nil, nil},
		{"a reset keeps a stranger's", args{"state": "absent"}, traits{stranger}, list{"info ipvs_kept"}, list{"198.51.100.1:80", "flush_ipvs"}},
		{"kube-vip is not excluded", vip("ipvs", "192.0.2.10", "10.0.0.0/8"), nil, conflict, list{"add 192.0.2.10/32"}},
		{"kube-vip is excluded", vip("ipvs", "192.0.2.10", "192.0.2.0/24"), nil, nil, nil},
		{"kube-vip's address is not known", vip("ipvs", "", ""), nil, conflict, list{"kube_vip_address"}},
		{"kube-vip beside nftables", vip("nftables", "192.0.2.10", ""), nil, conflict, list{"whenever it starts"}},
		{"kube-vip beside iptables", vip("iptables", "192.0.2.10", ""), traits{stranger}, nil, nil},
		{"a stranger beside ipvs", ipvsMode, traits{stranger}, conflict, list{"198.51.100.1/32"}},
		{"that a running kube-proxy has spared", ipvsMode, traits{stranger, pt.Running(node.IPVS)}, nil, nil},
		{"a stranger beside nftables", args{"kube_proxy_mode": "nftables"}, traits{stranger}, conflict, list{"198.51.100.1:80"}},
	})
}
