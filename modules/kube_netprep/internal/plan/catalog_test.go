package plan_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/engine"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
	"kube_netprep/modules/kube_netprep/internal/result"
)

func flowsOf(p *plan.Plan) list {
	return lists.Map(outcome(p).Flows, func(f node.Flow) string { return f.String() + " from " + string(f.From) })
}

// beyondEveryNode leaves out the flows that any node with kube-proxy has.
func beyondEveryNode(t *testing.T, given args) list {
	everyNode := flowsOf(decide(t, nil))
	return lists.Where(flowsOf(decide(t, given)), func(flow string) bool { return !slices.Contains(everyNode, flow) })
}

func TestFlows(t *testing.T) {
	assert.ElementsMatch(t, list{
		"10250/tcp from nodes", "10256/tcp from clients", "30000-32767/tcp from clients", "30000-32767/udp from clients", "all traffic from pods",
	}, flowsOf(decide(t, nil)))

	plugin := func(name string, more args) args {
		given := args{"kube_network_plugin": name}
		maps.Copy(given, more)
		return given
	}
	for name, c := range map[string]struct {
		args args
		want string
	}{
		"a worker":              {args{"node_roles": "worker"}, ""},
		"a control plane":       {args{"node_roles": "control_plane", "kube_apiserver_port": 8443}, "8443/tcp from clients, 8443/tcp from nodes"},
		"etcd beside a kubelet": {args{"node_roles": "etcd,worker", "etcd_events_cluster_enabled": true}, "2379-2380/tcp from nodes, 2382-2383/tcp from nodes"},
		"Calico over VXLAN":     {plugin("calico", nil), "4789/udp from nodes"},
		"Calico over IPIP":      {plugin("calico", args{"network_tunnels": "ipip"}), "IP protocol 4 from nodes, 179/tcp from nodes"},
		"Calico without BGP":    {plugin("calico", args{"network_tunnels": "[]", "calico_network_backend": "none"}), ""},
		"BGP beside VXLAN":      {plugin("calico", args{"calico_network_backend": "bird", "typha_enabled": true}), "4789/udp from nodes, 179/tcp from nodes, 5473/tcp from nodes"},
		"Typha is Calico's":     {plugin("flannel", args{"typha_enabled": true}), "8472/udp from nodes"},
		"a moved tunnel":        {plugin("canal", args{"network_tunnels": "vxlan,wireguard", "network_tunnel_port": 9000}), "9000/udp from nodes, 51820-51821/udp from nodes"},
		"Cilium with IPsec":     {plugin("cilium", args{"network_tunnels": "geneve,ipsec"}), "4240/tcp from nodes, 6081/udp from nodes, IP protocol 50 from nodes"},
		"Cilium beside OVN":     {plugin("kube-ovn", args{"cilium_deploy_additionally": true}), "6641-6644/tcp from nodes, 6081/udp from nodes, 4240/tcp from nodes"},
		"MetalLB":               {args{"metallb_enabled": true}, "7946/tcp from nodes, 7946/udp from nodes"},
		"k3s":                   {args{"kube_installer": "k3s"}, "8472/udp from nodes"},
		"RKE2's flannel":        {plugin("flannel", args{"kube_installer": "rke2"}), "4789/udp from nodes"},
		"an RKE2 server": {
			args{"kube_installer": "rke2", "node_roles": "control_plane,etcd"},
			"6443/tcp from clients, 6443/tcp from nodes, 8472/udp from nodes, 9345/tcp from nodes, 2381/tcp from nodes, 2379-2380/tcp from nodes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.ElementsMatch(t, lists.Where(strings.Split(c.want, ", "), func(s string) bool { return s != "" }), beyondEveryNode(t, c.args))
		})
	}
}

