package main_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

// onTheNode runs the command as an operator does, and returns what it prints and its exit code.
func onTheNode(t *testing.T, h *lab.Host, words ...string) (string, int) {
	t.Helper()
	h.InstallModule()
	command := h.Command(append([]string{lab.ModulePath}, words...)...)
	out, _ := command.CombinedOutput()
	return string(out), command.ProcessState.ExitCode()
}

// requireInManual keeps a page's sample output true.
func requireInManual(t *testing.T, page, command, output string) {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	require.NoError(t, err)
	require.Contains(t, string(text), "# "+command+"\n"+output)
}

func TestTheCommandFindsAndMendsDrift(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	original := h.Fingerprint()
	h.MustApply(lab.Args{
		"kube_version": "1.34", "kube_installer": "kubeadm", "kube_proxy_mode": "nftables", "kube_network_plugin": "flannel", "network_dataplane": "nftables",
		"additional_sysctl": lab.Args{"net.core.somaxconn": 8192},
	})
	prepared := h.Fingerprint()
	expect := func(verb string, code int) string {
		t.Helper()
		out, got := onTheNode(t, h, verb)
		require.Equal(t, code, got, out)
		requireInManual(t, "command.md", "kube_netprep "+verb, out)
		return out
	}
	expect("--check", 0)

	h.Sh("sysctl -w net.core.somaxconn=128")
	drifted := h.Fingerprint()
	assert.Contains(t, expect("--check", 1), "net.core.somaxconn")
	requireSameHost(t, drifted, h.Fingerprint())
	expect("--apply", 0)
	requireSameHost(t, prepared, h.Fingerprint())

	out, code := onTheNode(t, h, "--reset")
	assert.Zero(t, code, out)
	requireSameHost(t, original, h.Fingerprint())
}

func TestOptionsAreLaidOverTheRecordedOnes(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	asJSON := func(words ...string) lab.Result {
		out, _ := onTheNode(t, h, append(words, "--json")...)
		return lab.ParseResult(t, []byte(out))
	}
	assert.True(t, asJSON("kube_proxy_mode=nftables", "--apply", "additional_sysctl=net.core.somaxconn=8192", "remove_stale=yes").Ready)
	assert.Equal(t, "600 root", h.Sh("stat -c '%a %U' "+node.OptionsFile))
	assert.JSONEq(t, `{"kube_proxy_mode": "nftables", "additional_sysctl": [{"name": "net.core.somaxconn", "value": "8192"}]}`, h.ReadFile(node.OptionsFile))

	other := asJSON("--check", "kube_proxy_mode=iptables")
	assert.Equal(t, "iptables 8192", other.ProxyMode+" "+other.Need("net.core.somaxconn").Value)
	assert.Equal(t, []string{"net.core.somaxconn"}, asJSON("--check", "additional_sysctl=").Acted("sysctl"))
	assert.True(t, asJSON("--check").Ready, "a check records nothing")

	assert.True(t, asJSON("--apply", "additional_sysctl=net.no.such=1").Failed)
	assert.True(t, asJSON("--check").Ready, "nor does a refusal")

	h.Sh("cp /usr/bin/sleep /tmp/kubelet; /tmp/kubelet 600 >/dev/null 2>&1 &" + "\n" + lab.Until("pgrep -x kubelet"))
	h.MustApply(lab.Args{"ignore_findings": "firewall_blocks"})
	require.Contains(t, h.ReadFile(node.OptionsFile), "firewall_blocks")
	h.MustApply(nil)
	assert.Contains(t, h.ReadFile(node.OptionsFile), "somaxconn", "a run that only adds forgets no need")
	assert.NotContains(t, h.ReadFile(node.OptionsFile), "firewall_blocks", "but it forgets a waiver")

	out, err := h.Try(lab.Quote(inUseAsUser...) + " " + lab.ModulePath + " --check")
	assert.Error(t, err)
	assert.Contains(t, out, "run this with sudo")
}

func TestTheCommandRefusesWhatItWouldHaveToGuess(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	h.MustApply(withSysctls(lab.Args{"net.core.somaxconn": 8192}))
	h.Sh("rm " + node.OptionsFile)
	before := h.Fingerprint()
	for _, c := range []struct {
		line, says string
		code       int
	}{
		{"--apply", "its options are not on record", 1},
		{"--apply verify=always", "its options are not on record", 1},
		{"--apply kube_proxy_mode=iptables remove_stale=true", "its options are not on record", 1},
		{"--check state=absent", "A reset would make", 1},
		{"--check", "No options are on record", 1},
		{"--apply kube_proxy_mod=ipvs", "did you mean kube_proxy_mode", 1},
		{"--apply _ansible_check_mode=true", "Unsupported parameters", 1},
		{"--check --reset", "cannot be given together", 2},
		{"--apply --dry-run", "neither a flag nor an option", 2},
		{"--apply live=yes live=no", "given twice", 2},
		{"--json live=no", "is needed", 2},
	} {
		out, code := onTheNode(t, h, strings.Fields(c.line)...)
		assert.Equal(t, c.code, code, c.line)
		assert.Contains(t, out, c.says, c.line)
	}
	requireSameHost(t, before, h.Fingerprint())
}

func TestAnImageIsCheckedLiveAtItsFirstBoot(t *testing.T) {
	h := lab.Node(t, lab.With("kernel", "tools"))
	h.WriteFile("/etc/sysctl.d/50-\x1b[2J.conf", "net.ipv4.ip_forward = 0\n")
	out, code := onTheNode(t, h, "--apply", "live=false", "kube_proxy_mode=nftables")
	require.Zero(t, code, out)
	assert.Contains(t, out, "/etc/sysctl.d/50-?[2J.conf", "a file's name cannot steer the terminal")
	out, _ = onTheNode(t, h, "--check")
	assert.Contains(t, out, "sysctl net.ipv4.ip_forward", "this root has not booted yet")
}

func TestTheTraceComesWithThreeVs(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	assert.NotContains(t, h.Check(lab.Args{"_ansible_verbosity": 2}).Raw, `"trace"`)
	trace := h.MustApply(lab.Args{"_ansible_verbosity": 3}).Raw
	for _, entry := range []string{`"observe","subject":"our files"`, `"change","subject":"net.ipv4.ip_forward"`, `"test","subject":"the kernel`} {
		assert.Contains(t, trace, `{"phase":`+entry)
	}
}

func TestTheManualShowsWhatTheCommandPrintsOfABlockingRule(t *testing.T) {
	h := lab.Node(t, lab.With("tools"))
	h.MustApply(lab.Args{
		"kube_version": "1.34", "kube_installer": "kubeadm", "kube_network_plugin": "flannel", "network_dataplane": "iptables", "kube_pods_subnet": "10.244.0.0/16",
	})
	h.Sh("iptables -A FORWARD -j REJECT")
	out, code := onTheNode(t, h, "--check")
	assert.Equal(t, 1, code)
	page, err := os.ReadFile("../../docs/host-path-test.md")
	require.NoError(t, err)
	// The page breaks the long lines.
	assert.Contains(t, strings.Join(strings.Fields(string(page)), " "), strings.Join(strings.Fields(out), " "), out)
}
