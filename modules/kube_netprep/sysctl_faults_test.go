package main_test

import (
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const (
	sysctlDropIn   = "/etc/sysctl.d/zz-kube_netprep.conf"
	sysctlForward  = "net.ipv4.ip_forward"
	sysctlReserved = "net.ipv4.ip_local_reserved_ports"
)

var (
	sysctlIPv4 = lab.Args{"kube_proxy_mode": "nftables"}
	sysctlDual = sysctlIPv4.With(lab.Args{"ipv6_stack": true})
)

// sysctlNode has booted with these files.
func sysctlNode(t *testing.T, files map[string]string) *lab.Host {
	h := lab.Node(t, lab.With("tools"))
	for name, content := range files {
		h.WriteFile(name, content)
	}
	h.Reboot()
	return h
}

func sysctlValue(h *lab.Host, name string) string {
	return strings.Join(strings.Fields(h.Sh("sysctl -n "+name)), " ")
}

// sysctlRefusal requires that the one error has this code, and that the host is as it was.
func sysctlRefusal(t *testing.T, h *lab.Host, args lab.Args, code string) lab.Finding {
	t.Helper()
	before := h.Fingerprint()
	r := h.Apply(args)
	require.True(t, r.Failed, r.Raw)
	require.Equal(t, []string{code}, r.Codes("error"), r.Raw)
	assert.False(t, r.Changed)
	assert.Equal(t, before, h.Fingerprint())
	return r.Finding(code)
}

// sysctlSurvivesABoot requires that a boot leaves these values and nothing to change.
func sysctlSurvivesABoot(t *testing.T, h *lab.Host, args lab.Args, values map[string]string) {
	t.Helper()
	h.Reboot()
	for name, value := range values {
		assert.Equal(t, value, sysctlValue(h, name), name)
	}
	r := h.MustApply(args)
	assert.Empty(t, r.Actions)
	assert.Empty(t, r.Warnings)
}

// sysctlPasteFix runs the command at the end of a fix.
func sysctlPasteFix(t *testing.T, h *lab.Host, finding lab.Finding) {
	t.Helper()
	_, command, found := strings.Cut(finding.Fix, ": ")
	require.True(t, found, finding.Fix)
	h.Sh(command)
}

func TestOurDropInBeatsAHardeningFile(t *testing.T) {
	for name, content := range map[string]string{
		"the key":                   "# CIS\nnet.ipv4.ip_forward = 0\n",
		"its alias":                 "# CIS\r\n\tnet/ipv4/conf/all/forwarding\t=\t0 # 3.2.1\r\n",
		"a pattern":                 "# CIS\nnet.ipv4.conf.*.forwarding = 0\n",
		"its alias after our value": "net.ipv4.ip_forward = 1\nnet.ipv4.conf.all.forwarding = 0\n",
	} {
		t.Run(name, func(t *testing.T) {
			const file = "/etc/sysctl.d/99-hardening.conf"
			h := sysctlNode(t, map[string]string{file: content})
			finding := h.MustApply(sysctlIPv4).Finding("sysctl_conflict")
			assert.Equal(t, "info", finding.Severity)
			assert.Contains(t, finding.Message, file+":2")
			assert.Equal(t, content, h.ReadFile(file))
			sysctlSurvivesABoot(t, h, sysctlIPv4, map[string]string{sysctlForward: "1"})
		})
	}
}

func TestAFileThatWinsAtBootIsRefused(t *testing.T) {
	for _, line := range []string{
		"net.ipv4.ip_forward=0", "net.ipv4.conf.all.forwarding=0", "net.ipv6.conf.default.forwarding=0",
		"-net.ipv6.conf.all.forwarding", "net.ipv6.conf.all.forwarding=no",
	} {
		t.Run(line, func(t *testing.T) {
			const file = "/usr/lib/sysctl.d/zzz-cloud.conf"
			h := sysctlNode(t, nil)
			h.WriteFile(file, "\n"+line+"\n")
			finding := sysctlRefusal(t, h, sysctlDual, "sysctl_conflict")
			assert.Contains(t, finding.Message, file+":2")
			sysctlPasteFix(t, h, finding)
			h.MustApply(sysctlDual)
			sysctlSurvivesABoot(t, h, sysctlDual, map[string]string{sysctlForward: "1", "net.ipv6.conf.all.forwarding": "1", "net.ipv6.conf.default.forwarding": "1"})
		})
	}
}

func TestSysctlConfThatWinsOnAReloadIsAWarning(t *testing.T) {
	h := sysctlNode(t, map[string]string{"/etc/sysctl.conf": "# local\n\nnet.ipv4.ip_forward=0\n"})
	h.Sh("ln -sf ../sysctl.conf /etc/sysctl.d/99-sysctl.conf")
	r := h.MustApply(sysctlIPv4)
	require.Equal(t, []string{"sysctl_conflict"}, r.Codes("warning"))
	assert.Len(t, r.Findings, 1, "the link and its target are one file")
	assert.Contains(t, r.Finding("sysctl_conflict").Message, "/etc/sysctl.conf:3")

	h.Sh("sysctl --system || true")
	require.Equal(t, "0", sysctlValue(h, sysctlForward), "the warning is true")
	sysctlPasteFix(t, h, r.Finding("sysctl_conflict"))
	assert.Empty(t, h.MustApply(sysctlIPv4).Warnings)
	h.Sh("sysctl --system || true")
	assert.Equal(t, "1", sysctlValue(h, sysctlForward))
}

func TestSysctlConfIsAnErrorWhereProcpsBootsTheHost(t *testing.T) {
	h := sysctlNode(t, map[string]string{"/etc/sysctl.conf": "net.ipv4.ip_forward=0\n"})
	h.Sh("rm -f /sbin/init; touch /sbin/init")
	assert.Contains(t, sysctlRefusal(t, h, sysctlIPv4, "sysctl_conflict").Message, "/etc/sysctl.conf:1")
}

func TestUFWsSysctlFileIsAWarningWhileUFWIsOn(t *testing.T) {
	h := lab.Node(t, lab.With("ufw"))
	args := sysctlIPv4.With(lab.Args{"manage_packages": false})
	line := h.Sh("echo net/ipv4/ip_forward=0 >>/etc/ufw/sysctl.conf; wc -l </etc/ufw/sysctl.conf")
	assert.Zero(t, h.MustApply(args).Finding("sysctl_conflict"))

	h.Sh("ufw logging off; ufw --force enable")
	require.Equal(t, "0", sysctlValue(h, sysctlForward), "ufw applies its file")
	finding := h.MustApply(args).Finding("sysctl_conflict")
	assert.Equal(t, "warning", finding.Severity)
	assert.Contains(t, finding.Message, "/etc/ufw/sysctl.conf:"+line)

	sysctlPasteFix(t, h, finding)
	h.Sh("ufw reload")
	assert.Equal(t, "1", sysctlValue(h, sysctlForward))
	assert.Zero(t, h.MustApply(args).Finding("sysctl_conflict"))
}

func TestOtherPeoplesBrokenSysctlFilesHaveNoEffect(t *testing.T) {
	h := sysctlNode(t, nil)
	h.WriteFile("/etc/sysctl.conf", "net.ipv4.tcp_tw_recycle = 1\nnot an assignment\n")
	h.WriteFile("/etc/sysctl.d/zzz-old.conf", "\ufeffnet.ipv4.ip_forward = 0\n[main]\n= 1\n\x00\xff\nnet.ipv4.ip_default_ttl = 99\n#net.ipv4.ip_forward = 0")
	h.Sh("cd /etc/sysctl.d; ln -s /gone zzz-link.conf; mkdir zzz-folder.conf; mkfifo zzz-pipe.conf; sysctl -w net.ipv4.ip_default_ttl=77")
	assert.Empty(t, h.MustApply(sysctlIPv4).Findings)
	assert.Equal(t, "77", sysctlValue(h, "net.ipv4.ip_default_ttl"), "nobody else's file is applied")

	// The pipe would hang systemd, and the broken lines make it fail once it has applied the rest.
	h.Sh("rm /etc/sysctl.d/zzz-pipe.conf; sysctl -w " + sysctlForward + "=0; ! /usr/lib/systemd/systemd-sysctl --prefix=/net")
	assert.Equal(t, "1", sysctlValue(h, sysctlForward))
	assert.False(t, h.MustApply(sysctlIPv4).Changed)
}

func TestForwardingThatIsOnlyLiveIsPersisted(t *testing.T) {
	h := sysctlNode(t, nil)
	h.Sh("sysctl -w " + sysctlForward + "=1")
	r := h.MustApply(sysctlIPv4)
	assert.True(t, r.Changed)
	assert.NotContains(t, r.Acted("sysctl"), sysctlForward)
	assert.Contains(t, r.Acted("file"), sysctlDropIn)
	sysctlSurvivesABoot(t, h, sysctlIPv4, map[string]string{sysctlForward: "1"})
}

func TestOtherReservedPortsAreKept(t *testing.T) {
	const file = "/etc/sysctl.d/50-database.conf"
	h := sysctlNode(t, map[string]string{file: sysctlReserved + " = 50000,29999\n"})
	h.Sh("sysctl -w " + sysctlReserved + "=8080,29999,50000")
	assert.Empty(t, h.MustApply(sysctlIPv4).Findings)
	assert.Equal(t, "8080,29999-32767,50000", sysctlValue(h, sysctlReserved))
	assert.False(t, h.MustApply(sysctlIPv4).Changed)
	sysctlSurvivesABoot(t, h, sysctlIPv4, map[string]string{sysctlReserved: "29999-32767,50000"})

	// Our drop-in hides the other file at boot, so it has to follow it.
	h.WriteFile(file, sysctlReserved+" = 50001\n")
	h.MustApply(sysctlIPv4)
	sysctlSurvivesABoot(t, h, sysctlIPv4, map[string]string{sysctlReserved: "30000-32767,50001"})
}

func TestALaterListOfReservedPortsMustHoldOurs(t *testing.T) {
	const file = "/etc/sysctl.d/zzz-ports.conf"
	h := sysctlNode(t, map[string]string{file: sysctlReserved + " = 8080\n"})
	finding := sysctlRefusal(t, h, sysctlIPv4, "sysctl_conflict")
	_, line, _ := strings.Cut(finding.Fix, ": ")
	h.WriteFile(file, line+"\n")
	h.MustApply(sysctlIPv4)
	sysctlSurvivesABoot(t, h, sysctlIPv4, map[string]string{sysctlReserved: "8080,30000-32767"})
}

func TestSeveralFieldsAndADottedInterfaceSettle(t *testing.T) {
	h := sysctlNode(t, nil)
	const addLink = "ip link add eth0.100 type veth peer name peer"
	h.Sh(addLink)
	want := map[string]string{
		"net.ipv4.tcp_rmem":                   "4096 87380 6291456",
		"net/ipv4/conf/eth0.100/arp_ignore":   "2",
		"net.ipv4.conf.eth0/100.arp_announce": "1",
	}
	args := sysctlIPv4.With(lab.Args{"additional_sysctl": map[string]string{
		"net.ipv4.tcp_rmem":                   "4096  87380\t0x600000",
		"net/ipv4/conf/eth0.100/arp_ignore":   "2",
		"net.ipv4.conf.eth0/100.arp_announce": "1",
	}})
	assert.True(t, h.MustApply(args).Changed)
	assert.False(t, h.MustApply(args).Changed)

	h.Reboot()
	h.Sh(addLink + "; /usr/lib/systemd/systemd-sysctl --prefix=/net/ipv4/conf/eth0.100") // As udev does.
	for name, value := range want {
		assert.Equal(t, value, sysctlValue(h, name), name)
	}
	assert.False(t, h.MustApply(args).Changed)
}

func TestIPv6ThatASysctlFileTurnsOff(t *testing.T) {
	h := sysctlNode(t, map[string]string{"/etc/sysctl.d/60-no-ipv6.conf": "# CIS\nnet.ipv6.conf.all.disable_ipv6 = 1\n"})
	assert.Contains(t, sysctlRefusal(t, h, sysctlDual, "ipv6_disabled").Message, "/etc/sysctl.d/60-no-ipv6.conf:2")
	r := h.MustApply(sysctlIPv4)
	assert.Empty(t, r.Warnings)
	assert.True(t, r.Verified)
}

func TestADefaultRouteFromRouterAdvertisementsSurvives(t *testing.T) {
	h := sysctlNode(t, nil)
	// The options of the socket set the hop limit to 255, without which an advertisement is dropped.
	h.WriteFile("/tmp/advertise", `#!/bin/sh
printf '\206\0\0\0\100\0\007\010\0\0\0\0\0\0\0\0' |
	ip netns exec router socat -u - 'IP6-SENDTO:[ff02::1]:58,setsockopt-int=41:18:255,so-bindtodevice=lan'
`)
	h.Sh(`ip -6 route del default; ip netns add router
		ip link add eth0.100 type veth peer name lan netns router
		ip -n router address add fe80::1/64 dev lan nodad
		ip -n router link set lan up; ip link set eth0.100 up`)
	route := func() string { return h.Sh("ip -6 route show default") }
	learn := func() {
		for deadline := time.Now().Add(10 * time.Second); route() == ""; time.Sleep(50 * time.Millisecond) {
			_, err := h.Try("/tmp/advertise")
			require.True(t, time.Now().Before(deadline), "no route was learned: %v", err)
		}
	}
	learn()
	h.Sh("sysctl -w net.ipv6.conf.all.forwarding=1 net.ipv6.conf.all.forwarding=0")
	require.Empty(t, route(), "forwarding alone costs the route")
	learn()

	h.MustApply(sysctlDual)
	assert.Contains(t, route(), "via fe80::1 dev eth0.100 proto ra")
	assert.Equal(t, "1", sysctlValue(h, "net.ipv6.conf.all.forwarding"))

	// The setting stays while the route is away, so that it can come back.
	h.Sh("ip -6 route del default")
	assert.False(t, h.MustApply(sysctlDual).Changed)
	learn()
}

// SELinux labels a file by the folder that it is created in, and a rename keeps the label.
func TestFilesAreCreatedInTheirFinalFolder(t *testing.T) {
	h := sysctlNode(t, nil)
	r := h.Apply(sysctlIPv4, "strace", "-f", "-z", "-s", "200", "-o", "/tmp/trace", "-e", "trace=openat,/^rename")
	require.False(t, r.Failed, r.Raw)
	trace := h.ReadFile("/tmp/trace")
	require.Contains(t, r.Acted("file"), sysctlDropIn)
	for _, file := range r.Acted("file") {
		rename := regexp.MustCompile(`rename\w*\([^"]*"([^"]+)", [^"]*"` + regexp.QuoteMeta(file) + `"`).FindStringSubmatch(trace)
		require.NotNil(t, rename, file)
		assert.Equal(t, path.Dir(file), path.Dir(rename[1]))
		assert.Regexp(t, regexp.QuoteMeta(rename[1])+`", [A-Z_|]*O_CREAT\|O_EXCL`, trace)
	}
}
