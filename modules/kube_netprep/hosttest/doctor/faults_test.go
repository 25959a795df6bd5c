package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

// scene is the cluster in which a fault is planted, mostly on node2.
type scene struct {
	*kube.Cluster
	t               *testing.T
	one, two, three *lab.Host
}

// undo runs a script on a host when the test ends.
func (s scene) undo(h *lab.Host, script string) { s.t.Cleanup(func() { h.Sh(script) }) }

type fault struct {
	name  string
	plant func(s scene)
	code  node.Code
	// hosts is node2 where it is left out, and says is a part of the message that names the cause.
	hosts, says string
	// noCommand says that the fix is advice alone, and unseen that the calls of the lab do not fail by the fault.
	noCommand, unseen bool
	// mended says whether the fix has worked, where the cluster's own calls cannot.
	mended func(s scene)
	// quick faults are tried without FULL too.
	quick bool
}

func (s scene) startsAPod() { replacePod(s.Cluster, s.two) }

func loseRoute(s scene) { s.two.Sh("ip route delete " + subnetOf(s.three)) }

var commonFaults = []fault{
	{
		name: "a reject between kube-proxy's and the plugin's rules", code: finding.FirewallBlocks, says: "(reject) in chain FORWARD of iptables table filter", quick: true,
		plant: func(s scene) {
			s.two.Sh("iptables-save -t filter >/run/filter; iptables -I FORWARD $(($(iptables -S FORWARD | wc -l) - 1)) -j REJECT --reject-with icmp-host-prohibited")
			s.undo(s.two, "iptables-restore </run/filter")
		},
	},
	{
		name: "UDP dropped in forwarding", code: finding.FirewallBlocks, says: "stops UDP from", quick: true,
		plant: func(s scene) { nftFault(s.two, "forward", "meta l4proto udp drop") },
	},
	{name: "a lost route", code: finding.PodRouteBroken, says: "has no route to 10.244.", plant: loseRoute, quick: true},
	{
		name: "a lost FDB entry", code: finding.PodRouteBroken, says: "has no FDB entry on flannel.1",
		plant: func(s scene) {
			s.two.Sh("bridge fdb delete " + s.three.Sh("cat /sys/class/net/flannel.1/address") + " dev flannel.1 self")
		},
	},
	{
		name: "forwarding off on the bridge", code: finding.LinkNotForwarding, says: "net.ipv4.conf.cni0.forwarding is 0", quick: true,
		plant: func(s scene) { s.two.Sh("sysctl -w net.ipv4.conf.cni0.forwarding=0") },
	},
	{
		name: "the tunnel's port dropped by the network", code: finding.FlowBlocked, says: "8472/udp (the vxlan tunnel). The packets are lost in the network", noCommand: true, quick: true,
		plant: func(s scene) { s.t.Cleanup(s.Switch.DropTo(s.two, "udp dport 8472")) },
	},
	{
		name: "a path smaller than the pods' MTU", code: finding.MTUBlackHole, says: "more than 1400 bytes", noCommand: true, unseen: true,
		plant: func(s scene) { s.t.Cleanup(s.Switch.DropFrom(s.two, lab.LongerThan(1400))) },
	},
	{
		name: "a tunnel on the wrong NIC", code: finding.AddressMismatch, says: "uses 203.0.113.12 of eth1", noCommand: true,
		plant: func(s scene) {
			s.SecondNIC(s.two, false)
			s.Switch.Sh("ip link set second-node2 nomaster")
			s.TellPlugin(s.two, "eth1")
			s.undo(s.two, "ip link delete eth1; rm /opt/lab/flannel-iface")
			s.StartPlugin()
		},
	},
	{
		name: "kube-proxy gone while an endpoint changes", code: finding.ComponentDown, says: "kube-proxy does not run on node2", noCommand: true, unseen: true,
		plant: func(s scene) { s.StopProxy(s.two); replacePod(s.Cluster, s.three) },
	},
	{
		name: "kubelet stopped", code: finding.ComponentDown, says: "kubelet does not run on node2", unseen: true,
		plant:  func(s scene) { s.StopKubelet(s.two) },
		mended: scene.startsAPod,
	},
	{
		name: "no DNS endpoints", code: finding.DNSBroken, hosts: "node1 node2 node3", says: "has no endpoints", noCommand: true,
		plant: func(s scene) {
			s.Kubectl("-n", "kube-system", "scale", "deployment", "coredns", "--replicas=0")
			s.one.Sh(lab.Until("! kubectl -n kube-system get pods | grep -q ^coredns"))
			// A test that stops the API server next would otherwise leave stale rules, which is another fault.
			for _, h := range s.Nodes {
				h.Sh(lab.Until("! nft list table ip kube-proxy | grep -q '10.96.0.10 .* : goto service-'"))
			}
		},
	},
	{
		name: "a dead upstream resolver", code: finding.DNSBroken, hosts: "*", says: "the upstream resolver: " + kube.Resolver + " does not answer", noCommand: true,
		plant: func(s scene) { s.StopResolver() },
	},
	{
		name: "pod addresses used up", code: finding.TableFull, says: "253 of its 253 pod addresses", unseen: true, quick: true,
		plant: func(s scene) {
			s.two.Sh(fmt.Sprintf(`cd /var/lib/cni/networks/cbr0; for n in $(seq 2 254); do [ -e %[1]s$n ] || { printf 'gone\r\neth0' >%[1]s$n; touch -d '1 hour ago' %[1]s$n; }; done`,
				strings.TrimSuffix(subnetOf(s.two), "0/24")))
			s.undo(s.two, "cd /var/lib/cni/networks/cbr0; rm -f $(grep -l ^gone *)")
		},
		mended: func(s scene) {
			assert.Equal(s.t, s.two.Sh("ls /run/netns | wc -l"), s.two.Sh("ls /var/lib/cni/networks/cbr0 | grep -c ^10"), "the leases of the pods stay")
			s.startsAPod()
		},
	},
	{
		name: "the CNI programs in the wrong directory", code: finding.PluginUnusable, says: "looks for CNI programs in /opt/cni/bin", unseen: true,
		plant: func(s scene) {
			s.two.Sh("mkdir -p /usr/libexec/cni; cp -a /opt/cni/bin /run/cni-programs; mv /opt/cni/bin/* /usr/libexec/cni")
			s.undo(s.two, "rm -r /opt/cni/bin /usr/libexec/cni; mv /run/cni-programs /opt/cni/bin")
		},
		mended: scene.startsAPod,
	},
}

