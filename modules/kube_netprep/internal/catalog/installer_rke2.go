package catalog

import "kube_netprep/modules/kube_netprep/internal/node"

var rke2 = Installer{
	Name: "rke2", Plugin: "canal", PodSubnets: rancherPods, ServiceSubnets: rancherServices,
	VXLANPorts: map[string]string{"flannel": "4789"}, VersionSuffix: "rke2",
	ProxyArgument: "kube-proxy-arg", NoProxyKey: "disable-kube-proxy", EtcdOnNodes: true, Leave: "rke2-killall.sh",
	ConfigFiles: names("/etc/rancher/rke2/config.yaml /etc/rancher/rke2/config.yaml.d/*.yaml"),
	Credentials: "/var/lib/rancher/rke2/agent/" + RancherKubeconfig, LastResortDNS: rancherDNS, ResolverSetting: rancherResolverSetting,
}

var rke2Rows = []Component{{
	Name: rke2.Name, Evidence: Read,
	When: func(c Cluster) bool { return c.Installer == rke2.Name }, WhenText: "`kube_installer` is `rke2`",
	Why:   "Nodes join through its supervisor, and it collects etcd's metrics. It bundles no tools, and its hostPorts need the host's iptables.",
	Tools: names("iptables"),
	Flows: []Flow{betweenNodes(node.TCP, "9345").on(node.ControlPlane), betweenNodes(node.TCP, "2381").on(node.Etcd)},
}}
