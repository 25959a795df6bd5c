package kube

import (
	"fmt"
	"strings"

	"kube_netprep/molecule/lab"
)

// Joined returns the nodes that are in the cluster.
func (c *Cluster) Joined() (nodes []*lab.Host) {
	for _, h := range c.Nodes {
		if _, err := h.Try("test -e /etc/kubernetes/kubelet.conf"); err == nil {
			nodes = append(nodes, h)
		}
	}
	return nodes
}

// TellPlugin is flannel's --iface for one node, from the next StartPlugin on. An empty name means the default route's NIC.
func (c *Cluster) TellPlugin(h *lab.Host, nic string) {
	c.t.Helper()
	h.WriteFile("/opt/lab/flannel-iface", nic)
}

// StartPlugin does what a restart of flannel on every node does: it puts the tunnel, its peers, the rules and the CNI
// configuration in place. No daemon runs, so a planted fault stays until the next call. It needs the API server.
func (c *Cluster) StartPlugin() {
	c.t.Helper()
	nodes := c.Joined()
	ends := c.onAll(nodes, func(h *lab.Host) string {
		subnets := strings.Fields(c.Nodes[0].Sh(lab.Until("kubectl get node " + h.Name + " -o 'jsonpath={.spec.podCIDRs[*]}' | grep /")))
		words := lab.Quote(PodsIPv4, subnets[0])
		if c.DualStack {
			words += " " + lab.Quote(PodsIPv6, subnets[1])
		}
		return "bash -c " + lab.Quote(source("files/flannel.sh")) + ` flannel "$(cat /opt/lab/flannel-iface 2>/dev/null)" ` + words
	})
	c.onAll(nodes, func(h *lab.Host) string {
		var script, known string
		for i, peer := range nodes {
			for end := range strings.Lines(ends[i]) {
				if words := strings.Fields(end); peer != h {
					gateway, _, _ := strings.Cut(words[0], "/")
					link := map[bool]string{false: "flannel.1", true: "flannel-v6.1"}[strings.Contains(gateway, ":")]
					script += fmt.Sprintf("ip neighbour replace %[1]s lladdr %[2]s dev %[3]s nud permanent\n"+
						"bridge fdb replace %[2]s dev %[3]s dst %[4]s self permanent\n"+
						"ip route replace %[5]s via %[1]s dev %[3]s onlink\n", gateway, words[1], link, words[2], words[0])
					known += " -e " + words[1]
				}
			}
		}
		return script + fmt.Sprintf(forgetOthers, known)
	})
}

// forgetOthers removes the entries of every peer whose MAC is not among grep's patterns.
const forgetOthers = `for link in $(ls /sys/class/net | grep ^flannel); do
	ip neighbour show dev $link nud permanent | grep -v -e '^$' %[1]s | while read -r gateway _; do
		case $gateway in *:*) family=-6 ;; *) family=-4 ;; esac
		ip $family route flush via $gateway dev $link; ip neighbour delete $gateway dev $link
	done
	bridge fdb show dev $link | grep -v -e '^$' %[1]s | while read -r mac _; do bridge fdb delete $mac dev $link self; done
done`