var rarerFaults = []fault{
	{
		name: "a lost neighbour entry", code: finding.PodRouteBroken, says: "has no neighbour entry",
		plant: func(s scene) {
			s.two.Sh("ip neighbour delete " + strings.TrimSuffix(subnetOf(s.three), "/24") + " dev flannel.1")
		},
	},
	{
		name: "a tunnel that got a new MAC address", code: finding.PodRouteBroken, hosts: "node1 node3", says: "which is 02:00:00:00:00:99",
		plant: func(s scene) {
			s.two.Sh("ip neighbour show dev flannel.1 nud permanent >/run/neighbours; ip link set flannel.1 address 02:00:00:00:00:99")
			s.two.Sh("while read -r gateway _ mac _; do ip neighbour replace $gateway lladdr $mac dev flannel.1 nud permanent; done </run/neighbours")
		},
	},
	{
		name: "the tunnel down", code: finding.PodRouteBroken, says: "has its tunnel interface flannel.1 down",
		plant: func(s scene) { s.two.Sh("ip link set flannel.1 down") },
	},
	{
		name: "the tunnel deleted", code: finding.PodRouteBroken, says: "has no tunnel interface flannel.1", noCommand: true,
		plant: func(s scene) { s.two.Sh("ip link delete flannel.1") },
	},
	{
		name: "a VPN's routing rule", code: finding.PodRouteCaptured, says: "routing rule at priority 100",
		plant: func(s scene) {
			s.two.Sh("ip route add default via 192.0.2.1 table 52; ip rule add to " + kube.PodsIPv4 + " lookup 52 priority 100")
			s.undo(s.two, "ip route flush table 52; ip rule delete priority 100; ip rule delete priority 99 || true")
		},
	},
	{
		name: "forwarding off on the host", code: finding.LinkNotForwarding, says: "net.ipv4.ip_forward is 0",
		plant: func(s scene) { s.two.Sh("sysctl -w net.ipv4.ip_forward=0") },
	},
	{
		name: "a pod's interface down", code: finding.PodUnreachable, says: "its interface on the node is down",
		plant: func(s scene) {
			veth := vethOf(s.Pod(s.two))
			s.two.Sh("ip link set " + veth + " down")
			s.undo(s.two, "ip link set "+veth+" up")
		},
	},
	{
		name: "a pod off the bridge", code: finding.PodUnreachable, says: "is not on the bridge",
		plant: func(s scene) {
			veth := vethOf(s.Pod(s.two))
			s.two.Sh("ip link set " + veth + " nomaster")
			s.undo(s.two, "ip link set "+veth+" master cni0; bridge link set dev "+veth+" hairpin on")
		},
	},
	{
		name: "the bridge without its address", code: finding.PodUnreachable, says: "has lost the pods' gateway address",
		plant: func(s scene) {
			gateway := strings.Replace(subnetOf(s.two), ".0/", ".1/", 1)
			s.two.Sh("ip -4 address flush dev cni0")
			s.undo(s.two, "ip address replace "+gateway+" dev cni0")
		},
	},
	{
		name: "the node's own firewall before the tunnel", code: finding.FlowBlocked, says: "The firewall of node2 stops 8472/udp", noCommand: true,
		plant: func(s scene) { nftFault(s.two, "input", "udp dport 8472 drop") },
	},
	{
		name: "TCP lost inside the tunnel", code: finding.TunnelBroken, says: "broken tunnel offload", noCommand: true,
		plant: func(s scene) { s.t.Cleanup(s.Switch.DropFrom(s.two, lab.TCPInVXLAN(8472))) },
	},
	{
		name: "pods kept from the API server", code: finding.FirewallBlocks, hosts: "node1", says: "to the API server", unseen: true,
		plant:  func(s scene) { nftFault(s.one, "input", "ip saddr "+kube.PodsIPv4+" tcp dport 6443 ct state new drop") },
		mended: func(s scene) { assert.True(s.t, s.Pod(s.one).Connects("10.96.0.1", "443", kube.Patiently)) },
	},
	{
		name: "the API server's port dropped by the network", code: finding.APIUnreachable, says: "to the API server at 192.0.2.11:6443", noCommand: true, unseen: true,
		plant: func(s scene) { s.t.Cleanup(s.Switch.DropFrom(s.two, "tcp dport 6443 tcp flags == syn")) },
	},
	{
		name: "kube-proxy's rules flushed", code: finding.ServiceRulesStale, says: "has no rule for any Service",
		plant: func(s scene) {
			s.two.Sh("nft flush map ip kube-proxy service-ips")
			s.undo(s.one, "kubectl -n kube-system delete pod -l k8s-app=kube-proxy --field-selector spec.nodeName=node2")
		},
	},
	{
		name: "kube-proxy cut off from the API server while an endpoint changes", code: finding.ServiceRulesStale, says: "a pod that is gone", unseen: true,
		plant: func(s scene) {
			ports := s.two.Sh(`ss -Htnp dport 6443 | grep kube-proxy | grep -oP '192.0.2.12:\K\d+' | paste -sd,`)
			s.t.Cleanup(s.Switch.DropTo(s.two, "tcp sport 6443 tcp dport { "+ports+" }"))
			replacePod(s.Cluster, s.three)
		},
	},
	{
		name: "kubelet's port dropped by the network", code: finding.FlowBlocked, hosts: "node1 node2", says: "10250/tcp (kubelet)", noCommand: true, unseen: true,
		plant: func(s scene) { s.t.Cleanup(s.Switch.DropTo(s.two, "tcp dport 10250")) },
	},
	{
		name: "no CNI configuration", code: finding.PluginUnusable, says: "finds no CNI configuration", noCommand: true, unseen: true,
		plant: func(s scene) { s.two.Sh("rm /etc/cni/net.d/*") },
	},
	{
		name: "another plugin's configuration that comes first", code: finding.PluginUnusable, says: "05-old.conflist needs the CNI program weave-net", noCommand: true, unseen: true,
		plant: func(s scene) {
			s.two.WriteFile("/etc/cni/net.d/05-old.conflist", `{"cniVersion": "0.3.1", "name": "old", "plugins": [{"type": "weave-net"}]}`)
			s.undo(s.two, "rm /etc/cni/net.d/05-old.conflist")
		},
	},
}

