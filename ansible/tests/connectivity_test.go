package tests_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
)

const connectivityPlaybook = "kube_netprep.node.connectivity"

// flannelCluster is a dual-stack cluster over VXLAN, whose first node is the control plane.
const flannelCluster = `
[kube_control_plane]
a
[etcd]
a
[kube_node]
a
b
c
[all:vars]
kube_network_plugin=flannel
kube_proxy_mode=nftables
ipv6_stack=true
kube_pods_subnet=` + cluster.PodSubnet + `
`

type networkFinding struct {
	Code, Severity, Message, Fix string
	Hosts                        []string
}

// networkReport is the JSON report, beside the run that wrote it.
type networkReport struct {
	lab.Outcome `json:"-"`
	t           *testing.T
	OK          bool
	Pairs       int
	PathMTU     int `json:"path_mtu"`
	PodMTU      int `json:"pod_mtu"`
	Findings    []networkFinding
	Checks      []struct{ Name, Outcome, Reason string }
	Untested    string
}

// outcomeOf is that of a check. It is empty when the report has no such check.
func (r networkReport) outcomeOf(name string) string {
	for _, check := range r.Checks {
		if check.Name == name {
			return check.Outcome
		}
	}
	return ""
}

// testNetwork runs the playbook, and requires that it fails exactly when the report is not ok.
func (c controller) testNetwork(args ...string) networkReport {
	c.t.Helper()
	file := filepath.Join(c.t.TempDir(), "report.json")
	report := networkReport{t: c.t, Outcome: c.playbook(connectivityPlaybook, append(args, "-e", "kube_netprep_connectivity_json="+file)...)}
	text, err := os.ReadFile(file)
	require.NoError(c.t, err, report.Output)
	require.NoError(c.t, json.Unmarshal(text, &report))
	require.Equal(c.t, report.OK, report.Status == 0, report.Output)
	c.t.Log(string(text))
	return report
}

// only requires exactly one finding, with this code and these hosts.
func (r networkReport) only(code string, hosts ...string) networkFinding {
	r.t.Helper()
	require.Len(r.t, r.Findings, 1, r.Output)
	require.Equal(r.t, code, r.Findings[0].Code, r.Output)
	require.Equal(r.t, hosts, r.Findings[0].Hosts, r.Output)
	return r.Findings[0]
}

// says reports whether a finding with one of the codes has the text in its message.
func (r networkReport) says(text string, codes ...string) bool {
	return slices.ContainsFunc(r.Findings, func(f networkFinding) bool {
		return slices.Contains(codes, f.Code) && strings.Contains(f.Message, text)
	})
}

// networkState is all that a responder could leave behind, but for files and sysctls.
func networkState(h *lab.Host) string {
	return h.Sh(`ip -brief link; ip route show table all | grep -v 'fe80\|expires'; nft list tables
		ss -Htuwxln0 | grep -v sshd | sed 's/  */ /g' | sort; grep -l 'connectivity-respon[d]er' /proc/[0-9]*/cmdline 2>/dev/null || true`)
}

func setMTU(h *lab.Host, mtu int) (mend func()) {
	h.Sh(fmt.Sprint("ip link set eth0 mtu ", mtu))
	return func() { h.Sh("ip link set eth0 mtu 1500") }
}

// networkFault lies between the nodes a and b.
type networkFault struct {
	name  string
	plant func() (mend func())
	code  string
	hosts []string
	texts []string
}

