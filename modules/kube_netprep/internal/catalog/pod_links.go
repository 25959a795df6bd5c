package catalog

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// PodLinks names the host's ends of the pods' interfaces. Each goes with its pod, unlike a plugin's bridge or tunnel.
func PodLinks(network node.Network) (names []string) {
	for _, link := range network.Links {
		isPod := func(row Component) bool {
			if row.Pods.Bridged {
				return link.Master == row.Pods.Interface
			}
			return row.Pods.Interface != "" && link.Master == "" && strings.HasPrefix(link.Name, row.Pods.Interface)
		}
		if (link.Type == "veth" || link.Type == "netkit") && slices.ContainsFunc(plugins, isPod) {
			names = append(names, link.Name)
		}
	}
	return names
}
