package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/node"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
)

func TestMode(t *testing.T) {
	noXTables := pt.Modules(pt.NotBuilt, "xt_*", "nft_compat", "iptable_nat")
	for _, c := range []struct {
		name   string
		args   args
		host   traits
		mode   node.Mode
		reason string
	}{
		{"a fresh host gets the default", nil, nil, node.IPTables, "default"},
		{"Enterprise Linux 10", nil, traits{pt.EnterpriseLinux10}, node.NFTables, "Enterprise Linux 10"},
		{"Enterprise Linux 11 without PLATFORM_ID", nil, traits{pt.Distro("rhel", "11.0", "7.1.0-1.el11.x86_64")}, node.NFTables, "Enterprise"},
		{"Enterprise Linux 9", nil, traits{pt.Distro("rhel", "9.6", "5.14.0-570.el9.x86_64")}, node.IPTables, "default"},
		{"another distribution's release 10", nil, traits{pt.Distro("kylin", "V10", "6.6.0")}, node.IPTables, "default"},
		{"Enterprise Linux 10 before 1.31", args{"kube_version": "1.30"}, traits{pt.EnterpriseLinux10}, node.IPTables, "default"},
		{"Enterprise Linux 10 without fib", nil, traits{pt.EnterpriseLinux10, pt.Modules(pt.NotBuilt, "nft_fib_ipv4")}, node.IPTables, "default"},
		{"a kernel without the xt matches", nil, traits{noXTables}, node.NFTables, "cannot do iptables"},
		{"nor a Kubernetes that has nftables on", args{"kube_version": "1.30"}, traits{noXTables}, node.IPTables, "No mode"},
		{"never ipvs", nil, traits{pt.Modules(pt.NotBuilt, "xt_statistic", "nft_numgen")}, node.IPTables, "No mode"},
		{"the mode last prepared for", nil, traits{pt.EnterpriseLinux10, prepared(node.IPVS)}, node.IPVS, "last prepared"},
		{"none is no mode to go back to", nil, traits{prepared(node.NoProxy)}, node.IPTables, "default"},
		{"the running mode", nil, traits{prepared(node.NFTables), pt.Running(node.IPVS)}, node.IPVS, "running"},
		{"the only mode with objects", nil, traits{pt.Running(""), objects(nftTable, shared)}, node.NFTables, "running"},
		{"objects of two modes prove nothing", nil, traits{pt.EnterpriseLinux10, pt.Running(""), objects(nftTable, svcChain)}, node.NFTables, "Enterprise"},
		{"objects on an idle node are leftovers", nil, traits{objects(nftTable)}, node.IPTables, "default"},
		{"an explicit mode is not swapped", args{"kube_proxy_mode": "iptables"}, traits{noXTables, pt.Running(node.NFTables)}, node.IPTables, "asks"},
		{"removed", args{"kube_proxy_remove": true, "kube_proxy_mode": "ipvs"}, nil, node.NoProxy, "kube_proxy_remove"},
		{"replaced", args{"kube_network_plugin": "cilium", "cilium_kube_proxy_replacement": "strict"}, nil, node.NoProxy, "cilium"},
		{"only by its own plugin", args{"kube_network_plugin": "flannel", "calico_bpf_enabled": true}, nil, node.IPTables, "default"},
		{"by the plugin last prepared for", args{"calico_bpf_enabled": true}, traits{func(f *node.Facts) { f.Record.Plugin = "calico" }}, node.NoProxy, "calico"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := decide(t, c.args, c.host...)
			assert.Equal(t, c.mode, d.Mode)
			assert.Contains(t, d.Reason, c.reason)
		})
	}
}

