package catalog

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/lists"
)

// Installer is a way of installing Kubernetes.
type Installer struct {
	Name string
	// Plugin and the subnets are what it uses when it is told nothing.
	Plugin                     string
	PodSubnets, ServiceSubnets []netip.Prefix
	// VXLANPorts holds, by plugin, the ports that differ from the plugin's own.
	VXLANPorts map[string]string
	// Bundles are the programs that it brings along, so that the host needs no package for them.
	Bundles []string
	// VersionSuffix follows the plus sign in its versions of Kubernetes.
	VersionSuffix string
	// ProxyArgument is the key of its config.yaml that passes flags to kube-proxy. kubeadm has none, and takes a
	// KubeProxyConfiguration.
	ProxyArgument string
	// NoProxyKey is the key of its config.yaml that leaves kube-proxy out.
	NoProxyKey string
	// EtcdOnNodes says that a host that runs only etcd still runs kubelet and pods.
	EtcdOnNodes bool
	// Leave is how a node leaves the cluster.
	Leave string

	// ConfigFiles and FlagFiles are the patterns of the files that may hold kubelet's settings, the weakest first.
	ConfigFiles, FlagFiles []string
	// Credentials is a file that a host has from joining a cluster until it leaves.
	Credentials string
	// ResolvesName says that a kubelet without node-ip takes the address of the host's name, if the host has that.
	ResolvesName bool
	// InterfaceKey is the key of its config.yaml that gives its own plugin an interface, and the node that one's address.
	InterfaceKey string
	// LastResortDNS is the name server that it gives pods when the host has only local ones. kubeadm has none.
	LastResortDNS string
	// ResolverSetting says how to make kubelet hand another resolv.conf to pods.
	ResolverSetting string
}

// Installers are all that kube_installer can name.
var Installers = []Installer{Kubeadm, k3s, rke2}

var installerRows = slices.Concat(kubeadmRows, k3sRows, rke2Rows)

// InstallerNamed returns kubeadm for a name that is not known.
func InstallerNamed(name string) Installer {
	if installer, found := lists.Find(Installers, func(i Installer) bool { return i.Name == name }); found {
		return installer
	}
	return Kubeadm
}

// IsKubeadm reports whether advice about kubeadm applies.
func (i Installer) IsKubeadm() bool { return i.Name == Kubeadm.Name }

// RancherKubeconfig is the name of the file with which k3s and RKE2 start their kubelet.
const RancherKubeconfig = "kubelet.kubeconfig"

// What k3s and RKE2 do about a resolver.
const (
	rancherDNS             = "8.8.8.8"
	rancherResolverSetting = "set resolv-conf to it in config.yaml"
)

// The networks that k3s and RKE2 share.
var (
	rancherPods     = []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16")}
	rancherServices = []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}
)
