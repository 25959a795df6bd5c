package result

import (
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
)

type object = map[string]any

// primaryFirst orders the node's addresses as the Service networks are, since the API server insists that the first agree.
func primaryFirst(opts node.Options) []string {
	addresses := lists.Map(opts.NodeAddresses, netip.Addr.String)
	if len(opts.ServiceSubnets) > 0 && opts.ServiceSubnets[0].Addr().Is6() {
		slices.Reverse(addresses)
	}
	return addresses
}

// installerConfig is the keys to merge into the config.yaml of k3s or RKE2.
func installerConfig(p *plan.Plan) object {
	if p.Installer.IsKubeadm() || p.Options.Resets() {
		return object{}
	}
	config := object{p.Installer.NoProxyKey: true}
	if p.Mode != node.NoProxy {
		config = object{p.Installer.ProxyArgument: proxyConfig(p).flags()}
	}
	if len(p.TunnelTakes) == 0 {
		return config
	}
	config["node-ip"] = strings.Join(primaryFirst(p.Options), ",")
	if link := p.Facts.Network.LinkWith(p.TunnelTakes[0].Meant); link != "" && p.BuildsPluginIn() {
		config[p.Installer.InterfaceKey] = link
	}
	return config
}

// kubeadmConfig is the documents for kubeadm init and kubeadm join that make the node take its address.
func kubeadmConfig(p *plan.Plan) object {
	if !p.Installer.IsKubeadm() || p.Options.Resets() || p.EtcdOnly {
		return object{}
	}
	const firstWithV1beta4 = 31
	addresses := primaryFirst(p.Options)
	nodeIP := strings.Join(addresses, ",")
	version, flags := "kubeadm.k8s.io/v1beta4", any([]object{{"name": "node-ip", "value": nodeIP}})
	if p.Options.KubeVersion < firstWithV1beta4 {
		version, flags = "kubeadm.k8s.io/v1beta3", object{"node-ip": nodeIP}
	}
	endpoint := object{"bindPort": p.Options.APIServerPort}
	init := object{"apiVersion": version, "kind": "InitConfiguration", "localAPIEndpoint": endpoint}
	join := object{"apiVersion": version, "kind": "JoinConfiguration"}
	if len(addresses) > 0 {
		endpoint["advertiseAddress"] = addresses[0]
		init["nodeRegistration"] = object{"kubeletExtraArgs": flags}
		join["nodeRegistration"] = init["nodeRegistration"]
	}
	return object{"init": init, "join": join}
}