func networkFaults(network *lab.Switch, a, b *lab.Host) []networkFault {
	return []networkFault{
		{"a port dropped in one direction", func() func() {
			return network.DropFrom(a, "ip daddr "+b.IPv4()+" tcp dport 10250", "ip6 daddr "+b.IPv6()+" tcp dport 10250")
		}, "flow_blocked", []string{"a", "b"}, []string{"from a to b: 10250/tcp", "lost in the network"}},
		{"the tunnel's port dropped", func() func() { return network.DropTo(b, "udp dport 8472") },
			"flow_blocked", []string{"b"}, []string{"from every other node to b: 8472/udp (the vxlan tunnel)", "lost in the network"}},
		{"TCP dropped inside the tunnel", func() func() { return network.DropFrom(a, lab.TCPInVXLAN(8472)) },
			"tunnel_broken", []string{"a"}, []string{"although UDP does", "eth0 (driver veth", "tx-udp_tnl-segmentation on"}},
		{"an MTU black hole", func() func() { return network.DropFrom(a, lab.LongerThan(1400)) },
			"mtu_black_hole", []string{"a"}, []string{"more than 1400 bytes", "from a to every other node"}},
		{"unequal MTUs", func() func() { return setMTU(b, 1400) },
			"mtu_mismatch", []string{"b"}, []string{"1500 on a, c and 1400 on b"}},
		{"a node cut off", func() func() { return network.DropFrom(b, lab.Everything) },
			"peer_unreachable", []string{"b"}, []string{"between b and every other node", "lost in the network"}},
	}
}

// The test predicts on empty nodes. A cluster is then built on them, and meets the same faults.
func TestConnectivityNamesEachFaultAndARealClusterAgrees(t *testing.T) {
	t.Parallel()
	network := lab.NewSwitch(t, cluster.WithCNI)
	nodes := network.Nodes("a", "b", "c")
	a, b := nodes[0], nodes[1]
	c := installed(t, newest, nodes...).grouped(flannelCluster)
	prepared := c.playbook("kube_netprep.node.prepare").Succeeded()

	files, state := a.Fingerprint(), networkState(a)
	healthy := c.testNetwork()
	require.Empty(t, healthy.Findings, healthy.Output)
	assert.Equal(t, []int{6, 1500, 1430}, []int{healthy.Pairs, healthy.PathMTU, healthy.PodMTU})
	assert.Contains(t, healthy.Output, "The network between the nodes works: 6 pairs tested.")
	assert.Contains(t, healthy.Output, "\nNothing was left untested.\n")
	assert.Equal(t, state, networkState(a))
	assert.Equal(t, files, a.Fingerprint())

	faults, predictions := networkFaults(network, a, b), map[string]networkReport{}
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			defer fault.plant()()
			report := c.in(t).testNetwork()
			predictions[fault.name] = report
			finding := report.only(fault.code, fault.hosts...)
			assert.Equal(t, fault.code == "mtu_mismatch", report.OK)
			for _, text := range fault.texts {
				assert.Contains(t, finding.Message, text)
			}
		})
	}

	overlay := cluster.StartOverlay(t, nodes...)
	for _, h := range nodes {
		overlay.StartProxy(h, prepared.Result(prepareTask, h.Name).KubeProxyConfig)
		// This stands in for kubelet, which cannot run on a namespace node.
		h.Sh(`socat -t 60 TCP6-LISTEN:10250,fork,reuseaddr,ipv6only=0 'EXEC:wc -c' </dev/null >/dev/null 2>&1 &
			echo $! >/run/kubelet.pid
			` + lab.Until(`grep -q ':280A ' /proc/net/tcp6`))
	}
	t.Run("beside the running cluster", func(t *testing.T) {
		state := networkState(b)
		var report networkReport
		overlay.AssertServesDuring(func() { report = c.in(t).testNetwork() })
		assert.True(t, report.OK)
		assert.Equal(t, 6, report.Pairs)
		for _, finding := range report.Findings {
			assert.Equal(t, "not_tested", finding.Code)
		}
		assert.Equal(t, "untested", report.outcomeOf("flow/30000-32767-tcp"))
		assert.Equal(t, "passed", report.outcomeOf("flow/10250-tcp"))
		assert.False(t, report.says("vxlan tunnel.", "not_tested") || report.says("tunnel over IPv4", "not_tested"))
		assert.Contains(t, report.Output, "works, as far as it could be tested")
		assert.Contains(t, report.Untested, "Pods and Services were not tested: run the doctor.")
		assert.Equal(t, state, networkState(b))
	})

	setPodMTU := func(mtu string) {
		for _, h := range nodes {
			h.Sh("ip -netns pod link set eth0 mtu " + mtu)
		}
	}
	for name, report := range predictions {
		t.Run("the cluster under "+name, func(t *testing.T) {
			defer faults[slices.IndexFunc(faults, func(f networkFault) bool { return f.name == name })].plant()()
			// Each node takes the MTU from its own interface, as flannel does.
			setPodMTU("$(($(cat /sys/class/net/eth0/mtu) - 50))")
			serviceFails := report.says("", "peer_unreachable", "tunnel_broken", "mtu_black_hole") || report.says("tunnel", "flow_blocked")
			kubeletFails := report.says("", "peer_unreachable") || report.says("10250/tcp", "flow_blocked")
			assertFails(t, serviceFails, cluster.CallFromPod, a, overlay.Service(b), 200_000)
			assertFails(t, kubeletFails, cluster.Call, a, b.IPv4()+":10250", 100)
			if report.says("", "mtu_black_hole", "mtu_mismatch") {
				setPodMTU(fmt.Sprint(report.PodMTU))
				assertFails(t, false, cluster.CallFromPod, a, overlay.Service(b), 200_000)
			}
		})
	}

	t.Run("a fault beside the running cluster", func(t *testing.T) {
		defer network.DropFrom(a, lab.TCPInVXLAN(8472))()
		defer network.DropTo(b, "tcp dport 10250")()
		report := c.in(t).testNetwork()
		assert.True(t, report.says("between a and every other node", "tunnel_broken"))
		assert.True(t, report.says("to b: 10250/tcp", "flow_blocked"))
	})

	t.Run("a node in use whose kubelet is down", func(t *testing.T) {
		b.Sh(`kill $(cat /run/kubelet.pid); ` + lab.Until(`! grep -q ':280A 0* *[0:]* 0A ' /proc/net/tcp6`))
		report := c.in(t).testNetwork()
		assert.False(t, report.OK)
		assert.Equal(t, []any{"component_down", []string{"b"}}, []any{report.Findings[0].Code, report.Findings[0].Hosts})
	})
}