func TestAHostThatRunsOnlyEtcdNeedsOnlyItsPorts(t *testing.T) {
	p := decide(t, args{"node_roles": "etcd", "kube_network_plugin": "calico", "kube_proxy_mode": "ipvs", "enable_nodelocaldns": true})
	assert.Equal(t, list{"2379-2380/tcp from nodes"}, flowsOf(p))
	assert.Equal(t, list{node.StateFile}, lists.Map(p.Actions(), func(a node.Action) string { return a.Name }))
	assert.Empty(t, p.Findings)
	assert.Equal(t, list{"sctp"}, loads(decide(t, args{"node_roles": "etcd", "additional_modules": "sctp"})))
	assert.NotEmpty(t, loads(decide(t, args{"node_roles": "etcd", "kube_installer": "rke2"})), "RKE2 runs etcd in a pod")
}

func TestJudged(t *testing.T) {
	recorded := func(plugin, dataplane string) pt.Trait {
		return func(f *node.Facts) { f.Record.Plugin, f.Record.Dataplane = plugin, dataplane }
	}
	for _, c := range []struct {
		args args
		host traits
		want string
	}{
		{nil, nil, "{1.34 kubeadm cni  [kube_version installer plugin]}"},
		{args{"kube_version": "v1.33.1", "kube_installer": "kubeadm", "kube_network_plugin": "cilium"}, nil, "{1.33 kubeadm cilium ebpf []}"},
		{args{"kube_network_plugin": "calico", "calico_bpf_enabled": true}, nil, "{1.34 kubeadm calico ebpf [kube_version installer]}"},
		{args{"kube_installer": "k3s"}, traits{recorded("cni", "")}, "{1.34 k3s flannel iptables [kube_version plugin dataplane]}"},
		{args{"kube_installer": "rke2"}, traits{recorded("flannel", "")}, "{1.34 rke2 canal iptables [kube_version plugin dataplane]}"},
		{args{"kube_installer": "rke2"}, traits{recorded("calico", "nftables")}, "{1.34 rke2 calico nftables [kube_version plugin dataplane]}"},
		{args{"kube_network_plugin": "flannel"}, traits{recorded("calico", "nftables")}, "{1.34 kubeadm flannel iptables [kube_version installer dataplane]}"},
	} {
		assert.Equal(t, c.want, fmt.Sprint(outcome(decide(t, c.args, c.host...)).Judged), c.args)
	}
}

func TestFindingsAboutRows(t *testing.T) {
	cilium, onNFTables := args{"kube_network_plugin": "cilium"}, args{"kube_network_plugin": "calico", "network_dataplane": "nftables", "kube_proxy_mode": "nftables"}
	checkFindings(t, []findingCase{
		{"Cilium on kernel 5.4", cilium, traits{pt.Distro("ubuntu", "20.04", "5.4.0-26-generic")}, list{"warning kernel_too_old"}, list{"5.10", "5.4.0"}},
		{"on Enterprise Linux 8.9", cilium, traits{pt.Distro("rhel", "8.9", "4.18.0-513.el8.x86_64")}, list{"warning kernel_too_old"}, list{"8.10"}},
		{"on Enterprise Linux 8.10", cilium, traits{pt.Distro("rhel", "8.10", "4.18.0-553.el8_10.x86_64")}, nil, nil},
		{"whose UEK has no backport", cilium, traits{pt.Distro("ol", "8.10", "5.4.17-2136.el8uek.x86_64")}, list{"warning kernel_too_old"}, nil},
		{"a data plane that flannel lacks", args{"kube_network_plugin": "flannel", "network_dataplane": "ebpf"}, nil, list{"error dataplane_unsupported"}, list{"iptables or nftables"}},
		{"any for an unknown plugin", args{"network_dataplane": "ebpf"}, nil, nil, nil},
		{"ipvs on 1.42", args{"kube_proxy_mode": "ipvs", "kube_version": "1.42"}, nil, list{"warning ipvs_deprecated"}, list{"KubeProxyIPVS"}},
		{"ipvs on 1.43", args{"kube_proxy_mode": "ipvs", "kube_version": "1.43"}, nil, list{"error mode_unsupported"}, list{"iptables or nftables"}},
		{"a k3s version alone", args{"kube_version": "v1.33.3+k3s1"}, nil, list{"warning installer_assumed"}, list{"kube_installer: k3s"}},
		{"with its installer", args{"kube_version": "v1.33.3+rke2r1", "kube_installer": "rke2"}, nil, nil, nil},
		{"another suffix", args{"kube_version": "v1.33.3+vmware.1"}, nil, nil, nil},
		{"Calico on nftables without ip_set", onNFTables, traits{pt.Modules(pt.NotBuilt, "ip_set")}, list{"error module_missing"}, list{"ip_set"}},
		{"without an xt module", onNFTables, traits{pt.Modules(pt.NotBuilt, "xt_nat")}, list{"warning module_missing"}, list{"which portmap needs for hostPorts"}},
		{"no ifb", onNFTables, traits{pt.Modules(pt.NotBuilt, "ifb")}, list{"info module_missing"}, list{"bandwidth limit"}},
	})
	assert.Equal(t, list{extra, "nftables"}, installs(decide(t, onNFTables, pt.EnterpriseLinux10)), "Felix needs ip_set, which the base kernel lacks")
}

