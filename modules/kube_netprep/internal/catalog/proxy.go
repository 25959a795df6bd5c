package catalog

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	// KubeProxy is the name of the rows of its modes, and of its process.
	KubeProxy = "kube-proxy"
	// SchedulerModule stands for the module of kube_proxy_scheduler.
	SchedulerModule = "ip_vs_<scheduler>"
)

// Lifecycle says in which versions of Kubernetes a mode can be had. A zero version is never reached.
type Lifecycle struct {
	// Since is the first version that has the mode, and Removed the first that no longer does.
	Since, Removed node.KubeVersion
	Deprecated     node.KubeVersion
	// Gate is the feature gate that must be turned on before GatedUntil, and from GatedFrom.
	Gate                  string
	GatedUntil, GatedFrom node.KubeVersion
}

// Gated reports whether the mode needs its feature gate turned on.
func (l Lifecycle) Gated(version node.KubeVersion) bool {
	return version < l.GatedUntil || l.GatedFrom != 0 && version >= l.GatedFrom
}

// Lifecycles follow KEP-3866 for nftables mode and KEP-5495 for ipvs mode.
var Lifecycles = map[node.Mode]Lifecycle{
	node.NFTables: {Since: 29, Gate: "NFTablesProxyMode", GatedUntil: 31},
	node.IPVS:     {Deprecated: 35, Gate: "KubeProxyIPVS", GatedFrom: 40, Removed: 43},
}

var (
	proxyModes = map[node.Mode]Component{node.IPTables: iptablesMode, node.IPVS: ipvsMode, node.NFTables: nftablesMode}

	proxyMatches = names("xt_comment xt_conntrack xt_addrtype xt_mark xt_MASQUERADE ipt_REJECT")
	// healthCheck is where a load balancer asks whether to send traffic to the node.
	healthCheck = []Flow{{Protocol: node.TCP, Ports: "10256", From: node.FromClients}}
)

// Proxy returns the row of a mode, with the scheduler filled in.
func Proxy(mode node.Mode, scheduler string) Component {
	row := proxyModes[mode]
	if i := slices.Index(row.Modules, SchedulerModule); i >= 0 {
		row.Modules = slices.Clone(row.Modules)
		row.Modules[i] = "ip_vs_" + scheduler
	}
	return row
}

// EmbedsProxy reports whether a program runs kube-proxy inside its own process.
func EmbedsProxy(program string) bool { return program == k3s.Name || program == "kubelite" }
