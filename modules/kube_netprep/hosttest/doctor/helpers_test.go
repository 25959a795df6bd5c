package doctor

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/live"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/verdict"
	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

func TestMain(m *testing.M) { os.Exit(kube.Main(m)) }

const playbook = "kube_netprep.node.doctor"

// neverPrepared is a cluster that was installed by hand, and whose inventory has no variable.
func neverPrepared(t *testing.T) *kube.Cluster {
	c := kube.Shared(t, kube.Options{Unprepared: true}).Bare()
	// After an earlier test has stopped the API server, kube-proxy can take a minute to learn that it is back.
	for _, h := range c.Nodes {
		h.Sh(lab.Until("timeout 1 bash -c '</dev/tcp/10.96.0.1/443' 2>/dev/null"))
	}
	return c
}

type report struct {
	live.Diagnosis
	t      *testing.T
	output string
}

// consult runs the playbook, which must fail exactly when the report is not ok.
func consult(t *testing.T, c *kube.Cluster, args ...string) report {
	t.Helper()
	played := c.For(t).Playbook(playbook, args...)
	r := report{t: t, output: played.Output}
	played.Fact("kube_netprep_doctor", &r.Diagnosis)
	if r.OK {
		played.Succeeded()
	} else {
		played.Failed()
	}
	assert.Empty(t, played.Changes())
	_, text, _ := strings.Cut(played.Output, "\n"+r.Summary)
	text, _, _ = strings.Cut(text, "\nok: ")
	t.Log("\n" + r.Summary + text)
	return r
}

// consultAlone runs the command on one node.
func consultAlone(t *testing.T, h *lab.Host, args ...string) report {
	t.Helper()
	h.For(t).InstallModule()
	out, err := h.Command(append([]string{lab.ModulePath, "--doctor", "--json"}, args...)...).Output()
	r := report{t: t, output: string(out)}
	require.NoError(t, json.Unmarshal(out, &r.Diagnosis), r.output)
	require.Equal(t, r.OK, err == nil, r.output)
	return r
}

// alarms are the findings that are more than info.
func (r report) alarms() []verdict.Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f verdict.Finding) bool { return f.Severity == node.Info })
}

func (r report) isQuiet() report {
	r.t.Helper()
	assert.Empty(r.t, r.alarms())
	assert.True(r.t, r.OK)
	return r
}

// only requires one finding beside any infos, which is an error with this code on these hosts.
func (r report) only(code node.Code, hosts ...string) verdict.Finding {
	r.t.Helper()
	require.Len(r.t, r.alarms(), 1)
	found := r.alarms()[0]
	require.Equal(r.t, []any{code, node.Error, hosts}, []any{found.Code, found.Severity, found.Hosts}, found.Message)
	return found
}

func (r report) outcome(check string) node.CheckOutcome {
	for _, c := range r.Checks {
		if c.Name == check {
			return c.Outcome
		}
	}
	return ""
}

// commandsOf returns what a fix says to run, or nothing.
func commandsOf(f verdict.Finding) string {
	_, commands, _ := strings.Cut(strings.Replace(f.Fix, "Run: ", "run: ", 1), "run: ")
	return commands
}

// paste runs a fix where it says to.
func paste(t *testing.T, c *kube.Cluster, f verdict.Finding) {
	t.Helper()
	commands := commandsOf(f)
	require.NotEmpty(t, commands, f.Fix)
	for i, h := range c.Nodes {
		if ofCluster := strings.HasPrefix(commands, "kubectl"); ofCluster && i == 0 || !ofCluster && slices.Contains(f.Hosts, h.Name) {
			h.For(t).Sh(commands)
		}
	}
}

// subnetOf is the node's IPv4 pod subnet.
func subnetOf(h *lab.Host) string {
	return h.Sh("ip -4 route show dev cni0 proto kernel | cut -d' ' -f1")
}

// vethOf is the node's end of a pod's interface.
func vethOf(pod kube.Place) string {
	return pod.Host.Sh(`index=$(nsenter --net=` + pod.Namespace + ` ip -o link show eth0 | grep -oP '@if\K\d+'); ip -o link | grep -oP "^$index: \K[^@]+"`)
}

// replacePod deletes a node's web pod, and waits until its successor serves.
func replacePod(c *kube.Cluster, h *lab.Host) {
	c.Kubectl("delete", "pod", c.Pod(h).Name)
	c.Kubectl("rollout", "status", "daemonset/web", "--timeout=5m")
}

// nftFault adds a table that the cluster's Mend removes.
func nftFault(h *lab.Host, hook, rule string) {
	h.Sh("nft " + lab.Quote("table inet fault { chain "+hook+" { type filter hook "+hook+" priority 0; "+rule+"; }; }"))
}
