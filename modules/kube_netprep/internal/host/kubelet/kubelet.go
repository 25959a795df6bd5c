// Package kubelet reads what the host tells kubelet about its address and its resolver. It sends no packet.
package kubelet

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/format/resolvconf"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Resolved is systemd-resolved, whose name the kernel cuts at 15 bytes.
const Resolved = "systemd-resolve"

// Observe reads the files of one installer, and the command line of a kubelet that runs.
func Observe(r hostfs.Root, installer catalog.Installer, processes []node.Process) node.Kubelet {
	told := readSettings(r, installer, processes)
	k := node.Kubelet{
		Addresses: addressesIn(told["node-ip"].value), AddressesIn: told["node-ip"].place, NameAddresses: nameAddresses(r),
		TunnelInterface: told[installer.InterfaceKey].value, Kubeconfig: told["kubeconfig"].value,
		HostResolver: resolverFile(r, "/etc/resolv.conf"), Upstream: resolverFile(r, "/run/systemd/resolve/resolv.conf"),
		Configured: told["kind"].value == "KubeletConfiguration", Resolved: process.Runs(processes, Resolved),
		Joined: slices.ContainsFunc(catalog.Installers, func(i catalog.Installer) bool { return r.Exists(i.Credentials) }),
	}
	if path := cmp.Or(told["resolv-conf"].value, told["resolvConf"].value); path != "" {
		k.Resolver = resolverFile(r, path)
	}
	return k
}

func resolverFile(r hostfs.Root, path string) node.ResolverFile {
	servers, search := resolvconf.Parse(r.Text(path))
	return node.ResolverFile{Path: path, Servers: servers, Search: search}
}

// addressesIn leaves out 0.0.0.0 and ::, which only say which IP stack kubelet prefers.
func addressesIn(list string) (addresses []netip.Addr) {
	for item := range strings.SplitSeq(list, ",") {
		if address, err := netip.ParseAddr(strings.TrimSpace(item)); err == nil && address.IsGlobalUnicast() {
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses
}

// nameAddresses reads the file itself, because a lookup would go on to DNS.
func nameAddresses(r hostfs.Root) (addresses []netip.Addr) {
	name := strings.ToLower(r.Word("/proc/sys/kernel/hostname"))
	for line := range strings.Lines(strings.ToLower(r.Text("/etc/hosts"))) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 1 && slices.Contains(fields[1:], name) {
			addresses = append(addresses, addressesIn(fields[0])...)
		}
	}
	return addresses
}