func newScene(t *testing.T) scene {
	c := neverPrepared(t)
	t.Cleanup(c.Mend)
	return scene{c, t, c.Nodes[0], c.Nodes[1], c.Nodes[2]}
}

func TestEachFaultIsOneFindingWhoseFixMendsIt(t *testing.T) {
	for _, f := range slices.Concat(commonFaults, rarerFaults) {
		if !f.quick && !full {
			continue
		}
		t.Run(f.name, func(t *testing.T) {
			s := newScene(t)
			f.plant(s)
			if !f.unseen {
				require.NotEmpty(t, s.Broken(), "the fault breaks nothing")
			}
			r := consult(t, s.Cluster)
			hosts := strings.Fields(f.hosts)
			switch {
			case f.hosts == "":
				hosts = []string{"node2"}
			case f.hosts == "*" && len(r.Findings) > 0:
				hosts = r.Findings[0].Hosts
			}
			found := r.only(f.code, hosts...)
			assert.Contains(t, found.Message, f.says)
			if f.noCommand {
				return
			}
			paste(t, s.Cluster, found)
			if f.mended != nil {
				f.mended(s)
			}
			require.EventuallyWithT(t, func(try *assert.CollectT) { assert.Empty(try, s.Broken()) }, 2*time.Minute, time.Second)
		})
	}
}

func TestTwoFaultsAreTwoWithTheAPIServerStopped(t *testing.T) {
	s := newScene(t)
	s.StopAPIServer()
	loseRoute(s)
	nftFault(s.three, "forward", "meta l4proto udp drop")
	var found []string
	for _, f := range consult(t, s.Cluster).alarms() {
		found = append(found, fmt.Sprint(f.Code, f.Hosts))
	}
	assert.ElementsMatch(t, []string{"api_unreachable[node1]", "pod_route_broken[node2]", "firewall_blocks[node3]"}, found)
	s.Mend()
	s.AwaitWatchers()
}
