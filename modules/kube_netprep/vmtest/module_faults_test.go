//go:build vm

package vmtest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const (
	faultModulesFile = "/etc/modules-load.d/kube_netprep.conf"
	faultRules       = "/etc/modprobe.d/hardening.conf"
	faultNewRelease  = "6.99.0+deb13-amd64"
)

var (
	faultIPVS     = lab.Args{"kube_proxy_mode": "ipvs"}
	faultNFTables = lab.Args{"kube_proxy_mode": "nftables"}
	faultIPTables = lab.Args{"kube_proxy_mode": "iptables"}
)

// faultTools are shell functions that damage a kernel's files. mend undoes all that they and the test did.
const faultTools = `
release=$(uname -r); tree=/usr/lib/modules/$release; changed="/usr/lib/modules /boot /etc/modprobe.d"
scratch() {
	for folder in $changed; do
		mkdir -p $folder /run/faults$folder/upper /run/faults$folder/work
		mount -t overlay -o redirect_dir=on,lowerdir=$folder,upperdir=/run/faults$folder/upper,workdir=/run/faults$folder/work none $folder
	done
}
mend() { umount $changed; rm -rf /run/faults /run/systemd/container; }
delete() { rm $(modinfo -n "$@"); }
leave_out() { sed -i -E "s/^(CONFIG_($1))=.*/# \1 is not set/" /boot/config-$release; sed -i -E "/\/($2)\.ko/d" $tree/modules.dep; }
upgrade() { mv $tree /usr/lib/modules/` + faultNewRelease + `; for f in config vmlinuz; do mv /boot/$f-$release /boot/$f-` + faultNewRelease + `; done; }
become_lxc() { echo lxc >/run/systemd/container; mv $tree /usr/lib/modules/.outer; rm /boot/*-$release; }
`

// faultCase runs a subtest on a host that a script has damaged, and mends the host afterwards.
func faultCase(t *testing.T, vm *lab.Host, name, damage string, test func(t *testing.T, h *lab.Host)) {
	t.Run(name, func(t *testing.T) {
		h := vm.For(t)
		h.Sh(faultTools + "scratch; " + damage)
		defer h.Sh(faultTools + "mend")
		test(t, h)
	})
}

// faultRefusal requires a refusal with these errors, and returns it.
func faultRefusal(t *testing.T, h *lab.Host, args lab.Args, codes ...string) lab.Result {
	t.Helper()
	r := h.Apply(args)
	require.ElementsMatch(t, codes, r.Codes("error"), r.Raw)
	assert.True(t, r.Failed)
	assert.False(t, r.Changed || r.Ready)
	return r
}

func faultSettled(t *testing.T, h *lab.Host, args lab.Args) {
	t.Helper()
	r := h.MustApply(args)
	assert.Empty(t, r.Actions)
	assert.Empty(t, r.Warnings)
	assert.True(t, r.Ready)
}

func faultPersisted(h *lab.Host) []string {
	return strings.Fields(h.Sh("grep -v '^#' " + faultModulesFile))
}

