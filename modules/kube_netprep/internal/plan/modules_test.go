package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/node"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
)

const (
	extra      = "kernel-modules-extra-" + pt.EL10Release
	newRelease = "6.12.0-124.el10.x86_64"
)

var (
	calico     = args{"kube_network_plugin": "calico", "kube_proxy_mode": "nftables"}
	ipvsMode   = args{"kube_proxy_mode": "ipvs"}
	extraGone  = pt.Failed(node.KindPackage, extra, node.Failure{Reason: "No match", Unavailable: true})
	loadedOnly = node.Module{State: node.Loaded}
)

func blockedBy(state node.ModuleState, block node.Block, names ...string) pt.Trait {
	return pt.Modules(node.Module{State: state, OnDisk: true, Blocks: []node.Block{block}}, names...)
}

func TestModuleFindings(t *testing.T) {
	locked := func(f *node.Facts) { f.Kernels.Locked = "kernel.modules_disabled is 1" }
	line := node.Block{Module: "xt_mark", File: "/etc/modprobe.d/cis.conf", Line: 7, Directive: "blacklist xt_mark"}
	iptables := args{"kube_proxy_mode": "iptables"}
	checkFindings(t, []findingCase{
		{
			"Enterprise Linux 10 with unmanaged packages", args{"kube_network_plugin": "calico", "kube_proxy_mode": "nftables", "manage_packages": false},
			traits{pt.EnterpriseLinux10}, list{"error module_missing", "warning package_missing"},
			list{"ip_set", "which calico and portmap need", "manage_packages: true", "dnf install " + extra},
		},
		{"its extra package is gone", calico, traits{pt.EnterpriseLinux10, extraGone}, list{"error kernel_update_required"}, list{extra}},
		{
			"and a newer kernel is installed", calico, traits{pt.EnterpriseLinux10, extraGone, pt.Newer(pt.BaseKernelOfEL10(newRelease))},
			list{"error reboot_required"}, list{pt.EL10Release, "reboot into " + newRelease},
		},
		{
			"its extra package fails, without the consequences", calico,
			traits{pt.EnterpriseLinux10, pt.Failed(node.KindPackage, extra, node.Failure{Reason: "Curl error (7)"})},
			list{"error package_failed"}, list{"Curl error (7)", extra},
		},
		{
			"its extra package is there without the module", calico,
			traits{pt.EnterpriseLinux10, func(f *node.Facts) { f.Installed = list{extra} }}, list{"error module_missing"}, list{"reinstall"},
		},
		{
			"the next kernel's package is gone", calico,
			traits{pt.EnterpriseLinux10, pt.Newer(pt.BaseKernelOfEL10(newRelease)), pt.Failed(node.KindPackage, "kernel-modules-extra-"+newRelease, node.Failure{Unavailable: true})},
			list{"warning next_kernel_unready"}, list{"kernel-modules-extra-" + newRelease},
		},
		{"the next kernel lacks a module", ipvsMode, traits{pt.Newer(pt.Set(pt.Kernel("6.13.0"), pt.Absent, "dummy"))}, list{"warning next_kernel_unready"}, list{"6.13.0", "dummy"}},
		{
			"Ubuntu's kvm kernel has no IPVS", ipvsMode, traits{pt.Distro("ubuntu", "22.04", "5.15.0-1004-kvm"), pt.Modules(pt.Absent, "ip_vs*")},
			list{"error module_missing"}, list{"ip_vs", "kube_proxy_mode to iptables or nftables"},
		},
		{"no xt_recent", iptables, traits{pt.Modules(pt.NotBuilt, "xt_recent")}, list{"warning module_missing"}, list{"session affinity", "all Service updates"}},
		{"no modules for metrics or an unknown plugin", iptables, traits{pt.Modules(pt.NotBuilt, "xt_nfacct", "nfnetlink_acct", "br_netfilter")}, nil, nil},
		{"no IPv6 in the kernel", iptables, traits{pt.Modules(pt.NotBuilt, "ip6t_REJECT")}, nil, nil},
		{"nothing can be told", ipvsMode, traits{pt.Modules(pt.Unknown, "*"), withoutTree}, nil, nil},
		{
			"the running kernel's tree is gone", iptables, traits{pt.Modules(pt.Unknown, "*"), withoutTree, pt.Newer(pt.Kernel("6.12.57"))},
			list{"error reboot_required"}, list{"6.12.48", "6.12.57"},
		},
		{"but all is loaded", args{"bridge_netfilter": false}, traits{pt.Modules(loadedOnly, "*"), withoutTree, pt.Newer(pt.Kernel("6.12.57"))}, nil, nil},
		{"a loaded module's file is gone", iptables, traits{pt.Modules(loadedOnly, "xt_mark")}, list{"error module_missing"}, list{"after a reboot"}},
		{"blacklisted", iptables, traits{blockedBy(node.Blocked, line, "xt_mark")}, list{"error module_blocked"}, list{"/etc/modprobe.d/cis.conf:7", "blacklist xt_mark"}},
		{"blacklisted though loaded", iptables, traits{blockedBy(node.Loaded, line, "xt_mark")}, list{"error module_blocked"}, nil},
		{"one line blocks several", iptables, traits{blockedBy(node.Blocked, line, "xt_*")}, list{"error module_blocked"}, list{"xt_comment", "xt_nat"}},
		{
			"on the command line", iptables, traits{blockedBy(node.Blocked, node.Block{Module: "xt_mark", File: "/proc/cmdline", Directive: "module_blacklist=xt_mark"}, "xt_mark")},
			list{"error module_blocked"}, list{"kernel command line", "boot loader"},
		},
		{"locked", iptables, traits{locked}, list{"error modules_locked"}, list{"modules_disabled", "xt_statistic"}},
		{"locked with all loaded", iptables, traits{pt.Modules(pt.Loaded, "*"), locked}, nil, nil},
		{"no modprobe", iptables, traits{func(f *node.Facts) { f.Kernels.Modprobe = false }}, list{"error module_failed"}, list{"apt-get install kmod"}},
		{"modprobe fails", iptables, traits{pt.Failed(node.KindModule, "xt_nat", node.Failure{Reason: "Exec format error"})}, list{"error module_failed"}, list{"Exec format error"}},
		{"a signature is refused", iptables, traits{pt.Failed(node.KindModule, "xt_nat", node.Failure{Reason: "Key was rejected", Denied: true})}, list{"error modules_locked"}, nil},
		{"a typo of the user's", args{"additional_modules": "sctp"}, traits{pt.Modules(pt.Absent, "sctp")}, list{"error module_missing"}, list{"correct the name"}},
		{
			"an LXC guest", ipvsMode, traits{inContainer, withoutTree, pt.Modules(pt.Unknown, "*"), pt.Modules(pt.Absent, "ip_vs"), pt.Newer(pt.Kernel("6.12.57"))},
			list{"error container_host"}, list{"modprobe -a ip_vs ", "xt_set"},
		},
		{"an LXC guest with all loaded", ipvsMode, traits{inContainer, withoutTree, pt.Modules(loadedOnly, "*")}, nil, nil},
		{
			"an image without a kernel", args{"live": false}, traits{pt.Modules(pt.Unknown, "*"), func(f *node.Facts) { f.Image, f.Kernels.Current.Release = true, "" }},
			list{"error module_missing"}, list{"no kernel is installed"},
		},
	})
}

