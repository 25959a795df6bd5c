package firewalld

import (
	"slices"

	firewalldconf "kube_netprep/modules/kube_netprep/internal/firewall/firewalld"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
)

// HasEarlierIPSets reports whether an ipset of release 0.2.0 is among firewalld's files.
func HasEarlierIPSets(r hostfs.Root) bool {
	return slices.ContainsFunc(firewalldconf.Ours.Objects(), func(o firewalldconf.Object) bool {
		return o.Directory == firewalldconf.IPSets && r.Exists(o.Path())
	})
}