func TestKernelsThatCannotBeMadeReady(t *testing.T) {
	t.Parallel()
	vm := lab.VM(t, lab.With("tools"))
	release := vm.Sh("modprobe overlay; uname -r")
	before := vm.Fingerprint()

	faultCase(t, vm, "no IPVS", "leave_out 'IP_VS[A-Z_]*' 'ip_vs[a-z_]*'", func(t *testing.T, h *lab.Host) {
		r := faultRefusal(t, h, faultIPVS, "module_missing")
		assert.Equal(t, "ipvs", r.ProxyMode)
		assert.Contains(t, r.Finding("module_missing").Subject, "ip_vs")
		assert.Contains(t, r.Finding("module_missing").Fix, "iptables or nftables")
	})
	faultCase(t, vm, "nf_tables without fib", "leave_out 'NFT_FIB[A-Z0-9_]*' 'nft_fib[a-z0-9_]*'", func(t *testing.T, h *lab.Host) {
		r := faultRefusal(t, h, faultNFTables, "module_missing")
		assert.False(t, r.ProxyModes["nftables"].Viable)
		assert.Contains(t, r.ProxyModes["nftables"].Reason, "nft_fib_ipv4")
		assert.True(t, r.ProxyModes["iptables"].Viable)
	})
	for directive, module := range map[string]string{
		"blacklist ip-vs-rr": "ip_vs_rr", "install xt_set /bin/true": "xt_set", "install nf_defrag_ipv4 /bin/false": "nf_conntrack", "alias dummy off": "dummy",
	} {
		faultCase(t, vm, directive, "printf '# CIS\\n"+directive+"\\n' >"+faultRules, func(t *testing.T, h *lab.Host) {
			r := faultRefusal(t, h, faultIPVS, "module_blocked")
			assert.Contains(t, r.Finding("module_blocked").Message, faultRules+":2")
			assert.Equal(t, "blocked", r.Need(module).State)
		})
	}
	faultCase(t, vm, "upgraded under the running system", "upgrade", func(t *testing.T, h *lab.Host) {
		finding := faultRefusal(t, h, faultIPVS, "reboot_required").Finding("reboot_required")
		assert.Contains(t, finding.Message, release)
		assert.Contains(t, finding.Message, faultNewRelease)
	})
	faultCase(t, vm, "an LXC guest", "become_lxc", func(t *testing.T, h *lab.Host) {
		assert.Regexp(t, `modprobe -a .*\bip_vs_rr\b`, faultRefusal(t, h, faultIPVS, "container_host").Finding("container_host").Fix)
	})
	faultCase(t, vm, "locked", "sysctl -w kernel.modules_disabled=1", func(t *testing.T, h *lab.Host) {
		assert.Contains(t, faultRefusal(t, h, faultIPVS, "modules_locked").Finding("modules_locked").Subject, "ip_vs_rr")
	})
	assert.Equal(t, before, vm.Fingerprint())
}

