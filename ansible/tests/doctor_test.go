package tests_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
)

// doctorReport has the same findings and checks as that of the connectivity test.
type doctorReport struct {
	networkReport
	Summary string
	Judged  struct{ Plugin, Installer string }
}

func (c controller) consult(args ...string) doctorReport {
	c.t.Helper()
	file := filepath.Join(c.t.TempDir(), "report.json")
	var report doctorReport
	report.t = c.t
	report.Outcome = c.playbook("kube_netprep.node.doctor", append(args, "-e", "kube_netprep_doctor_json="+file)...)
	text, err := os.ReadFile(file)
	require.NoError(c.t, err, report.Output)
	require.NoError(c.t, json.Unmarshal(text, &report))
	require.Equal(c.t, report.OK, report.Status == 0, report.Output)
	c.t.Log(report.Summary, report.Findings, report.Untested)
	return report
}

func (r doctorReport) codes() (codes []string) {
	for _, f := range r.Findings {
		codes = append(codes, f.Code+" "+strings.Join(f.Hosts, ","))
	}
	return codes
}

func imitated(t *testing.T, version, plugin string) (controller, *lab.Switch, []*lab.Host) {
	network := lab.NewSwitch(t, lab.With("tools"))
	nodes := network.Nodes("a", "b", "c")
	cluster.Imitate(plugin, 2, nodes...)
	return installed(t, version, nodes...), network, nodes
}

// denyIngress gives pods of a node with Calico's layout the chains of a policy that admits nothing.
func denyIngress(h *lab.Host, pods ...int) {
	h.Sh("iptables -N cali-FORWARD 2>/dev/null && iptables -I FORWARD -j cali-FORWARD || true")
	for _, pod := range pods {
		h.Sh(fmt.Sprintf(`link=cali%011x; iptables -N cali-tw-$link; iptables -A cali-FORWARD -o $link -j cali-tw-$link
			iptables -A cali-tw-$link -m conntrack --ctstate ESTABLISHED -j ACCEPT; iptables -A cali-tw-$link -j DROP`, pod))
	}
}

func runFix(h *lab.Host, finding networkFinding) {
	h.Sh(finding.Fix[strings.Index(finding.Fix, "run: ")+len("run: "):])
}

func TestTheDoctorTellsCalicosPoliciesFromItsFaults(t *testing.T) {
	t.Parallel()
	c, _, nodes := imitated(t, oldest, "calico")
	b := nodes[1]

	denyIngress(b, 1)
	oneClosed := c.consult()
	assert.Equal(t, "calico", oneClosed.Judged.Plugin)
	assert.Equal(t, []string{"policy_blocks b"}, oneClosed.codes())
	assert.Equal(t, "passed", oneClosed.outcomeOf("pods/tcp"), "another pod was tried")
	assert.Equal(t, "untested", oneClosed.outcomeOf("dns/service"))
	assert.Contains(t, oneClosed.Summary, "as far as it could be tested")

	// No packet can show the lost route now.
	denyIngress(b, 2)
	denyIngress(nodes[2], 1, 2)
	b.Sh("ip route delete 10.244.3.0/26")
	lost := c.consult()
	require.Equal(t, []string{"pod_route_broken b", "policy_blocks b,c"}, lost.codes())
	runFix(b, lost.Findings[0])

	closed := c.consult("-e", "kube_netprep_doctor_pod=team-1/app-1 kube_netprep_doctor_target=10.244.2.2:80")
	assert.True(t, closed.OK, closed.Output)
	assert.Equal(t, "untested", closed.outcomeOf("pods/tcp"))
	assert.Contains(t, closed.Summary, "10.244.2.2:80 fails: see policy_blocks on b.")
	assert.True(t, closed.says("to 10.244.2.2:80 on b. On b that is rule 2 (drop) in chain cali-tw-cali00000000001", "policy_blocks"), closed.Output)
}

