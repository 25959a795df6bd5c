//go:build bench

package bench_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
	"kube_netprep/molecule/lab/kube"
)

const doctor = "kube_netprep.node.doctor"

func TestDoctorOnTheRealCluster(t *testing.T) {
	c := kube.Start(t, kube.Options{})
	timed := func(playbook string) time.Duration {
		began := time.Now()
		c.Playbook(playbook, "-e", "kube_netprep_doctor_fail=false").Succeeded()
		return time.Since(began)
	}
	output := c.Playbook(doctor, "-vvv").Succeeded().Output
	operations := len(regexp.MustCompile(`(?m)^<node\d+> SSH: EXEC `).FindAllString(output, -1))
	require.NotZero(t, operations)
	atMost(t, "doctor, connection operations for each host", float64(operations)/float64(len(c.Nodes)), 3)

	var doctors, tests []time.Duration
	for range 5 {
		doctors, tests = append(doctors, timed(doctor)), append(tests, timed(connectivity))
	}
	t.Logf("the connectivity test takes %v and the doctor %v", middle(tests).Round(time.Second/10), middle(doctors).Round(time.Second/10))
	atMost(t, "doctor, time against the connectivity test", ratio(middle(doctors), middle(tests)), 1.5)

	for name, plant := range map[string]func(){
		"the tunnel's port is dropped":  func() { c.Switch.DropTo(c.Nodes[1], "udp dport 8472") },
		"a node is cut off":             func() { c.Switch.DropTo(c.Nodes[1], lab.Everything) },
		"the upstream resolver is dead": func() { c.Switch.DropFrom(c.Nodes[0], "udp dport 53"); c.StopResolver() },
	} {
		plant()
		atMost(t, "doctor, more seconds when "+name, (timed(doctor) - middle(doctors)).Seconds(), 15)
		c.Mend()
	}
}

func TestDoctorOfHundredNodes(t *testing.T) {
	c := newController(t)
	_, nodes, inventory, flags := preparedNetwork(t, c, 100)
	test := c.run(t, inventory, connectivity, flags...)
	cluster.Imitate("calico", 2, nodes...)
	flags = append(flags, "--extra-vars=kube_netprep_doctor_fail=false")
	healthy := c.run(t, inventory, doctor, flags...)
	assert.Contains(t, healthy.output, "The cluster's network works, as far as it could be tested.\n\nExamined 100 nodes, 200 pods")
	t.Logf("the connectivity test takes %v and the doctor %v", test.wall.Round(time.Second/10), healthy.wall.Round(time.Second/10))
	atMost(t, "doctor of 100 nodes, time against the connectivity test", ratio(healthy.wall, test.wall), 1.5)

	for _, h := range nodes {
		h.Sh("iptables -A FORWARD -p udp -j REJECT")
	}
	_, report, _ := strings.Cut(c.run(t, inventory, doctor, flags...).output, "The cluster's network is broken")
	report, _, _ = strings.Cut(report, "\nok: ")
	t.Log(report)
	assert.Contains(t, report, ": 1 cause found.\n\nerror firewall_blocks: node[1:100]\n")
	atMost(t, "doctor, lines of the report on 100 nodes with one fault", float64(strings.Count(report, "\n")), 24)
}

func TestDoctorOnAFullNode(t *testing.T) {
	f := netfiltertest.IPv4
	for mode, fill := range map[string]func(int) string{
		"nftables": f.NFTablesMode,
		"iptables": func(services int) string {
			return strings.ReplaceAll(f.IPTablesMode("nft", services), " --noflush", "")
		},
	} {
		t.Run(mode, func(t *testing.T) {
			filled := func(pods, services int) (*lab.Host, program) {
				h := measuredNode(t)
				h.InstallModule()
				cluster.Imitate("flannel", pods, h)
				netfiltertest.Load(h, fill(services))
				h.Sh("cp /usr/bin/sleep /run/kube-proxy; /run/kube-proxy 3600 </dev/null >/dev/null 2>&1 &")
				run := program{h, "/usr/bin/time -o /run/peak -f %M " + lab.ModulePath + " --doctor"}
				require.Contains(t, h.Sh(lab.ModulePath+" --doctor"), fmt.Sprintf("%d pods, %d Service ports", pods, services))
				return h, run
			}
			_, small := filled(25, manyServices/10)
			h, large := filled(250, manyServices)
			tenth, whole := inTurns(t, 9, small, large)
			kibibytes, err := strconv.ParseFloat(h.Sh("cat /run/peak"), 64)
			require.NoError(t, err)
			t.Logf("the doctor takes %v for 250 pods and %d Services, and %v for a tenth of them", whole, manyServices, tenth)
			atMost(t, "doctor on a full node, MB", kibibytes*1024/megabyte, 100)
			atMost(t, "doctor on a full node, time against a tenth", ratio(whole, tenth), 12)
		})
	}
}
