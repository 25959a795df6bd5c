package plan_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
)

func portHeldBy(pid int, name string) pt.Trait {
	return func(f *node.Facts) { f.Kubernetes.KubeletPort = &node.Process{PID: pid, Name: name} }
}

func TestIgnorePreflightErrors(t *testing.T) {
	const (
		own     = "kubeadm_ignore_preflight_errors"
		bridge4 = "FileContent--proc-sys-net-bridge-bridge-nf-call-iptables"
		bridge6 = "FileContent--proc-sys-net-bridge-bridge-nf-call-ip6tables"
	)
	kubelet := portHeldBy(700, "kubelet")
	for name, c := range map[string]struct {
		args args
		host traits
		want list
	}{
		"nothing":                 {nil, nil, list{}},
		"the user's, then ours":   {args{own: "Swap,NumCPU,swap"}, traits{kubelet}, list{"Swap", "NumCPU", "Port-10250"}},
		"not twice":               {args{own: "port-10250"}, traits{kubelet}, list{"port-10250"}},
		"all stands alone":        {args{own: "Swap,All"}, traits{kubelet}, list{"all"}},
		"a stranger on the port":  {nil, traits{portHeldBy(9, "nginx")}, list{}},
		"bridge keys not needed":  {args{"kube_version": "1.29", "kube_network_plugin": "calico"}, nil, list{bridge4, bridge6}},
		"one of them is on":       {args{"kube_version": "1.29", "kube_network_plugin": "calico"}, traits{pt.Sysctl("net.bridge.bridge-nf-call-iptables", "1")}, list{bridge6}},
		"bridge keys needed":      {args{"kube_version": "1.29", "kube_network_plugin": "flannel"}, nil, list{}},
		"bridge keys not checked": {args{"kube_version": "1.30", "kube_network_plugin": "calico"}, nil, list{}},
		"rightly no iptables":     {args{"kube_version": "1.32", "kube_proxy_mode": "nftables"}, nil, list{"FileExisting-iptables"}},
		"wrongly no iptables":     {args{"kube_version": "1.32", "manage_packages": false}, nil, list{}},
		"iptables not checked":    {args{"kube_version": "1.33", "kube_proxy_mode": "nftables"}, nil, list{}},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, outcome(decide(t, c.args, c.host...)).IgnorePreflight) })
	}
}

func TestKubeadmFindings(t *testing.T) {
	k3s := func(f *node.Facts) { f.Kubernetes.Processes = []node.Process{{PID: 5, Name: "k3s"}} }
	checkFindings(t, []findingCase{
		{"a stranger holds 10250", nil, traits{portHeldBy(9, "nginx")}, list{"warning port_in_use"}, list{"nginx (pid 9)"}},
		{"k3s holds it", nil, traits{k3s, portHeldBy(5, "k3s")}, nil, nil},
		{"an unseen holder beside a kubelet", nil, traits{pt.Running(""), portHeldBy(0, "")}, nil, nil},
		{"an unseen holder alone", nil, traits{portHeldBy(0, "")}, list{"warning port_in_use"}, list{"ss -ltnp"}},
		{"MetalLB without strict ARP", args{"kube_proxy_mode": "ipvs", "metallb_enabled": true, "kube_proxy_strict_arp": false}, nil, list{"error strict_arp_required"}, list{"MetalLB"}},
		{"which only ipvs mode needs", args{"metallb_enabled": true, "kube_proxy_strict_arp": false}, nil, nil, nil},
	})
}

func TestProxyConfig(t *testing.T) {
	const head = `{"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration", `
	for name, c := range map[string]struct {
		args args
		host traits
		want string
	}{
		"iptables":    {nil, nil, head + `"mode": "iptables"}`},
		"a container": {nil, traits{inContainer}, head + `"mode": "iptables", "conntrack": {"maxPerCore": 0}}`},
		"gated":       {args{"kube_proxy_mode": "nftables", "kube_version": "1.30"}, nil, head + `"mode": "nftables", "featureGates": {"NFTablesProxyMode": true}}`},
		"not gated":   {args{"kube_proxy_mode": "nftables", "kube_version": "1.31"}, nil, head + `"mode": "nftables"}`},
		"the user's conntrack values": {
			args{"additional_sysctl": args{"net.netfilter.nf_conntrack_max": 500000, "net.netfilter.nf_conntrack_tcp_timeout_close_wait": "0x3c"}},
			nil, head + `"mode": "iptables", "conntrack": {"maxPerCore": 0, "tcpCloseWaitTimeout": "60s"}}`,
		},
		"no kube-proxy": {args{"kube_proxy_remove": true}, nil, `{}`},
		"ipvs":          {ipvsMode, nil, head + `"mode": "ipvs", "ipvs": {"scheduler": "rr", "strictARP": false, "excludeCIDRs": []}}`},
		"ipvs beside kube-vip": {
			args{
				"kube_proxy_mode": "ipvs", "kube_proxy_scheduler": "sh", "kube_proxy_exclude_cidrs": "10.9.0.0/16", "kube_vip_enabled": true,
				"kube_vip_lb_enable": true, "kube_vip_arp_enabled": true, "kube_vip_address": "192.0.2.10",
			},
			nil, head + `"mode": "ipvs", "ipvs": {"scheduler": "sh", "strictARP": true, "excludeCIDRs": ["10.9.0.0/16", "192.0.2.10/32"]}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := json.Marshal(outcome(decide(t, c.args, c.host...)).ProxyConfig)
			require.NoError(t, err)
			assert.JSONEq(t, c.want, string(got))
		})
	}
}

func TestAnotherInstallationHoldsKubeletsPort(t *testing.T) {
	holder := func(name, kubeconfig string) traits {
		return traits{portHeldBy(5, name), func(f *node.Facts) {
			f.Kubernetes.Processes, f.Kubelet.Kubeconfig = []node.Process{{PID: 5, Name: name}}, kubeconfig
		}}
	}
	under := func(installer string) args { return args{"kube_installer": installer} }
	ofKubeadm, ofRKE2 := holder("kubelet", "/etc/kubernetes/kubelet.conf"), holder("kubelet", "/data/rke2/agent/kubelet.kubeconfig")
	held := list{"warning port_in_use"}
	checkFindings(t, []findingCase{
		{"kubeadm's under k3s", under("k3s"), ofKubeadm, held, list{"another installation"}},
		{"kubeadm's under RKE2", under("rke2"), ofKubeadm, held, nil},
		{"RKE2's under kubeadm", under("kubeadm"), ofRKE2, held, nil},
		{"k3s under kubeadm", under("kubeadm"), holder("k3s", ""), held, nil},
		{"k3s's own", under("k3s"), holder("k3s", ""), nil, nil},
		{"RKE2's own", under("rke2"), ofRKE2, nil, nil},
		{"kubeadm's own", under("kubeadm"), ofKubeadm, nil, nil},
		{"an installer that is only assumed", nil, ofRKE2, nil, nil},
	})
}
