package catalog

var k3s = Installer{
	Name: "k3s", Plugin: "flannel", PodSubnets: rancherPods, ServiceSubnets: rancherServices,
	Bundles: names("ipset conntrack iptables nft"), VersionSuffix: "k3s",
	ProxyArgument: "kube-proxy-arg", NoProxyKey: "disable-kube-proxy", EtcdOnNodes: true, Leave: "k3s-killall.sh",
	ConfigFiles: names("/etc/rancher/k3s/config.yaml /etc/rancher/k3s/config.yaml.d/*.yaml"), FlagFiles: names("/etc/systemd/system/k3s*.service"),
	Credentials: "/var/lib/rancher/k3s/agent/" + RancherKubeconfig, InterfaceKey: "flannel-iface",
	LastResortDNS: rancherDNS, ResolverSetting: rancherResolverSetting,
}

var k3sRows = []Component{{
	Name: k3s.Name, Variant: "policy controller", Evidence: Read, Loses: "network policies",
	When:     func(c Cluster) bool { return c.Installer == k3s.Name && c.Plugin == k3s.Plugin },
	WhenText: "`kube_installer` is `k3s`, with its own flannel",
	Why:      "k3s has kube-router's network policy controller built in.",
	Modules:  policyControllerModules, IPv6Modules: names("ip6t_REJECT"), IPTables: names("filter"),
}}