func TestExtraModulePackages(t *testing.T) {
	vxlan := args{"kube_network_plugin": "flannel", "kube_proxy_remove": true}
	hasTools := func(f *node.Facts) { f.Packages.Tools = map[string]bool{"nft": true, "iptables": true, "ipset": true} }
	release := func(release string) pt.Trait { return func(f *node.Facts) { f.Kernels.Current.Release = release } }
	noVXLAN, noStatistic := pt.Modules(pt.Absent, "vxlan"), pt.Modules(pt.Absent, "xt_statistic")
	for name, c := range map[string]struct {
		args     args
		host     traits
		packages list
	}{
		"nothing that needs it":  {nil, traits{pt.EnterpriseLinux10}, nil},
		"the running release":    {calico, traits{pt.EnterpriseLinux10}, list{extra}},
		"a flavour":              {calico, traits{pt.EnterpriseLinux10, release("6.12.0-55.el10.aarch64+64k")}, list{"kernel-64k-modules-extra-6.12.0-55.el10.aarch64"}},
		"the next kernel too":    {calico, traits{pt.EnterpriseLinux10, pt.Newer(pt.BaseKernelOfEL10(newRelease))}, list{extra, "kernel-modules-extra-" + newRelease}},
		"the next kernel alone":  {calico, traits{pt.EnterpriseLinux10, pt.Modules(pt.Loadable, "*"), pt.Newer(pt.BaseKernelOfEL10(newRelease))}, list{"kernel-modules-extra-" + newRelease}},
		"a removed kernel":       {calico, traits{pt.EnterpriseLinux10, withoutTree}, nil},
		"a container":            {calico, traits{pt.EnterpriseLinux10, inContainer}, nil},
		"a release with a flag":  {calico, traits{pt.EnterpriseLinux10, release("6.12 --nogpgcheck")}, nil},
		"UEK 8":                  {nil, traits{pt.Distro("ol", "9.5", "6.12.0-1.el9uek.x86_64"), noStatistic}, list{"kernel-uek-modules-extra-netfilter-6.12.0-1.el9uek.x86_64"}},
		"UEK 8 without a match":  {calico, traits{pt.Distro("ol", "10.0", "6.12.0-1.el10uek.aarch64.64k"), pt.Modules(pt.Absent, "ipt_rpfilter", "xt_multiport")}, list{"kernel-uek64k-modules-extra-netfilter-6.12.0-1.el10uek.aarch64"}},
		"UEK-NEXT":               {args{"kube_proxy_mode": "iptables"}, traits{pt.Distro("ol", "10.0", "6.17.0-0.el10ueknext.x86_64"), noStatistic}, list{"kernel-ueknext-modules-extra-netfilter-6.17.0-0.el10ueknext.x86_64"}},
		"UEK 7":                  {nil, traits{pt.Distro("ol", "9.5", "5.15.0-1.el9uek.x86_64"), noStatistic}, nil},
		"a Raspberry Pi":         {vxlan, traits{pt.Distro("ubuntu", "22.04", "5.15.0-1005-raspi"), noVXLAN}, list{"linux-modules-extra-5.15.0-1005-raspi"}},
		"one that has vxlan":     {vxlan, traits{pt.Distro("ubuntu", "24.04", "6.8.0-1004-raspi")}, nil},
		"Ubuntu 25.10":           {vxlan, traits{pt.Distro("ubuntu", "25.10", "6.17.0-5-generic"), noVXLAN}, nil},
		"a module never built":   {vxlan, traits{pt.Distro("ubuntu", "22.04", "5.15.0-25-generic"), pt.Modules(pt.NotBuilt, "vxlan")}, nil},
		"an optional module":     {nil, traits{pt.Distro("ubuntu", "22.04", "5.15.0-25-generic"), pt.Modules(pt.Absent, "xt_recent")}, nil},
		"SUSE's smaller package": {vxlan, traits{pt.Distro("sles", "15.7", "6.4.0-150700-default"), noVXLAN}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.packages, installs(decide(t, c.args, append(c.host, hasTools)...)))
		})
	}
}

