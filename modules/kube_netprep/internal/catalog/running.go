package catalog

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/lists"
)

// Running says how to know a plugin on a node where it runs, and where it keeps what the doctor reads.
type Running struct {
	Name string
	// Each group of Signs must have a pattern that matches an interface, or a program of the CNI configuration.
	Signs [][]string
	// Agent selects the plugin's own pod on each node.
	Agent string
	// Settings is a file of KEY=VALUE lines, in which these keys give the node's pod subnets and those of the cluster.
	Settings                string
	SubnetKeys, NetworkKeys []string
	// InterfaceSetting, followed by the name of a NIC, tells it where to put its tunnel.
	InterfaceSetting string
	// Helpers are its interfaces that look like a pod's.
	Helpers []string
	// BlockProgram hands out addresses from blocks, for which the agent adds blackhole routes. Those are the node's pod subnets.
	BlockProgram string
	// MayServeServices says that it can take kube-proxy's place.
	MayServeServices bool
	// Switched says that eBPF programs or a virtual switch carry its packets, so that no route or trace explains a loss.
	Switched bool
}

const (
	flannelSettings = "/run/flannel/subnet.env"
	calicoInterface = "IP_AUTODETECTION_METHOD=interface="
)

var (
	flannelSubnets  = names("FLANNEL_SUBNET FLANNEL_IPV6_SUBNET")
	flannelNetworks = names("FLANNEL_NETWORK FLANNEL_IPV6_NETWORK")
	flannelSigns    = names("flannel flannel.* flannel-*")
	calicoSigns     = names("calico cali??????????? vxlan.calico vxlan-v6.calico")
)

// running is in the order in which the signs are tried.
var running = []Running{
	{Name: "cilium", Signs: [][]string{names("cilium-cni cilium_host")}, Agent: "k8s-app=cilium", Helpers: names("lxc_health"), MayServeServices: true, Switched: true},
	{Name: "kube-ovn", Signs: [][]string{names("kube-ovn ovn0")}, Agent: "app=kube-ovn-cni", MayServeServices: true, Switched: true},
	{Name: "canal", Signs: [][]string{calicoSigns, flannelSigns}, Agent: "k8s-app=canal", InterfaceSetting: "--iface=", Settings: flannelSettings, SubnetKeys: flannelSubnets, NetworkKeys: flannelNetworks},
	{Name: "calico", Signs: [][]string{names("bpfin.cali")}, Agent: "k8s-app=calico-node", InterfaceSetting: calicoInterface, BlockProgram: "calico-ipam", MayServeServices: true, Switched: true},
	{Name: "calico", Signs: [][]string{calicoSigns}, Agent: "k8s-app=calico-node", InterfaceSetting: calicoInterface, BlockProgram: "calico-ipam"},
	{Name: "kube-router", Signs: [][]string{names("kube-bridge")}, Agent: "k8s-app=kube-router", MayServeServices: true},
	{Name: "flannel", Signs: [][]string{flannelSigns}, Agent: "app=flannel", InterfaceSetting: "--iface=", Settings: flannelSettings, SubnetKeys: flannelSubnets, NetworkKeys: flannelNetworks},
	{Name: "kindnet", Signs: [][]string{names("cni-kindnet knet*")}, Agent: "app=kindnet"},
	{Name: "bridge", Signs: [][]string{names("cni0")}},
}

// Recognise returns the plugin that these names of interfaces and CNI programs show. Its Name is empty when none fits.
func Recognise(seen []string) Running {
	plugin, _ := lists.Find(running, func(plugin Running) bool {
		return !slices.ContainsFunc(plugin.Signs, func(signs []string) bool {
			return !slices.ContainsFunc(seen, func(name string) bool { return Matches(signs, name) })
		})
	})
	return plugin
}

// Row is the plugin's usual row.
func (r Running) Row() Component { return Variants(r.Name)[0] }

// PolicyRules are the patterns of the chains and tables that enforce a NetworkPolicy. They are not by plugin, since k3s
// runs kube-router's beside flannel. Calico on nftables puts the name of a layer before each chain's.
var PolicyRules = names(`*cali-tw-* *cali-fw-* *cali-p[io]-* *cali-pr[io]-* *cali-g[io]-* *cali-[tf]h-* *cali-[tf]hfw-*
	KUBE-POD-FW-* KUBE-NWPLCY-* kindnet-* kube-network-policies`)

// ServiceLinks hold the addresses of all Services, where IPVS serves them.
var ServiceLinks = []string{IPVSLink, "kube-dummy-if"}

// CNIProgram is what a program of a CNI configuration needs beside itself.
type CNIProgram struct {
	// Runs are the programs that it starts, and Reads is a file that the plugin's agent writes for it.
	Runs  []string
	Reads string
}

// CNIPrograms holds those that need something.
var CNIPrograms = map[string]CNIProgram{
	"flannel": {Runs: names("bridge host-local"), Reads: flannelSettings},
}

// CNIDirectories are where packages and plugins put CNI programs. The first is the default of the runtimes.
var CNIDirectories = names("/opt/cni/bin /usr/lib/cni /usr/libexec/cni")

// Agent is the service that runs kubelet on a node.
type Agent struct {
	Installer, Unit string
	// Sign is a path that only such a node has.
	Sign string
	// Process is the program that must run. EmbedsProxy says that kube-proxy is a part of it.
	Process     string
	EmbedsProxy bool
	// KubeletConfig matches the files of kubelet's configuration.
	KubeletConfig string
}

// APIServerKeys are on the hosts where kubeadm or RKE2 runs an API server. k3s has that server inside its agent.
var APIServerKeys = names("/etc/kubernetes/pki/apiserver.key /etc/kubernetes/ssl/apiserver.key /var/lib/rancher/rke2/server/tls/serving-kube-apiserver.key")

// Agents are in the order in which their signs are tried.
var Agents = []Agent{
	{k3s.Name, "k3s", "/var/lib/rancher/k3s/server/db", k3s.Name, true, "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/*.conf"},
	{k3s.Name, "k3s-agent", "/var/lib/rancher/k3s/agent/kubelet.kubeconfig", k3s.Name, true, "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/*.conf"},
	{rke2.Name, "rke2-server", "/var/lib/rancher/rke2/server/db", "kubelet", false, "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d/*.conf"},
	{rke2.Name, "rke2-agent", "/var/lib/rancher/rke2/agent/kubelet.kubeconfig", "kubelet", false, "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d/*.conf"},
	{Kubeadm.Name, "kubelet", "/etc/kubernetes/kubelet.conf", "kubelet", false, "/var/lib/kubelet/config.yaml"},
}
