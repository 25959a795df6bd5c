// Package cluster_test joins nodes to a real kubeadm cluster behind the managed firewall, by the playbook in the manual.
package cluster_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

func TestMain(m *testing.M) { os.Exit(kube.Main(m)) }

var behindUFW = kube.Options{Firewall: kube.UFW}

// prepare runs the playbook, and returns the result of one host.
func prepare(c *kube.Cluster, h *lab.Host, args ...string) (result lab.Result) {
	c.Playbook("kube_netprep.node.prepare", args...).Succeeded().Decode("Prepare the host for Kubernetes networking", h.Name, &result)
	return result
}

func reset(c *kube.Cluster, h *lab.Host, args ...string) {
	c.Playbook("kube_netprep.node.reset", append(args, "--limit", h.Name)...).Succeeded()
}

const removePlugin = "-e=kube_netprep_remove_plugin=true"

func fieldOf(c *kube.Cluster, h *lab.Host, path string) string {
	return c.Kubectl("get", "node", h.Name, "-o", "jsonpath={"+path+"}")
}

const internalIP = `.status.addresses[?(@.type=="InternalIP")].address`

func TestANodeJoinsAgainWithoutAReboot(t *testing.T) {
	c := kube.Shared(t, behindUFW)
	h := c.Nodes[1]
	h.Sh("ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0")
	t.Cleanup(func() { h.Sh("ip link del docker0") })
	oldSubnet := fieldOf(c, h, ".spec.podCIDR")
	c.Leave(h)

	reset(c, h)
	leftovers := prepare(c, h, "--limit", h.Name).Finding("plugin_leftovers")
	assert.Contains(t, leftovers.Message, "flannel.1, cni0 and /run/flannel/subnet.env")

	reset(c, h, removePlugin)
	assert.Empty(t, h.Check(lab.Args{"kube_network_plugin": "flannel"}).Finding("plugin_leftovers"))
	assert.NotContains(t, h.Sh("iptables-save"), "FLANNEL")
	c.Join(h)
	c.Works()
	assert.NotEqual(t, oldSubnet, fieldOf(c, h, ".spec.podCIDR"), "with its old subnet, the leftovers would have done no harm")
	assert.Contains(t, h.Sh("ip address show docker0"), "172.17.0.1")
}

func TestANodeWhoseDefaultRouteIsOnASecondNIC(t *testing.T) {
	c := kube.Shared(t, behindUFW)
	h := c.Nodes[2]
	c.Leave(h)
	reset(c, h, removePlugin)
	second := c.SecondNIC(h, true)
	t.Cleanup(func() {
		c.TellPlugin(h, "")
		h.Sh("ip link del eth1; ip route replace default via " + lab.OutsideIPv4)
		c.StartPlugin()
	})

	// All nodes are prepared, since the others must admit the tunnel's address.
	result := prepare(c, h)
	assert.Equal(t, []string{"address_mismatch", "address_mismatch", "replies_leave_elsewhere"}, result.Codes("warning"))
	assert.Contains(t, result.Finding("address_mismatch").Message, "kubelet takes "+second)

	c.Join(h)
	assert.Equal(t, h.IPv4(), fieldOf(c, h, internalIP))
	assert.Contains(t, h.Sh("ip -d link show flannel.1"), "local "+second)
	c.Works()

	mismatch := prepare(c, h, "--check", "--limit", h.Name).Finding("address_mismatch")
	assert.Contains(t, mismatch.Message, "the local address of flannel.1")
	assert.Regexp(t, "--iface=eth0.*tunnel_interface: eth0", mismatch.Fix)
	_, route, _ := strings.Cut(result.Finding("replies_leave_elsewhere").Fix, "router: ")
	h.Sh(strings.Replace(route, "ROUTER", lab.OutsideIPv4, 1))
	c.TellPlugin(h, "eth0")
	c.StartPlugin()
	c.Works()
	assert.Empty(t, prepare(c.With(lab.Args{"kube_netprep_tunnel_interface": "eth0"}), h, "--check", "--limit", h.Name).Warnings)
}