func TestIPTablesIsNotInstalledWithoutThePinnedModules(t *testing.T) {
	assert.Equal(t, list{"nftables", "ipset"}, installs(decide(t, calico, pt.EnterpriseLinux10, extraGone)))
}

func TestToolPackages(t *testing.T) {
	old := args{"kube_version": "1.31"}
	dnf := func(f *node.Facts) { f.Packages.Manager = "dnf" }
	assert.Equal(t, list{"iptables", "conntrack"}, installs(decide(t, old)))
	assert.Equal(t, list{"iptables", "conntrack-tools"}, installs(decide(t, old, pt.Distro("rhel", "8.10", "4.18.0"), dnf)))
	for id, version := range map[string]string{"almalinux": "9.6", "fedora": "43", "amzn": "2023"} {
		assert.Equal(t, list{"iptables-nft"}, installs(decide(t, nil, pt.Distro(id, version, "6.1.0"), dnf)), id)
	}
	assert.Equal(t, list{"iptables"}, installs(decide(t, nil, pt.Distro("amzn", "2", "5.10.0"), dnf)))
	checkFindings(t, []findingCase{
		{"an immutable host", nil, traits{func(f *node.Facts) { f.Packages.Immutable = "/usr is read-only" }}, list{"warning package_missing"}, list{"read-only", "image"}},
		{"a package without its tool", nil, traits{func(f *node.Facts) { f.Installed = list{"iptables"} }}, list{"error package_failed"}, list{"reinstall iptables"}},
	})
}