func TestKernelsThatAreGoodEnough(t *testing.T) {
	t.Parallel()
	vm := lab.VM(t, lab.With("tools"))
	vm.Sh("modprobe overlay")
	args := faultIPTables.With(lab.Args{"kube_network_plugin": "flannel", "kube_version": "1.30.3"})

	faultCase(t, vm, "no xt_recent", "leave_out NETFILTER_XT_MATCH_RECENT xt_recent", func(t *testing.T, h *lab.Host) {
		r := h.MustApply(args)
		assert.Equal(t, []string{"module_missing"}, r.Codes("warning"))
		assert.Contains(t, r.Finding("module_missing").Message, "session affinity")
		assert.NotContains(t, faultPersisted(h), "xt_recent")
	})
	wrapper := "echo 'install xt_recent /sbin/modprobe --ignore-install xt_recent $CMDLINE_OPTS && true' >" + faultRules
	faultCase(t, vm, "an install command that loads its module", wrapper, func(t *testing.T, h *lab.Host) {
		r := h.MustApply(args)
		assert.Empty(t, r.Warnings)
		assert.Equal(t, []string{"xt_recent"}, r.Acted("module"))
	})
	t.Run("flannel gets br_netfilter though kubeadm no longer checks", func(t *testing.T) {
		h := vm.For(t)
		assert.Equal(t, "1", h.Sh("sysctl -n net.bridge.bridge-nf-call-iptables"))
		assert.Contains(t, faultPersisted(h), "br_netfilter")
	})
	t.Run("only names that exist are persisted", func(t *testing.T) {
		h := vm.For(t)
		var files []string
		for _, name := range faultPersisted(h) {
			files = append(files, name+".ko.xz")
		}
		assert.Equal(t, files, strings.Fields(h.Sh("modinfo -n "+lab.Quote(faultPersisted(h)...)+" | sed 's|.*/||'")))
	})
	faultCase(t, vm, "a blacklist matters though the module is loaded", "echo blacklist br_netfilter >"+faultRules, func(t *testing.T, h *lab.Host) {
		faultRefusal(t, h, args, "module_blocked")
	})
	faultCase(t, vm, "upgraded, with all loaded", "upgrade", func(t *testing.T, h *lab.Host) { faultSettled(t, h, args) })
	faultCase(t, vm, "the next kernel lacks a module", "next=/usr/lib/modules/"+faultNewRelease+`
		mkdir $next; cp $tree/modules.builtin $next; ln -s $tree/kernel $next; touch /boot/vmlinuz-`+faultNewRelease+`
		grep -v /vxlan.ko $tree/modules.dep >$next/modules.dep`, func(t *testing.T, h *lab.Host) {
		r := h.MustApply(args)
		assert.Equal(t, []string{"next_kernel_unready"}, r.Codes("warning"))
		assert.Regexp(t, `6\.99\.0.* has no vxlan`, r.Finding("next_kernel_unready").Message)
	})

	// IPVS is really in the kernel; the index and /proc/modules say that it was built in.
	faultCase(t, vm, "IPVS built in", `modprobe ip_vs_rr; delete ip_vs ip_vs_rr
		printf 'kernel/net/netfilter/ipvs/%s.ko\n' ip_vs ip_vs_rr >>$tree/modules.builtin
		grep -v ^ip_vs /proc/modules >/run/modules; mount --bind /run/modules /proc/modules`, func(t *testing.T, h *lab.Host) {
		defer h.Sh("umount /proc/modules")
		r := h.MustApply(args.With(lab.Args{"kube_vip_enabled": true, "kube_vip_lb_enable": true}))
		assert.Equal(t, "builtin", r.Need("ip_vs").State)
		assert.Empty(t, r.Acted("module"))
		assert.NotContains(t, r.Acted("file"), faultModulesFile)
		assert.Empty(t, r.Warnings)
	})
	vm.MustApply(args)

	proven := args.With(lab.Args{"verify": "always"})
	faultCase(t, vm, "locked, with all loaded", "sysctl -w kernel.modules_disabled=1", func(t *testing.T, h *lab.Host) { faultSettled(t, h, proven) })
	faultCase(t, vm, "an LXC guest, with all loaded", "become_lxc", func(t *testing.T, h *lab.Host) {
		h.MustApply(proven)
		faultSettled(t, h, args)
	})
}

func TestTheHostWithFiveFaults(t *testing.T) {
	t.Parallel()
	h := lab.VM(t, lab.With("tools"))
	h.WriteFile(faultRules, "blacklist ip_vs_rr\ninstall xt_set /bin/true\n")
	h.WriteFile("/etc/sysctl.d/zzz-hardening.conf", "net.ipv4.ip_forward = 0\n")
	h.WriteFile("/etc/sysctl.d/50-database.conf", "net.ipv4.ip_local_reserved_ports = 50000\n")
	missing := h.Sh("sysctl -q -p /etc/sysctl.d/50-database.conf; file=$(modinfo -n dummy); mv $file /root/dummy; echo $file")

	before := h.Fingerprint()
	r := faultRefusal(t, h, faultIPVS, "module_blocked", "module_blocked", "module_missing", "sysctl_conflict")
	for _, cause := range []string{faultRules + ":1", faultRules + ":2", "has no dummy", "/etc/sysctl.d/zzz-hardening.conf:1"} {
		assert.Contains(t, r.Msg, cause)
	}
	assert.Equal(t, before, h.Fingerprint())

	// The hardening file may stay, once it sorts before ours.
	h.Sh("rm " + faultRules + "; mv /root/dummy " + missing + "; mv /etc/sysctl.d/zzz-hardening.conf /etc/sysctl.d/99-hardening.conf")
	assert.True(t, h.MustApply(faultIPVS).Verified)
	h.Reboot()
	assert.Equal(t, "1\n30000-32767,50000", h.Sh("sysctl -n net.ipv4.ip_forward net.ipv4.ip_local_reserved_ports"))
	faultSettled(t, h, faultIPVS)
}
