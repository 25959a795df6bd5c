package switching_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

func TestMain(m *testing.M) { os.Exit(kube.Main(m)) }

const playbook = "kube_netprep.node.switch_mode"

var usual = kube.Options{Firewall: kube.UFW, Mode: "iptables", DualStack: true}

// summary is the fact kube_netprep_switch.
type summary struct {
	Outcome string
	Nodes   map[string]struct {
		Restart, Gap float64
		Held         int
	}
}

func summaryOf(o lab.Outcome) (s summary) {
	o.Fact("kube_netprep_switch", &s)
	return s
}

// to is the cluster with an inventory that asks for a mode. Its kube-proxies get ample time.
func to(c *kube.Cluster, mode string) *kube.Cluster {
	return c.With(lab.Args{"kube_proxy_mode": mode, "kube_netprep_switch_timeout": 120})
}

func modes(c *kube.Cluster) (running []string) {
	for _, h := range c.Joined() {
		running = append(running, c.ProxyMode(h))
	}
	return running
}

func everywhere(c *kube.Cluster, mode string) []string {
	return slices.Repeat([]string{mode}, len(c.Joined()))
}

// objects describes all of the cluster that a switch may touch. A pod counts by its owner, its template and its node.
func objects(c *kube.Cluster) string {
	return c.Nodes[0].Sh(`k() { kubectl -n kube-system get "$@"; echo; }
		k daemonset kube-proxy -o 'jsonpath={.metadata.labels} {.spec}'
		k configmap kube-proxy -o 'jsonpath={.metadata.labels} {.data.kubeconfig\.conf} {.data.config\.conf}'
		k nodes -o 'jsonpath={range .items[*]}{.metadata.labels} {.spec}{"\n"}{end}'
		k daemonsets,deployments,configmaps,controllerrevisions,services,secrets,serviceaccounts -o name | grep -v bootstrap-token
		k pods -l k8s-app=kube-proxy -o 'jsonpath={range .items[*]}{.metadata.generateName} {.metadata.labels.controller-revision-hash} {.spec.nodeName}{"\n"}{end}' | sort`)
}

func proxyPod(c *kube.Cluster, h *lab.Host) string {
	return c.Kubectl("-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-proxy", "--field-selector=spec.nodeName="+h.Name, "-o", "name")
}

func holds(h *lab.Host) string { return h.Sh("nft list tables | grep kube_netprep_hold || true") }

// assertEndsIn requires that the cluster is as it was before, but for the mode.
func assertEndsIn(t *testing.T, c *kube.Cluster, mode, before string) {
	t.Helper()
	want := strings.NewReplacer("\nmode: iptables\n", "\nmode: "+mode+"\n", "\nmode: nftables\n", "\nmode: "+mode+"\n").Replace(before)
	// Kubernetes may still be replacing a pod that was restarted during the switch.
	for deadline := time.Now().Add(lab.Patience); time.Now().Before(deadline); time.Sleep(time.Second) {
		if objects(c) == want && slices.Equal(everywhere(c, mode), modes(c)) {
			break
		}
	}
	require.Equal(t, want, objects(c))
	require.Equal(t, everywhere(c, mode), modes(c))
	for _, h := range c.Joined() {
		assert.Empty(t, holds(h), h.Name)
	}
	c.Works()
}

// The addresses of the Service that published makes.
const externalIP, balancerIP = "203.0.113.80", "203.0.113.81"

func published(t *testing.T, c *kube.Cluster) {
	c.Apply(`{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "published"}, "spec": {"type": "LoadBalancer", "selector": {"app": "web"},
		"allocateLoadBalancerNodePorts": false, "externalIPs": ["` + externalIP + `"], "ports": [{"port": 80, "targetPort": 8080}]}}`)
	t.Cleanup(func() { c.Kubectl("delete", "service", "published") })
	c.Kubectl("patch", "service", "published", "--subresource=status", "-p", `{"status": {"loadBalancer": {"ingress": [{"ip": "`+balancerIP+`"}]}}}`)
	for _, h := range c.Joined() {
		require.Eventually(t, func() bool { return len(c.Pod(h).Call(kube.Briefly, kube.TCP(balancerIP, "80"))) == 0 }, lab.Patience, time.Second)
	}
}

// assertNoCallFails keeps calling from a pod on each node and to each NodePort, over new connections and open ones.
func assertNoCallFails(t *testing.T, c *kube.Cluster, during func()) {
	t.Helper()
	var stops []func() []kube.Tally
	for i, h := range c.Joined() {
		// Each node takes another share of the kinds of call, which keeps the load low.
		fromPod := [][]string{{kube.TCP(externalIP, "80")}, {kube.TCP(balancerIP, "80"), kube.UDP(kube.WebIPv4, "80")}, {}}[i]
		fromClient := []string{kube.TCP(h.IPv4(), kube.NodePort), kube.Open(h.IPv4(), kube.NodePort)}
		if c.DualStack {
			fromPod, fromClient = append(fromPod, kube.TCP(kube.WebIPv6, "80")), append(fromClient, kube.TCP(h.IPv6(), kube.NodePort))
		}
		fromPod = append(fromPod, kube.TCP(kube.WebIPv4, "80"), kube.Open(kube.WebIPv4, "80"), kube.Lookup("web.default.svc.cluster.local"))
		stops = append(stops, c.Pod(h).Steady(t, fromPod...), kube.On(c.Client).Steady(t, fromClient...), kube.On(h).Steady(t, kube.TCP(kube.WebIPv4, "80")))
	}
	defer func() {
		var calls int
		var slowest time.Duration
		for _, stop := range stops {
			for _, tally := range stop() {
				assert.Zero(t, tally.Failed, "%+v", tally)
				assert.Greater(t, tally.Calls, 10, "%+v", tally)
				calls, slowest = calls+tally.Calls, max(slowest, tally.Slowest)
			}
		}
		t.Logf("%d calls, of which the slowest took %v", calls, slowest)
	}()
	during()
}

// barNFTables makes nftables mode fail on a node: another process owns the table that kube-proxy would write.
func barNFTables(t *testing.T, h *lab.Host) {
	h.Sh(`(echo 'add table ip kube-proxy { flags owner; }'; exec sleep inf) 2>/dev/null | nft -i >/dev/null 2>&1 &
		echo $! >/run/owner.pid
		` + lab.Until("nft list tables | grep -q 'ip kube-proxy'"))
	t.Cleanup(func() {
		h.Sh("kill $(cat /run/owner.pid); " + lab.Until("! nft list tables | grep -q 'ip kube-proxy'"))
	})
}
