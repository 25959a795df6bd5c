package cluster

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

var (
	//go:embed network.sh
	networkScript string
	//go:embed ask.sh
	askScript string
)

// The places from which a Service is asked.
const (
	fromHost    = "/proc/1/ns/net"
	fromPod     = "/run/netns/client"
	fromOutside = "/run/netns/outside"
)

// Node is a VM that has pods and can reach the cluster.
type Node struct {
	*Cluster
	host *lab.Host
}

// Join gives a VM its pods, for which it needs the modules bridge and veth. Join again after a reboot.
func (c *Cluster) Join(h *lab.Host) *Node {
	c.t.Helper()
	out, err := h.SSH("-O", "forward", "-R", "127.0.0.1:16443:"+c.address).CombinedOutput()
	require.NoError(c.t, err, string(out))
	h.WriteFile("/run/secrets/kubernetes.io/serviceaccount/token", c.token)
	h.WriteFile("/run/secrets/kubernetes.io/serviceaccount/ca.crt", c.certificate())

	networks := each(c.families, func(f Family) []string { return []string{f.pods, f.lan, f.bits, f.serviceRange} })
	h.Sh("bash -c " + lab.Quote(networkScript, "network") + " " + lab.Quote(slices.Concat(networks...)...))
	return &Node{Cluster: c, host: h}
}

// StartProxy starts kube-proxy 1.34 from exactly this configuration, and waits until it has written
// its rules. It finds the API server as it would in a pod.
func (n *Node) StartProxy(config map[string]any) {
	n.t.Helper()
	text, err := json.Marshal(config)
	require.NoError(n.t, err)
	n.host.WriteFile("/run/kube-proxy.json", string(text))

	synced := each(n.families, func(f Family) string {
		return fmt.Sprintf(`grep -q '^kubeproxy_sync_proxy_rules_last_timestamp_seconds{ip_family="%s"} [1-9]' /run/metrics`, f.name)
	})
	proxy := n.proxy()
	proxy.start(n.t, "KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=16443 "+install(n.t, n.host, "kube-proxy", "1.34")+
		" --config=/run/kube-proxy.json --hostname-override="+nodeName,
		get("metrics")+" >/run/metrics && "+strings.Join(synced, " && "))
	require.NotContains(n.t, proxy.log(), "lenient decoding", "the configuration has a field that kube-proxy does not know")
	require.True(n.t, strings.HasSuffix(n.host.Sh(get("proxyMode")), fmt.Sprint("\n", config["mode"])), "another mode runs")
}

// StopProxy ends kube-proxy, which leaves its rules in place.
func (n *Node) StopProxy() {
	n.t.Helper()
	n.proxy().stop()
}

func (n *Node) proxy() daemon { return daemon{n.host, "kube-proxy"} }

// get is a shell command that asks kube-proxy's metrics server.
func get(path string) string {
	return `printf 'GET /` + path + ` HTTP/1.0\r\n\r\n' | socat -t 30 - TCP:127.0.0.1:10249,shut-none`
}

func ask(from, address string, port int, until string) []string {
	return []string{"nsenter", "--net=" + from, "bash", "-c", askScript, "ask", address, strconv.Itoa(port), until}
}

func distinctLines(text string) []string {
	return slices.Compact(slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(text), "\n"))))
}

// answers lists the distinct outcomes of some connections.
func (n *Node) answers(from, address string, port, count int) []string {
	out, err := n.host.Try("timeout 60 " + lab.Quote(ask(from, address, port, strconv.Itoa(count))...))
	if err != nil {
		out += "\ntimed out"
	}
	return distinctLines(out)
}

// AssertServes checks each family's Services from the host, from a pod and by NodePort from outside.
// The one with session affinity must stay with one pod, while its twin without reaches both.
func (n *Node) AssertServes() {
	n.t.Helper()
	// A fair coin shows one side this often in a row once in eight million times.
	const tries = 24
	onePod, bothPods := [][]string{{"a"}, {"b"}}, []string{"a", "b"}
	check := func(ok bool) {
		n.t.Helper()
		if !ok {
			require.FailNow(n.t, "kube-proxy does not serve", n.proxy().log())
		}
	}
	for _, f := range n.families {
		for _, from := range []string{fromHost, fromPod, fromOutside} {
			answers := func(s service, count int) []string {
				if from == fromOutside {
					return n.answers(from, f.lan+"1", s.nodePort(), count)
				}
				return n.answers(from, s.clusterIP(f), servicePort, count)
			}
			check(assert.Contains(n.t, onePod, answers(sticky, tries/2), "affinity, %s from %s", f.name, from))
			check(assert.Equal(n.t, bothPods, answers(spread, tries), "no affinity, %s from %s", f.name, from))
		}
		for _, address := range []string{f.published + externalIP, f.published + balancerIP} {
			check(assert.Contains(n.t, onePod, n.answers(fromOutside, address, servicePort, 1), address))
		}
		refusal := n.answers(fromPod, empty.clusterIP(f), servicePort, 1)
		check(assert.Contains(n.t, strings.Join(refusal, "\n"), "Connection refused", "no endpoints, %s", f.name))
	}
}

// AssertServesDuring has a pod call a Service several times a second, from before do until after it.
// Not one call may fail or lose its first packet.
func (n *Node) AssertServesDuring(do func()) {
	n.t.Helper()
	const flag, log = "/run/probing", "/run/probes"
	n.host.Sh("touch " + flag + "; : >" + log)
	var problems bytes.Buffer
	prober := n.host.Command("sh", "-c", lab.Quote(ask(fromPod, spread.clusterIP(n.families[0]), servicePort, flag)...)+" >>"+log)
	prober.Stderr = &problems
	require.NoError(n.t, prober.Start())
	awaitProbe := "timeout 60 sh -c " + lab.Quote("seen=$(wc -l <"+log+"); until [ $(wc -l <"+log+") -gt $seen ]; do sleep 0.1; done")

	n.host.Sh(awaitProbe)
	do()
	n.host.Sh(awaitProbe + "; rm " + flag)
	require.NoError(n.t, prober.Wait())
	assert.Empty(n.t, problems.String())
	assert.Subset(n.t, []string{"a", "b"}, distinctLines(n.host.ReadFile(log)), "the Service did not answer throughout")
}