func TestWhatIsLoadedAndPersisted(t *testing.T) {
	builtIn := decide(t, ipvsMode, pt.Modules(pt.Builtin, "ip_vs*"), pt.Modules(pt.Loaded, "dummy"))
	assert.NotContains(t, append(loads(builtIn), persisted(builtIn)...), "ip_vs")
	assert.NotContains(t, loads(builtIn), "dummy")
	assert.Contains(t, persisted(builtIn), "dummy")

	modularNext := decide(t, ipvsMode, pt.Modules(pt.Builtin, "ip_vs*"), pt.Newer(pt.Kernel("6.13.0")))
	assert.Contains(t, persisted(modularNext), "ip_vs")

	scheduler := loads(decide(t, args{"kube_proxy_mode": "ipvs", "kube_proxy_scheduler": "sh"}))
	assert.Contains(t, scheduler, "ip_vs_sh")
	assert.NotContains(t, scheduler, "ip_vs_rr")

	image := decide(t, args{"live": false}, func(f *node.Facts) { f.Image = true })
	assert.Empty(t, loads(image))
	assert.Contains(t, persisted(image), "xt_nat")
}

func TestNamesComeFromTheKernelsIndex(t *testing.T) {
	backported := persisted(decide(t, nil, pt.Distro("rhel", "8.10", "4.18.0-553.el8_10.x86_64"), pt.Modules(pt.Loadable, "nft_counter", "ipt_MASQUERADE"), pt.Modules(pt.NotBuilt, "xt_MASQUERADE")))
	assert.Subset(t, backported, list{"nf_conntrack", "nft_counter", "ipt_MASQUERADE"})
	assert.NotContains(t, backported, "nf_conntrack_ipv4")
	assert.NotContains(t, backported, "xt_MASQUERADE")

	old := persisted(decide(t, nil, pt.Distro("centos", "7", "3.10.0-1160.el7.x86_64"), pt.Modules(pt.Loadable, "nf_conntrack_ipv4")))
	assert.Subset(t, old, list{"nf_conntrack_ipv4", "ip_tables", "iptable_nat", "ip6table_nat"})
	assert.NotContains(t, old, "nft_compat")
}

func TestTheIPTablesBackEnd(t *testing.T) {
	legacyTool := func(f *node.Facts) { f.Packages.Tools["iptables"], f.Packages.LegacyIPTables = true, true }
	assert.False(t, decide(t, nil).KernelTest().Legacy)
	assert.True(t, decide(t, nil, legacyTool).KernelTest().Legacy)
	assert.False(t, decide(t, nil, legacyTool, func(f *node.Facts) { f.Netfilter.NFTRules = true }).KernelTest().Legacy)
	assert.True(t, decide(t, nil, func(f *node.Facts) { f.Netfilter.LegacyRules = true }).KernelTest().Legacy)
	assert.True(t, decide(t, nil, pt.Modules(pt.NotBuilt, "nft_compat")).KernelTest().Legacy)
	assert.False(t, decide(t, nil, pt.EnterpriseLinux10).KernelTest().Legacy)
}
