package kubelet

import (
	"cmp"
	"net/netip"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Membership is what kubelet was told about its cluster.
type Membership struct {
	NodeName string
	DNS      []netip.Addr
	Domain   string
}

// ObserveMembership reads the configuration that a running kubelet names, after that of the installer.
func ObserveMembership(r hostfs.Root, installer catalog.Installer, processes []node.Process) Membership {
	told := readSettings(r, installer, processes)
	if config := told["config"].value; config != "" {
		told.addConfig(r.Text(config), config)
	}
	m := Membership{
		NodeName: strings.ToLower(cmp.Or(told["hostname-override"].value, told["node-name"].value, r.Word("/proc/sys/kernel/hostname"))),
		Domain:   cmp.Or(told["cluster-domain"].value, told["clusterDomain"].value),
	}
	for item := range strings.SplitSeq(cmp.Or(told["cluster-dns"].value, told["clusterDNS"].value), ",") {
		if address, err := netip.ParseAddr(strings.TrimSpace(item)); err == nil {
			m.DNS = append(m.DNS, address)
		}
	}
	return m
}
