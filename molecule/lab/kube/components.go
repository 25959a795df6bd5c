package kube

import (
	"strings"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// noProxyLabel keeps kube-proxy's DaemonSet off a node.
const noProxyLabel = "lab.test/no-kube-proxy"

// Kubectl runs kubectl on the control plane, and returns what it prints.
func (c *Cluster) Kubectl(args ...string) string {
	c.t.Helper()
	return c.Nodes[0].Sh("kubectl " + lab.Quote(args...))
}

// Apply applies a manifest. Pods can use the image lab.test/shell:1, which has BusyBox and sleeps.
func (c *Cluster) Apply(manifest string) {
	c.t.Helper()
	cmd := c.Nodes[0].Command("kubectl", "apply", "--server-side", "--force-conflicts", "-f", "-")
	cmd.Stdin = strings.NewReader(manifest)
	out, err := cmd.CombinedOutput()
	require.NoError(c.t, err, string(out))
}

// StopKubelet stops a node's kubelet. Its pods go on.
func (c *Cluster) StopKubelet(h *lab.Host) { h.Sh("systemctl stop kubelet") }

// StartKubelet waits until kubelet listens.
func (c *Cluster) StartKubelet(h *lab.Host) {
	h.Sh("systemctl start kubelet; " + listening("10250"))
}

// StopProxy takes kube-proxy off a node. Its rules stay.
func (c *Cluster) StopProxy(h *lab.Host) {
	c.Kubectl("label", "--overwrite", "node", h.Name, noProxyLabel+"=")
	h.Sh(closed("10249"))
}

// StartProxy waits until kube-proxy listens.
func (c *Cluster) StartProxy(h *lab.Host) {
	c.Kubectl("label", "node", h.Name, noProxyLabel+"-")
	h.Sh(listening("10249"))
}

// ProxyMode is the mode that a node's kube-proxy says that it runs in, or empty.
func (c *Cluster) ProxyMode(h *lab.Host) string {
	out, _ := h.Try(`printf 'GET /proxyMode HTTP/1.0\r\n\r\n' | socat -t 30 - TCP:127.0.0.1:10249,shut-none`)
	return out[strings.LastIndex(out, "\n")+1:]
}

const apiManifest, parkedManifest = "/etc/kubernetes/manifests/kube-apiserver.yaml", "/opt/lab/kube-apiserver.yaml"

// StopAPIServer ends the API server at once, and keeps kubelet from starting it again.
func (c *Cluster) StopAPIServer() {
	c.Nodes[0].Sh("mv " + apiManifest + " " + parkedManifest + "\n" + lab.Until(`
		for id in $(ctr -n k8s.io containers list -q 'labels."io.kubernetes.container.name"==kube-apiserver'); do
			ctr -n k8s.io tasks kill --signal KILL $id 2>/dev/null
		done; sleep 1; ! ss -Hltn sport 6443 | grep -q .`))
}

// StartAPIServer waits until the API server is ready.
func (c *Cluster) StartAPIServer() {
	c.Nodes[0].Sh("[ ! -e " + parkedManifest + " ] || mv " + parkedManifest + " " + apiManifest + "\n" +
		listening("6443") + "\n" + lab.Until("kubectl get --raw /readyz >/dev/null 2>&1 || ! sleep 1"))
}

// StopResolver ends the nodes' name server.
func (c *Cluster) StopResolver() {
	c.Switch.Sh("kill $(cat /run/resolver.pid); " + lab.Until("! ss -Hlun sport 53 | grep -q ."))
}

// StartResolver starts the nodes' name server, unless it runs.
func (c *Cluster) StartResolver() {
	const runs = "ss -Hlun sport 53 | grep -q ."
	c.Switch.Sh("if " + runs + "; then exit; fi\nsetsid " + peer + " resolve " + Resolver + ":53 </dev/null >/dev/null 2>&1 &\n" +
		"echo $! >/run/resolver.pid; " + lab.Until(runs))
}

func listening(port string) string {
	return lab.Until("ss -Hltn sport " + port + " | grep -q . || ! sleep 0.2")
}
func closed(port string) string {
	return lab.Until("! ss -Hltn sport " + port + " | grep -q . || ! sleep 0.2")
}

// Mend undoes the usual faults, and waits until the cluster works. It starts what was stopped, removes the switch's
// faults and every nft table whose name begins with "fault", turns forwarding on, and restarts the plugin.
func (c *Cluster) Mend() {
	c.t.Helper()
	const dropFaults = `nft list tables | grep ' fault[^ ]*$' | while read -r table; do nft delete $table; done`
	c.Switch.Sh(dropFaults)
	c.StartResolver()
	nodes := c.Joined()
	c.onAll(nodes, func(*lab.Host) string {
		return dropFaults + "\nsystemctl start containerd; systemctl start kubelet\n" +
			"echo 1 | tee /proc/sys/net/ipv4/conf/*/forwarding /proc/sys/net/bridge/bridge-nf-call-iptables"
	})
	c.StartAPIServer()
	c.Kubectl("label", "nodes", "--all", noProxyLabel+"-")
	c.onAll(nodes, func(*lab.Host) string { return listening("10249") })
	c.Kubectl("-n", "kube-system", "scale", "deployment", "coredns", "--replicas=2")
	c.settle()
}

// AwaitWatchers waits until a change to a pod reaches every node's rules. After the API server was away, the controller
// manager and kube-proxy can take two minutes to watch it again. Until then the cluster works, but follows no change.
func (c *Cluster) AwaitWatchers() {
	c.t.Helper()
	pod := c.Pod(c.Nodes[0]).Name
	c.Kubectl("label", "pod", pod, "watched=yes")
	address := c.Kubectl("expose", "pod", pod, "--name=watched", "--selector=watched=yes", "--port=80", "--target-port=8080", "-o", "jsonpath={.spec.clusterIP}")
	answers := "timeout 1 bash -c '</dev/tcp/" + address + "/80' 2>/dev/null"
	c.onAll(c.Joined(), func(*lab.Host) string {
		return "timeout 300 sh -c " + lab.Quote("until "+answers+"; do sleep 1; done")
	})
	c.Kubectl("delete", "service", "watched")
	c.Kubectl("label", "pod", pod, "watched-")
	c.onAll(c.Joined(), func(*lab.Host) string { return lab.Until("! " + answers) })
}
