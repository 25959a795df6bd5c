package catalog

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Cluster is what selects rows: the options, with the plugin, its data plane and its tunnels filled in.
type Cluster struct{ node.Options }

// has reports whether a boolean option of a plugin is true.
func (c Cluster) has(option string) bool { return c.PluginOptions[option] == true }

// plugins holds the rows of each plugin, its usual one first.
var plugins = slices.Concat(calico, canal, cilium, flannel, kindnet, kubeOVN, kubeRouter, macvlan, bridge)

// addOns holds every row that a condition selects, in the order in which the result lists their needs.
var addOns = slices.Concat(calicoAddOns, ciliumAddOns, kubeRouterAddOns, []Component{nodeLocalDNS}, kubeVIP, []Component{metalLB, nodePortGuard}, installerRows, etcdAddOns)

// Rows returns the whole table, for the manual and for tests.
func Rows() []Component {
	modes := lists.Map(node.Modes, func(mode node.Mode) Component { return proxyModes[mode] })
	return slices.Concat([]Component{Kubernetes, Etcd}, modes, plugins, []Component{otherPlugin, portmap, bandwidth}, addOns)
}

// Variants returns the rows of a plugin, its usual one first.
func Variants(plugin string) []Component {
	if rows := lists.Where(plugins, func(row Component) bool { return row.Name == plugin }); rows != nil {
		return rows
	}
	other := otherPlugin
	other.Name, other.Pods.OnHostNetwork = plugin, plugin == cloudPlugin
	return []Component{other}
}

// PluginRow returns the variant that the options ask for. When the plugin lacks that data plane, it returns the usual one and false.
func (c Cluster) PluginRow() (Component, bool) {
	rows := Variants(c.Plugin)
	if row, implied := lists.Find(rows, func(row Component) bool { return c.has(row.ImpliedBy) }); implied {
		return row, true
	}
	if row, found := lists.Find(rows, func(row Component) bool { return row.Dataplane == c.Dataplane }); found {
		return row, true
	}
	return rows[0], c.Dataplane == "" || rows[0].Dataplane == ""
}

// AddOns returns the rows that the options select beside the plugin and kube-proxy.
func (c Cluster) AddOns() []Component {
	return lists.Where(addOns, func(row Component) bool { return row.When(c) })
}

// clusterInterfaces holds the beginnings of the names of the cluster's interfaces that no plugin's row gives.
var clusterInterfaces = []string{"kube-", "cni", "cbr", "bpfin.cali", "bpfout.cali", "ovn", "mirror0", "nodelocaldns", "antrea-", "weave", "mac0"}

// MadeByCluster reports whether an interface has a name that kube-proxy or a plugin gives.
func MadeByCluster(link string) bool {
	return lists.HasAnyPrefix(link, clusterInterfaces...) || slices.ContainsFunc(plugins, func(row Component) bool {
		// LXC's own bridge, lxcbr0, begins as Cilium's interfaces do.
		ofPods := row.Pods.Interface != "" && strings.HasPrefix(link, row.Pods.Interface) && !strings.HasPrefix(link, "lxcbr")
		return ofPods || slices.ContainsFunc(row.TunnelInterfaces, func(pattern string) bool {
			return strings.HasPrefix(link, strings.TrimSuffix(pattern, "*"))
		})
	})
}

// Tools lists the programs that a row may need.
var Tools = []string{"nft", "iptables", "ipset", "ipvsadm", "conntrack"}

// The needed_by of what the operator asked for.
const (
	UserModules = "additional_modules"
	UserFlows   = "additional_flows"
	UserSysctls = "additional_sysctl"
)