func TestConnectivityRequiresOnlyWhatTheClusterNeeds(t *testing.T) {
	t.Parallel()
	network := lab.NewSwitch(t, lab.With("tools"))
	nodes := network.Nodes("a", "b", "c")
	a, b := nodes[0], nodes[1]
	c := installed(t, newest, nodes...).grouped(flannelCluster + "flannel_backend_type=host-gw\nipv6_stack=false\n")
	for i, h := range nodes {
		// A running flannel masquerades every pod address but those of its own node.
		h.Sh(fmt.Sprintf("iptables -t nat -A POSTROUTING -s 10.244.%d.0/24 -j RETURN; iptables -t nat -A POSTROUTING -s %s -j MASQUERADE", i+1, cluster.PodSubnet))
	}
	network.DropTo(a, "tcp dport 2379-2380")
	network.DropTo(b, "th dport 30000-32767")

	healthy := c.testNetwork()
	assert.True(t, healthy.OK, healthy.Output)
	assert.Equal(t, "passed", healthy.outcomeOf("path/pod-addresses"))
	assert.Equal(t, "untested", healthy.outcomeOf("flow/30000-32767-tcp"))

	network.DropFrom(b, "ip saddr "+cluster.PodSubnet)
	waiving := `{"kube_netprep_options": {"ignore_findings": ["tunnel_broken"], "additional_flows": [{"protocol": "tcp", "ports": "9100", "from": "nodes"}]}}`
	waived := c.testNetwork("-e", waiving)
	assert.True(t, waived.OK, waived.Output)
	assert.Equal(t, "failed", waived.outcomeOf("path/pod-addresses"))
	assert.Equal(t, "passed", waived.outcomeOf("flow/9100-tcp"))
	assert.Contains(t, waived.Output, "has only faults that are waived")

	network.DropTo(b, "tcp dport 9100")
	broken := c.testNetwork("-e", waiving)
	assert.False(t, broken.OK)
	assert.Equal(t, "failed", broken.outcomeOf("flow/9100-tcp"))
}

func assertFails(t *testing.T, fails bool, call func(*lab.Host, string, int, time.Duration) error, from *lab.Host, target string, bytes int) {
	t.Helper()
	if fails {
		assert.Error(t, call(from, target, bytes, cluster.Briefly), "the test said that %s would fail", target)
	} else {
		assert.NoError(t, call(from, target, bytes, cluster.Patiently), "the test said that %s would work", target)
	}
}
