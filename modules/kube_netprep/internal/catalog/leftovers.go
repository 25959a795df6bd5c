package catalog

import (
	"slices"
	"strings"
)

// Traces is what a network plugin leaves on a host when the node leaves its cluster. All names are patterns.
type Traces struct {
	// Of are the values of kube_network_plugin that make them.
	Of []string
	// Config is its CNI configuration. A runtime takes the first file that it finds, whichever plugin is installed.
	Config []string
	// Subnets is a file of variables that holds the node's subnet, and NetworkKeys are those that hold the cluster's.
	Subnets     string
	NetworkKeys []string
	// State is its address leases and other files.
	State []string
	// Links holds the type of each interface by its name, so that a site's interface with a like name is left alone.
	Links map[string]string
	// Rules are its chains, nft tables and ipsets.
	Rules []string
	// Routes says that it may route other nodes' pods by the host's own interfaces.
	Routes bool
	// RouteProtocol marks routes as its own, wherever they lead.
	RouteProtocol uint8
	// Stays is what only a reboot, or the plugin's own tool, removes.
	Stays string
}

// SharedBridge is the default name of the CNI project's bridge, which Podman, CRI-O or the site may use too.
const SharedBridge = "cni0"

const (
	cniConfig  = "/etc/cni/net.d/"
	cniLeases  = "/var/lib/cni/networks/"
	cniResults = "/var/lib/cni/results/"
)

// PluginTraces has an entry for each plugin that leaves something of its own.
var PluginTraces = []Traces{
	{
		Of: names("flannel canal"), Subnets: "/run/flannel/subnet.env", NetworkKeys: names("FLANNEL_NETWORK FLANNEL_IPV6_NETWORK"),
		Links: map[string]string{"flannel.*": VXLAN, "flannel-v6.*": VXLAN, "flannel-wg*": WireGuard, "flannel.ipip": IPIP},
		Rules: names("FLANNEL-* flannel-ipv4 flannel-ipv6"), Routes: true,
	},
	{
		Of: names("flannel"), Config: []string{cniConfig + "*-flannel.conf*"},
		State: []string{cniLeases + "cbr0", cniResults + "cbr0-*", "/var/lib/cni/flannel"},
	},
	{Of: names("canal"), Config: []string{cniConfig + "*-canal.conf*"}},
	{Of: names("calico"), Config: []string{cniConfig + "*-calico.conf*", cniConfig + "calico.conflist.template"}},
	{
		Of: names("calico canal"), Routes: true, RouteProtocol: 80, Rules: names("cali-* calico cali40* cali60*"),
		State: []string{
			cniConfig + "calico-kubeconfig", cniLeases + "k8s-pod-network", cniResults + "k8s-pod-network-*", "/var/lib/calico/nodename", "/var/lib/calico/mtu",
		},
		Links: map[string]string{"cali*": "veth", "vxlan.calico": VXLAN, "vxlan-v6.calico": VXLAN, "wireguard.cali": WireGuard, "wg-v6.cali": WireGuard},
	},
	{
		Of: names("kube-router"), Config: []string{cniConfig + "*-kuberouter.conf*"}, Routes: true,
		Links: map[string]string{"kube-bridge": "bridge", "kube-dummy-if": "dummy", "tun-" + strings.Repeat("[0-9a-f]", 11): IPIP},
		Rules: names("KUBE-ROUTER-* KUBE-POD-FW-* KUBE-NWPLCY-* KUBE-SRC-* KUBE-DST-* inet6:KUBE-SRC-* inet6:KUBE-DST-*"),
	},
	{
		Of: names("cilium"), Config: []string{cniConfig + "*-cilium.conf*"}, Rules: names("CILIUM_*"),
		Links: map[string]string{"cilium_host": "veth", "cilium_net": "veth", "lxc_health": "veth", "cilium_vxlan": VXLAN, "cilium_geneve": Geneve, "cilium_wg0": WireGuard},
		Stays: "Cilium's eBPF programs and routing rules",
	},
	{Of: names("kindnet"), Config: []string{cniConfig + "*-kindnet.conf*"}, State: []string{cniLeases + "kindnet"}, Rules: names("kindnet-*"), Routes: true},
	{Of: names("kube-ovn"), Config: []string{cniConfig + "*-kube-ovn.conf*"}, Stays: "kube-ovn's Open vSwitch bridges and rules"},
}

// Files are the patterns of all its files.
func (t Traces) Files() []string {
	files := slices.Concat(t.Config, t.State)
	if t.Subnets != "" {
		files = append(files, t.Subnets)
	}
	return files
}