func TestBlockingWarnings(t *testing.T) {
	oldKernel := pt.Distro("ubuntu", "20.04", "5.4.0-26-generic")
	report := func(more args, host ...pt.Trait) result.Result {
		given := args{"kube_network_plugin": "cilium"}
		maps.Copy(given, more)
		p := decide(t, given, host...)
		// As after a run that took them.
		p.Steps = nil
		return result.Of(result.Run{Run: &engine.Run{Last: p}}, false)
	}
	blocked := report(nil, oldKernel)
	assert.False(t, blocked.Ready || blocked.Failed || blocked.RebootRequired)
	assert.True(t, blocked.Findings[0].Blocks)
	assert.Contains(t, blocked.Msg, "Not ready for kube-proxy in iptables mode: see kernel_too_old.")

	required := report(args{"require_ready": true}, oldKernel)
	assert.True(t, required.Failed)
	assert.Contains(t, required.Msg, "\nFix: install and boot a newer kernel")
	assert.False(t, report(args{"require_ready": true, "kube_version": "v1.34.1+k3s1"}).Failed, "that warning does not block")

	waived := report(args{"require_ready": true, "ignore_findings": "kernel_too_old"}, oldKernel)
	assert.True(t, waived.Ready && !waived.Failed && !waived.Findings[0].Blocks)
	waivedError := report(args{"ignore_findings": "module_missing"}, pt.Modules(pt.NotBuilt, "cls_bpf"))
	assert.True(t, !waivedError.Ready && !waivedError.Failed && waivedError.Findings[0].Blocks)

	assert.True(t, report(nil, oldKernel, pt.Newer(pt.Kernel("5.15.0-1-generic"))).RebootRequired)
	assert.True(t, report(nil, pt.Modules(pt.Unknown, "*"), withoutTree, pt.Newer(pt.Kernel("6.12.57"))).RebootRequired)
}