func TestTheDoctorKnowsOtherLayouts(t *testing.T) {
	t.Parallel()
	for _, plugin := range map[bool][]string{false: {"kube-router"}, true: {"kube-router", "canal"}}[full] {
		t.Run(plugin, func(t *testing.T) {
			c, network, nodes := imitated(t, newest, plugin)
			healthy := c.consult()
			assert.Equal(t, plugin, healthy.Judged.Plugin)
			assert.Empty(t, healthy.Findings)
			assert.Equal(t, []string{"passed", "passed"}, []string{healthy.outcomeOf("pods/large-packets"), healthy.outcomeOf("pods/routes")})

			nodes[1].Sh("ip route delete 10.244.3.0/24")
			lost := c.consult()
			require.Equal(t, []string{"pod_route_broken b"}, lost.codes())
			runFix(nodes[1], lost.Findings[0])
			if plugin == "kube-router" {
				network.DropFrom(nodes[0], "ip saddr "+cluster.PodSubnet)
				assert.Equal(t, []string{"tunnel_broken a"}, c.consult().codes(), "the network checks source addresses, and the route is back")
			} else {
				assert.Empty(t, c.consult().Findings)
			}
		})
	}
}

func TestTheDoctorNamesARuleOfLegacyIPTables(t *testing.T) {
	t.Parallel()
	c, _, nodes := imitated(t, newest, "flannel")
	nodes[1].Sh("iptables-legacy -A FORWARD -p icmp -j ACCEPT; iptables-legacy -A FORWARD -j DROP")
	broken := c.consult()
	require.Equal(t, []string{"firewall_blocks b"}, broken.codes())
	assert.Contains(t, broken.Findings[0].Message, "rule 2 (drop) in chain FORWARD of iptables-legacy")
	runFix(nodes[1], broken.Findings[0])
	assert.Empty(t, c.consult().Findings)
}

func TestTheDoctorSaysWhatItCouldNotExamine(t *testing.T) {
	t.Parallel()
	network := lab.NewSwitch(t, lab.With("tools"))
	nodes := network.Nodes("a", "b", "c", "gone", "bastion")
	cluster.Imitate("flannel", 1, nodes[:4]...)
	c := installed(t, stable, nodes...).with("ANSIBLE_PIPELINING=false", "ANSIBLE_FORKS=2")
	require.NoError(t, nodes[3].Stop())
	nodes[2].Sh("ip netns delete cni-1")
	// A cache outlives its pods, and anybody who can name a pod can put anything there.
	nodes[0].Sh(`cd /var/lib/cni/results; echo '{"cniArgs": [' >broken; mkfifo /run/pipe; sed 's,/var/run/netns/cni-1,/run/pipe,' pods-1-eth0 >pipe
		sed 's,/var/run/netns/cni-1,/etc/passwd,' pods-1-eth0 >file`)
	nodes[1].Sh(`sed -i 's,app-2,{{ 6 * 7 }}$(id)\\u001b[2J\\n# x,' /var/lib/cni/results/pods-1-eth0; ip -netns cni-1 route delete default`)

	markdown := filepath.Join(t.TempDir(), "report.md")
	report := c.consult("-e", "kube_netprep_doctor_markdown="+markdown)
	require.Equal(t, []string{"pod_unreachable b", "unreachable gone"}, report.codes(), report.Output)
	assert.Contains(t, report.Findings[0].Fix, `-- '{{ 6 * 7 }}$(id)`)
	assert.NotContains(t, report.Output, "\x1b[2J")
	assert.Equal(t, "untested", report.outcomeOf("hosts/all"))
	written, err := os.ReadFile(markdown)
	require.NoError(t, err)
	assert.NotContains(t, string(written), "\n# x")

	noCluster := c.consult("--limit", "bastion")
	assert.Equal(t, "not_examined", noCluster.Findings[0].Code, noCluster.Output)
	assert.True(t, c.consult("--check").says("check mode sends no packet", "not_tested"))
}
