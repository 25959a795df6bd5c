package kube

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// ignoredChecks are those of kubeadm that no namespace node can pass.
const ignoredChecks = "SystemVerification,NumCPU,Mem"

// boot starts each node's firewall, sshd and container runtime.
func (c *Cluster) boot() {
	for _, h := range c.Nodes {
		h.WriteFile("/usr/local/bin/systemctl", source("files/systemctl.sh"))
		h.WriteFile("/usr/local/bin/kubeadm", source("files/kubeadm.py"))
		h.WriteFile("/opt/lab/flannel-cni.sh", source("files/flannel-cni.sh"))
		if c.DualStack {
			h.WriteFile("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--node-ip="+h.IPv4()+","+h.IPv6()+"\n")
		}
	}
	c.onAll(c.Nodes, func(h *lab.Host) string {
		archives := "node"
		if h == c.Nodes[0] {
			archives += " control"
		}
		return "bash -c " + lab.Quote(source("files/boot.sh"), "boot", Resolver) + " " + archives + "\n" + map[string]string{
			Firewalld: "systemctl enable firewalld\n" + lab.StartFirewalld,
			UFW:       "ufw allow 22/tcp; ufw --force enable",
		}[c.Firewall]
	})
}

func (c *Cluster) install() {
	first := slices.DeleteFunc(slices.Clone(c.Nodes), func(h *lab.Host) bool { return slices.Contains(c.Later, h.Name) })
	installer := *c
	if c.Source != "" {
		installer.home = new(c.newHome(c.Source))
	}
	installer.kubeadm(first)

	control := c.Nodes[0]
	control.Sh("install -D /etc/kubernetes/admin.conf /root/.kube/config")
	workload := source("files/workload.yml")
	if c.DualStack {
		workload = strings.Replace(workload, WebIPv4+"]", WebIPv4+`, "`+WebIPv6+`"]`, 1)
	}
	c.Apply(workload)
	c.Kubectl("-n", "kube-system", "patch", "daemonset", "kube-proxy", "-p", `{"spec": {"template": {"spec": {"affinity": {"nodeAffinity":
		{"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "`+noProxyLabel+`", "operator": "DoesNotExist"}]}]}}}}}}}`)
	c.Kubectl("-n", "kube-system", "patch", "deployment", "coredns", "-p", `{"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1,
		"containers": [{"name": "coredns", "livenessProbe": null, "readinessProbe": {"periodSeconds": 3, "timeoutSeconds": 60}}]}}}}`)
	c.settle()
}

// kubeadm makes the hosts nodes. The first must be the control plane, which is left as it is if it runs.
func (c *Cluster) kubeadm(hosts []*lab.Host) {
	if c.Unprepared {
		c.kubeadmByHand(hosts)
		return
	}
	root, err := lab.RepoRoot()
	require.NoError(c.t, err)
	page, err := os.ReadFile(filepath.Join(cmp.Or(c.Source, root), "docs/kubeadm.md"))
	require.NoError(c.t, err)
	_, rest, _ := strings.Cut(string(page), "\n```yaml\n")
	playbook, _, _ := strings.Cut(rest, "```")
	var args []string
	if len(hosts) < len(c.Nodes) {
		names := make([]string, len(hosts))
		for i, h := range hosts {
			names[i] = h.Name
		}
		args = []string{"--limit", strings.Join(names, ",")}
	}
	c.Play(playbook, args...).Succeeded()
}

// kubeadmByHand follows Kubernetes' own guide.
func (c *Cluster) kubeadmByHand(hosts []*lab.Host) {
	vars, ignore := c.variables(), " --ignore-preflight-errors="+ignoredChecks
	settings := "net.ipv4.ip_forward = 1\nnet.bridge.bridge-nf-call-iptables = 1\nnet.bridge.bridge-nf-call-ip6tables = 1\n"
	trusted := []string{lab.NodesIPv4, PodsIPv4, ClientIPv4}
	if c.DualStack {
		settings += "net.ipv6.conf.all.forwarding = 1\n"
		trusted = append(trusted, lab.NodesIPv6, PodsIPv6, ClientIPv6)
	}
	c.onAll(hosts, func(*lab.Host) string {
		return "printf %s " + lab.Quote(settings) + " >/etc/sysctl.d/k8s.conf; sysctl -qp /etc/sysctl.d/k8s.conf\n" + map[string]string{
			Firewalld: "for keep in --permanent ''; do firewall-cmd $keep --zone=trusted --add-source=" + strings.Join(trusted, " --add-source=") + "; done",
			UFW:       "for source in " + lab.Quote(trusted...) + "; do ufw allow from $source; ufw route allow from $source; done",
		}[c.Firewall]
	})
	hosts[0].WriteFile("/etc/kubeadm.yml", fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
networking: {podSubnet: %q, serviceSubnet: %q}
---
kind: KubeProxyConfiguration
mode: %s
`, Version, vars["kube_pods_subnet"], vars["kube_service_addresses"], c.Mode))
	join := hosts[0].Sh("[ -e /etc/kubernetes/admin.conf ] || kubeadm init --config=/etc/kubeadm.yml" + ignore + " >&2; kubeadm token create --print-join-command")
	c.onAll(hosts[1:], func(*lab.Host) string { return join + ignore })
}

func (c *Cluster) settle() {
	c.StartPlugin()
	c.Kubectl("rollout", "status", "daemonset", "web", "--timeout=5m")
	c.Kubectl("-n", "kube-system", "rollout", "status", "daemonset", "kube-proxy", "--timeout=5m")
	if !c.MayBeBroken {
		c.Kubectl("-n", "kube-system", "rollout", "status", "deployment", "coredns", "--timeout=5m")
		c.Works()
	}
}

// Join installs a worker that was left for Later, or has left, in the way in which the cluster was installed.
func (c *Cluster) Join(h *lab.Host) {
	c.t.Helper()
	today := *c
	today.Source = ""
	today.kubeadm([]*lab.Host{c.Nodes[0], h})
	c.settle()
}

// Leave runs kubeadm reset on a worker and deletes its Node. The other nodes forget it, as flannel has them do. What
// kube-proxy and the plugin made on the worker stays.
func (c *Cluster) Leave(h *lab.Host) {
	c.t.Helper()
	h.Sh("kubeadm reset --force")
	c.Kubectl("delete", "node", h.Name)
	c.Kubectl("delete", "pods", "--all-namespaces", "--force", "--field-selector=spec.nodeName="+h.Name)
	c.StartPlugin()
}

// SecondNIC gives the nth node eth1 with 203.0.113.1n/24, on a network of its own that the switch routes. With
// defaultRoute, the IPv4 default route moves there. It returns the address.
func (c *Cluster) SecondNIC(h *lab.Host, defaultRoute bool) string {
	c.t.Helper()
	address, port := "203.0.113"+filepath.Ext(h.IPv4()), "second-"+h.Name
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", h.PID))
	require.NoError(c.t, err)
	defer func() { _ = network.Close() }()
	plug := c.Switch.Command("sh", "-ec", `[ -e /sys/class/net/second ] || { ip link add second up type bridge; ip address add 203.0.113.1/24 dev second; }
		ip link add `+port+` up master second type veth peer name eth1 netns /proc/self/fd/3`)
	plug.ExtraFiles = []*os.File{network}
	out, err := plug.CombinedOutput()
	require.NoError(c.t, err, string(out))
	h.Sh("ip link set eth1 up gso_max_segs 1; ip address add " + address + "/24 dev eth1")
	if defaultRoute {
		h.Sh("ip route replace default via 203.0.113.1")
	}
	return address
}