func TestK3sAndRKE2(t *testing.T) {
	const conntrack = "net.netfilter.nf_conntrack_"
	old := func(installer string) args { return args{"kube_installer": installer, "kube_version": "1.29"} }
	assert.Empty(t, installs(decide(t, old("k3s"))), "k3s brings its tools")
	assert.Equal(t, list{"iptables", "ipset"}, installs(decide(t, old("rke2"))))
	assert.Contains(t, loads(decide(t, old("k3s"))), "xt_NFLOG", "for its policy controller")

	lan := func(f *node.Facts) {
		f.Network.Links[0].Addresses = []netip.Prefix{netip.MustParsePrefix("10.42.7.1/24")}
	}
	for _, installer := range []string{"k3s", "rke2"} {
		process := func(f *node.Facts) { f.Kubernetes.Processes = []node.Process{{PID: 5, Name: installer}} }
		for _, c := range []struct {
			p     *plan.Plan
			codes list
		}{
			{decide(t, old(installer), lan, portHeldBy(9, "nginx")), list{"port_in_use", "subnet_overlap"}},
			{decide(t, args{"kube_installer": installer}, pt.EnterpriseLinux10), list{"mode_needs_config"}},
			{decide(t, args{"kube_installer": installer, "kube_proxy_mode": "ipvs"}, pt.Running(node.IPTables)), list{"mode_change"}},
			{decide(t, args{"state": "absent"}, process), list{"node_in_use"}},
		} {
			assert.Equal(t, c.codes, lists.Map(c.p.Findings, func(f node.Finding) string { return string(f.Code) }))
			assert.NotContains(t, fmt.Sprint(c.p.Findings), "kubeadm")
			assert.Empty(t, outcome(c.p).IgnorePreflight)
		}
	}

	for _, c := range []struct {
		args args
		want string
	}{
		{nil, `{}`},
		{args{"kube_installer": "k3s"}, `{"kube-proxy-arg": ["proxy-mode=iptables"]}`},
		{args{"kube_installer": "rke2", "kube_proxy_remove": true}, `{"disable-kube-proxy": true}`},
		{
			args{
				"kube_installer": "rke2", "kube_version": "1.40", "kube_proxy_mode": "ipvs", "metallb_enabled": true, "kube_proxy_exclude_cidrs": "10.9.0.0/16,10.8.0.1",
				"additional_sysctl": args{conntrack + "max": 500000, conntrack + "tcp_timeout_established": 7200},
			},
			`{"kube-proxy-arg": ["proxy-mode=ipvs", "ipvs-scheduler=rr", "ipvs-strict-arp=true", "ipvs-exclude-cidrs=10.9.0.0/16,10.8.0.1/32",
				"feature-gates=KubeProxyIPVS=true", "conntrack-max-per-core=0", "conntrack-tcp-timeout-established=7200s"]}`,
		},
	} {
		got, err := json.Marshal(outcome(decide(t, c.args)).InstallerConfig)
		require.NoError(t, err)
		assert.JSONEq(t, c.want, string(got))
	}
}

func TestAnAssumedDataPlaneMayFollowKubeProxy(t *testing.T) {
	felixRuns := traits{pt.Running(node.NFTables), objects(node.Object{Kind: node.KindChain, Family: "ip", Table: "filter", Name: "cali-FORWARD"})}
	for _, plugin := range (list{"calico", "canal"}) {
		for _, c := range []struct {
			mode, dataplane string
			host            traits
			credited        bool
		}{{"nftables", "", nil, false}, {"nftables", "iptables", nil, true}, {"iptables", "", nil, true}, {"nftables", "", felixRuns, true}} {
			p := decide(t, args{"kube_network_plugin": plugin, "kube_proxy_mode": c.mode, "network_dataplane": c.dataplane}, c.host...)
			assert.Equal(t, c.credited, p.Plugin.Pods.Forward != "", "%s %v", plugin, c)
			neededBy := func(module string) list {
				need, _ := lists.Find(outcome(p).Modules, func(n result.Need) bool { return n.Name == module })
				return need.NeededBy
			}
			assert.Contains(t, neededBy("xt_set"), plugin)
			assert.Equal(t, c.mode == "nftables" && c.dataplane == "", slices.Contains(neededBy("nft_nat"), plugin), "%s %v", plugin, c)
		}
	}
}

func TestKubeOVNHasItsOwnOverhead(t *testing.T) {
	for plugin, want := range map[string][2]int{"kube-ovn": {58, 78}, "cilium": {50, 70}} {
		tunnel := decide(t, args{"kube_network_plugin": plugin, "network_tunnels": "geneve"}).Tunnels[0]
		assert.Equal(t, want, [2]int{tunnel.OverheadIPv4, tunnel.OverheadIPv6}, plugin)
	}
}
