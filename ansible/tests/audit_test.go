package tests_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const auditPlaybook = "kube_netprep.node.audit"

func totals(o lab.Outcome) map[string]any {
	var stats map[string]map[string]any
	o.Decode("stats", "all", &stats)
	return stats["kube_netprep_audit"]
}

func TestTheAuditReportsEveryHostAndThenFails(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		ready, drifted, blocked := node(t, "ready"), node(t, "drifted"), node(t, "blocked")
		hosts := []*lab.Host{ready, drifted, blocked, node(t, "undefined"), node(t, "mistyped")}
		ready.MustApply(nil)
		runKubeProxy(t, ready, "iptables")
		const hostile = "<b>{{ 6*7 }}|[x](y)`\x1b[2J"
		drifted.WriteFile("/etc/os-release", "ID=debian\nPRETTY_NAME='"+hostile+"'\n")
		withoutKernelOption(blocked, "CONFIG_NFT_FIB_IPV4")
		blocked.WriteFile("/etc/sysctl.d/zzz.conf", "net.ipv4.ip_forward = 0\n")
		fingerprints := func() (all string) {
			for _, h := range hosts {
				all += h.Fingerprint()
			}
			return all
		}
		before := fingerprints()

		c := installed(t, version, hosts...).grouped(unreachable + `undefined kube_version="{{ nothing }}"
mistyped kube_network_plugin=calcio`)
		o := c.playbook(auditPlaybook, "-e", "kube_netprep_audit_json=out/audit.json kube_netprep_audit_markdown=out/audit.md").
			Failed("6 hosts: 1 ready, 1 drifted, 3 blocked, 1 unreachable.", "Can this cluster move to nftables? no", "nftables on blocked")
		assert.Equal(t, before, fingerprints())
		assert.Empty(t, o.Changes())
		verdicts := o.Statuses("Fail if the host is unreachable, is blocked or has drifted")
		assert.Equal(t, []string{"skipped", "failed", "failed"}, []string{verdicts["ready"], verdicts["drifted"], verdicts["gone"]})
		assert.Regexp(t, `\nready +1 +ready +0 +Debian .* iptables +iptables nftables\n`, o.Output)
		assert.NotContains(t, o.Output, "\x1b")
		assert.Equal(t, map[string]any{
			"hosts": 6.0, "ready": 1.0, "drifted": 1.0, "blocked": 3.0, "unreachable": 1.0, "waived": 0.0,
			"never_prepared": 2.0, "warnings": 0.0, "can_move_to_nftables": "no",
		}, totals(o))

		var report struct {
			Hosts    map[string]struct{ Status, Distribution string }
			Findings []struct {
				Code  string
				Hosts []string
			}
		}
		require.NoError(t, json.Unmarshal([]byte(sh(t, "cat", filepath.Join(c.home, "out/audit.json"))), &report))
		assert.Equal(t, "unreachable", report.Hosts["gone"].Status)
		assert.Contains(t, report.Hosts["drifted"].Distribution, "<b>{{ 6*7 }}|[x](y)")
		byCode := map[string][]string{}
		for _, cause := range report.Findings {
			byCode[cause.Code] = cause.Hosts
		}
		assert.ElementsMatch(t, []string{"mistyped", "undefined"}, byCode["not_examined"])
		assert.Equal(t, []string{"blocked"}, byCode["sysctl_conflict"])
		assert.Contains(t, sh(t, "cat", filepath.Join(c.home, "out/audit.md")), "| `` <b>{{ 6*7 }}¦[x](y)`")
	}, newest)
}

func TestTheAuditsExitStatus(t *testing.T) {
	t.Parallel()
	h := node(t, "node")
	c := installed(t, newest, h).grouped(unreachable)

	c.playbook(auditPlaybook, "--limit", "node").Failed("1 host: 1 drifted. 1 never prepared.", "Never prepared\n  On node: ")
	h.MustApply(nil)
	o := c.playbook(auditPlaybook, "--limit", "node").Succeeded()
	assert.Equal(t, "unknown", totals(o)["can_move_to_nftables"])
	assert.Contains(t, o.Output, "Can this cluster move to nftables? yes, for the hosts that were examined\n")
	assert.Contains(t, o.Output, "Not examined: gone.")
	assert.Contains(t, o.Output, "kube-proxy mode iptables (assumed)")

	h.Sh("sysctl -w net.ipv4.ip_forward=0")
	c.playbook(auditPlaybook, "--limit", "gone").Failed("1 host: 1 unreachable.")
	o = c.playbook(auditPlaybook, "-e", "kube_netprep_audit_fail=false").Succeeded()
	assert.Contains(t, o.Output, "Drifted\n  On node: net.ipv4.ip_forward is 0 and should be 1\n  Fix: run")
	assert.Equal(t, 1.0, totals(o)["unreachable"])
}