func TestViability(t *testing.T) {
	modes := decide(t, nil, pt.Modules(pt.NotBuilt, "nft_fib_*"), pt.Running(node.IPVS)).Modes
	assert.False(t, modes[node.NFTables].Viable)
	assert.Contains(t, modes[node.NFTables].Reason, "nft_fib_ipv4")
	assert.True(t, modes[node.IPVS].Viable && modes[node.IPVS].Running && !modes[node.IPTables].Running)

	managed := decide(t, nil, pt.EnterpriseLinux10).Modes[node.IPTables]
	assert.True(t, managed.Viable)
	assert.Contains(t, managed.Reason, "kernel-modules-extra-"+pt.EL10Release)
	assert.False(t, decide(t, args{"manage_packages": false}, pt.EnterpriseLinux10).Modes[node.IPTables].Viable)
	assert.True(t, decide(t, nil, pt.Modules(pt.Unknown, "*")).Modes[node.IPVS].Viable, "could not tell is not missing")
}

func TestModeFindings(t *testing.T) {
	nftables, ipvs := args{"kube_proxy_mode": "nftables"}, args{"kube_proxy_mode": "ipvs", "kube_version": "1.35"}
	checkFindings(t, []findingCase{
		{"nftables on 1.28", args{"kube_proxy_mode": "nftables", "kube_version": "1.28"}, nil, list{"error mode_unsupported"}, list{"1.29", "iptables or ipvs"}},
		{
			"nftables on kernel 5.4, without its consequences", nftables,
			traits{pt.Distro("ubuntu", "20.04", "5.4.0-26-kvm"), pt.Modules(pt.NotBuilt, "nft_numgen")}, list{"error mode_unsupported"}, list{"5.13", "5.4.0"},
		},
		{"ipvs on 1.35", ipvs, nil, list{"warning ipvs_deprecated"}, list{"nftables"}},
		{"auto chose nftables", nil, traits{pt.EnterpriseLinux10}, list{"warning mode_needs_config"}, list{"kube_proxy_config"}},
		{"and it runs", nil, traits{pt.EnterpriseLinux10, pt.Running(node.NFTables)}, nil, nil},
		{"or was asked for", nftables, traits{pt.EnterpriseLinux10}, nil, nil},
		{"another mode runs", nftables, traits{pt.Running(node.IPTables), objects(svcChain)}, list{"warning mode_change"}, list{"localhost", "remove_stale"}},
		{"a waived warning", args{"ignore_findings": "mode_needs_config"}, traits{pt.EnterpriseLinux10}, list{"info mode_needs_config"}, nil},
	})
}

func TestIPVSRequired(t *testing.T) {
	vip := func(method string) args {
		return args{"kube_proxy_mode": "nftables", "kube_vip_enabled": true, "kube_vip_lb_enable": true, "kube_vip_lb_fwdmethod": method}
	}
	for name, c := range map[string]struct {
		args     args
		required bool
		users    list
	}{
		"iptables":                 {nil, false, list{}},
		"ipvs":                     {args{"kube_proxy_mode": "ipvs"}, true, list{"kube-proxy"}},
		"ipvs that is not running": {args{"kube_proxy_mode": "ipvs", "kube_proxy_remove": true}, false, list{}},
		"kube-vip":                 {vip("local"), true, list{"kube-vip"}},
		"kube-vip with masquerade": {vip("masquerade"), false, list{"kube-vip"}},
		"kube-vip elsewhere":       {args{"kube_vip_lb_enable": true}, false, list{}},
		"kube-router":              {args{"kube_network_plugin": "kube-router", "kube_router_run_service_proxy": true}, true, list{"kube-router"}},
		"the user's own module":    {args{"additional_modules": "ip_vs"}, false, list{}},
	} {
		t.Run(name, func(t *testing.T) {
			d := decide(t, c.args)
			assert.Equal(t, c.required, outcome(d).IPVSRequired)
			assert.Equal(t, c.users, append(list{}, outcome(d).IPVSUsers...))
			if c.required {
				assert.Contains(t, installs(d), "ipvsadm")
			} else {
				assert.NotContains(t, installs(d), "ipvsadm")
			}
			if len(c.users) > 0 {
				assert.Subset(t, loads(d), list{"ip_vs", "ip_vs_rr"})
			}
		})
	}
}
