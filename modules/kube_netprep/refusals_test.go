package main_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

// refusedBeforehand requires the same errors in check mode and in a real run, which changes nothing.
func refusedBeforehand(t *testing.T, h *lab.Host, args lab.Args, wrapper ...string) lab.Result {
	t.Helper()
	before := h.Fingerprint()
	checked, r := h.Check(args, wrapper...), h.Apply(args, wrapper...)
	require.True(t, r.Failed, r.Raw)
	assert.Equal(t, r.Findings, checked.Findings)
	assert.False(t, r.Changed)
	requireSameHost(t, before, h.Fingerprint())
	return r
}

func TestValuesInOtherFilesAreReadAsTheKernelReadsThem(t *testing.T) {
	for line, turnsOff := range map[string]bool{
		"net.ipv4.ip_forward = 0 // CIS 3.1.1":            true,
		"net.ipv4.ip_forward = 0 1":                       true,
		"net.ipv4.ip_forward = 1 // for Kubernetes":       false,
		"net.ipv6.conf.all.disable_ipv6 = 1 off":          true,
		"net.ipv6.conf.all.disable_ipv6 = 0 // keep on":   false,
		"net.ipv6.conf.all.disable_ipv6 = false":          false,
		"net.ipv6.conf.all.disable_ipv6 = true":           false,
		`net.ipv6.conf.default.disable_ipv6 = "1"`:        false,
		"net.ipv4.conf.all.forwarding = 0 ; and its like": true,
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			h := sysctlNode(t, nil)
			h.MustApply(sysctlDual)
			h.WriteFile("/etc/sysctl.d/zzz-site.conf", line+"\n")
			assert.Equal(t, turnsOff, h.Check(sysctlDual).Failed)
			afterBoot := h.Sh("unshare --net sh -c 'echo 0 >/proc/sys/net/ipv4/ip_forward; /usr/lib/systemd/systemd-sysctl --prefix=/net; " +
				"sysctl -n net.ipv4.ip_forward net.ipv6.conf.default.disable_ipv6' 2>/dev/null")
			assert.Equal(t, turnsOff, afterBoot != "1\n0", "what systemd-sysctl does")
		})
	}
}

func TestOneRunNamesEveryLineAndEachFixCanBePasted(t *testing.T) {
	for code, c := range map[string]struct {
		directory, lines string
		args             lab.Args
	}{
		"sysctl_conflict": {"/etc/sysctl.d", "net.ipv4.ip_forward = 0\nnet.ipv4.conf.all.forwarding = 0\n", nil},
		"ipv6_disabled":   {"/etc/sysctl.d", "net.ipv6.conf.all.disable_ipv6 = 1\nnet.ipv6.conf.default.disable_ipv6 = 1\n", sysctlDual},
		"module_blocked":  {"/etc/modprobe.d", "blacklist xt_mark\ninstall xt_mark /bin/true\n", lab.Args{"live": false, "kube_proxy_mode": "iptables"}},
	} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			h := lab.Node(t, lab.With("kernel", "tools"))
			for _, name := range []string{"zzz hardening (copy).conf", "zzz-$(touch PASTED)'.conf"} {
				h.WriteFile(c.directory+"/"+name, c.lines)
			}
			r := refusedBeforehand(t, h, c.args)
			assert.Equal(t, []string{code, code, code, code}, r.Codes("error"))
			for _, finding := range r.Findings {
				sysctlPasteFix(t, h, finding)
			}
			h.Sh("test ! -e PASTED")
			assert.True(t, h.MustApply(c.args).Ready)
		})
	}
}

func TestAFileThatRootCannotReplaceIsFoundBeforehand(t *testing.T) {
	for cause, protect := range map[string]string{
		"immutable":   "chattr +i " + node.SysctlFile,
		"append-only": "chattr +a /etc/sysctl.d",
		"mount point": "mount --bind " + node.SysctlFile + " " + node.SysctlFile,
	} {
		h := lab.Node(t, lab.With("e2fsprogs", "tools"))
		// On a tmpfs the flag goes with the node.
		h.Sh("mount -t tmpfs -o mode=755 tmpfs /etc/sysctl.d")
		h.MustApply(sysctlIPv4)
		h.Sh(protect)
		assert.True(t, h.MustApply(sysctlIPv4).Ready, "nothing is to be written")
		for _, args := range []lab.Args{sysctlDual, crashReset} {
			assert.Contains(t, refusedBeforehand(t, h, args).Finding("write_failed").Message, cause)
		}
	}
}

func TestAMissingCapabilityIsFoundBeforehand(t *testing.T) {
	h := sysctlNode(t, nil)
	r := refusedBeforehand(t, h, nil, "setpriv", "--bounding-set=-net_admin,-sys_admin")
	assert.Contains(t, r.Finding("sysctl_readonly").Fix, "CAP_NET_ADMIN")
}

func TestWhatCouldNotBeReadIsSaid(t *testing.T) {
	const file = "/etc/sysctl.d/zzz.conf"
	h := sysctlNode(t, nil)
	h.MustApply(nil)
	h.Sh("echo '# nothing' >" + file)
	assert.Empty(t, h.Check(nil, inUseAsUser...).Warnings)

	h.Sh("chmod 600 " + file)
	assert.Contains(t, strings.Join(h.Check(nil, inUseAsUser...).Warnings, "\n"), "not_checked: "+file)
	assert.Empty(t, h.Check(nil).Warnings)

	for _, long := range []string{file, "/etc/modprobe.d/long.conf"} {
		h.Sh("yes '# comment' | head -c 17000000 >" + long)
		assert.Contains(t, h.Check(nil).Finding("not_checked").Message, long+" was not checked in full: only its first 16 MiB")
		h.Sh("rm " + long)
	}

	withoutCapability := []string{"setpriv", "--bounding-set=-net_admin"}
	assert.Equal(t, "netfilter", h.Check(nil, withoutCapability...).Finding("not_checked").Subject)
	assert.Equal(t, []string{"removal_failed"}, h.Check(lab.Args{"remove_stale": true}, withoutCapability...).Codes("error"))
}

func TestAKeyThatWillNotExistIsRefusedWithItsCause(t *testing.T) {
	h := lab.Node(t, lab.With("kernel", "tools"))
	h.Sh("ip link add bond0.120 type veth peer name peer")
	for _, live := range []bool{true, false} {
		args := withSysctls(lab.Args{"net.ipv6.conf.bond0.120.disable_ipv6": 1}).With(lab.Args{"live": live})
		assert.Contains(t, refusedBeforehand(t, h, args).Finding("sysctl_unknown").Fix, "net.ipv6.conf.bond0/120.disable_ipv6")
	}

	image := withSysctls(lab.Args{"net.bridge.bridge-nf-call-iptables": 1}).With(lab.Args{"live": false, "kube_network_plugin": "calico"})
	assert.Contains(t, refusedBeforehand(t, h, image).Finding("sysctl_unknown").Fix, "add br_netfilter to additional_modules")
	h.MustApply(image.With(lab.Args{"additional_modules": "br_netfilter"}))
	assert.Contains(t, h.ReadFile(node.ModulesFile), "br_netfilter")
}
