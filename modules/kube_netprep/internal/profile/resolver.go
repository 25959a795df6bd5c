package profile

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// PodResolver is the file that kubelet will hand to the cluster's DNS, and from which all pods take search domains.
// Its Path is empty when the installer makes one up.
func (p *Profile) PodResolver(facts *node.Facts) node.ResolverFile {
	switch told := facts.Kubelet; {
	case told.Resolver.Path != "":
		return told.Resolver
	case p.Installer.LastResortDNS != "":
		file, _ := lists.Find([]node.ResolverFile{told.HostResolver, told.Upstream}, func(f node.ResolverFile) bool {
			return len(f.Servers) > 0 && !slices.ContainsFunc(f.Servers, netip.Addr.IsLoopback)
		})
		return file
	case told.Resolved && !told.Configured:
		return told.Upstream
	default:
		return told.HostResolver
	}
}

// SearchDomains are those of the PodResolver, up to the most that kubelet hands on.
func (p *Profile) SearchDomains(facts *node.Facts) []string {
	const most = 32
	if p.EtcdOnly {
		return nil
	}
	domains := p.PodResolver(facts).Search
	return domains[:min(most, len(domains))]
}
