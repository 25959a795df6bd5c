package advice

import (
	"fmt"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

func assumedInstaller(h host) []node.Finding {
	meant, found := lists.Find(catalog.Installers, func(i catalog.Installer) bool {
		return i.VersionSuffix != "" && strings.HasPrefix(h.Options.VersionSuffix, i.VersionSuffix)
	})
	if !found || h.Options.Given["kube_installer"] {
		return nil
	}
	return one(finding.InstallerAssumed, "kube_installer",
		"kube_version ends in +"+h.Options.VersionSuffix+", but kube_installer is not set. The host was judged for "+h.Installer.Name+
			", and "+meant.Name+" has another default plugin, other subnets and other ports.",
		"set kube_installer: "+meant.Name+".")
}

func unsupportedMode(h host) []node.Finding {
	switch life := catalog.Lifecycles[h.Mode]; {
	case h.Modes[h.Mode].Unsupported:
		fix := "change the version that is named"
		if others := h.OtherModes(); others != "" {
			fix += ", or set kube_proxy_mode to " + others
		}
		return one(finding.ModeUnsupported, string(h.Mode), h.Modes[h.Mode].Reason, fix+".")
	case life.Deprecated != 0 && h.Options.KubeVersion >= life.Deprecated:
		return one(finding.IPVSDeprecated, string(h.Mode),
			fmt.Sprintf("%s mode is deprecated from Kubernetes %s. From %s it needs the feature gate %s, and in %s it is gone.",
				h.Mode, life.Deprecated, life.GatedFrom, life.Gate, life.Removed),
			"prepare the cluster with kube_proxy_mode: nftables, then switch kube-proxy.")
	}
	return nil
}

var modeDifferences = map[node.Mode]string{
	node.NFTables: "In nftables mode NodePorts answer only on the node's primary address unless nodePortAddresses says otherwise, " +
		"never on localhost, and kube-proxy no longer opens the host firewall for them.",
	node.IPTables: "In iptables mode endpoints are picked at random, Service addresses do not answer ping, " +
		"and updates slow down as Services grow in number.",
	node.IPVS: "In ipvs mode Service addresses are bound to kube-ipvs0, NodePorts do not answer on localhost, " +
		"and kube-proxy deletes the IPVS services that excludeCIDRs does not cover.",
	node.NoProxy: "Without kube-proxy the network plugin must serve Services, and kube-proxy's rules stay until a reboot.",
}

func modeSwitch(h host) []node.Finding {
	mode, installer := string(h.Mode), h.Installer.Name
	configure, switchOver := "add the returned kube_proxy_config to kubeadm's configuration file", "give kube-proxy the returned kube_proxy_config and restart it"
	leaveOut := "delete the kube-proxy DaemonSet"
	if !h.Installer.IsKubeadm() {
		configure = "merge the returned installer_config into " + installer + "'s config.yaml"
		switchOver, leaveOut = configure+" and restart "+installer, configure
	}
	switch {
	case h.Running != "" && h.Running != h.Mode:
		fix := "once every node is prepared, " + switchOver + ", then run again with all the same options and remove_stale: true."
		if h.Mode == node.NoProxy {
			fix = "once the plugin serves Services, " + leaveOut + " and reboot this node."
		}
		return one(finding.ModeChange, mode,
			fmt.Sprintf("kube-proxy is running in %s mode, and this host is being prepared for %s. %s", h.Running, mode, modeDifferences[h.Mode]), fix)
	case h.Running == "" && h.Mode == node.NFTables && h.Options.ProxyMode == node.Auto:
		return one(finding.ModeNeedsConfig, mode, "auto chose nftables, and "+installer+" starts kube-proxy in iptables mode unless it is told otherwise.",
			configure+", and set kube_proxy_mode: nftables.")
	}
	return nil
}

func unsupportedDataplane(h host) []node.Finding {
	if _, exists := (catalog.Cluster{Options: h.Options}).PluginRow(); exists {
		return nil
	}
	offered := lists.Map(catalog.Variants(h.Plugin.Name), func(row catalog.Component) string { return row.Dataplane })
	return one(finding.DataplaneUnsupported, "network_dataplane", h.Plugin.Name+" has no "+h.Options.Dataplane+" data plane.",
		"set network_dataplane to "+words.Or(offered)+", or leave it unset.")
}

// oldKernel leaves kube-proxy to unsupportedMode, where a kernel that is too old is an error.
func oldKernel(h host) (findings []node.Finding) {
	release := h.facts.Kernels.Current.Release
	for _, row := range h.Components {
		if row.Name == catalog.KubeProxy || row.Kernel.MetBy(release, h.facts.System.Distro) {
			continue
		}
		needed := "kernel " + row.Kernel.Version.String() + " or later"
		if row.Kernel.EnterpriseLinux != (node.Version{}) {
			needed += ", or that of Enterprise Linux " + row.Kernel.EnterpriseLinux.String()
		}
		old := finding.New(finding.KernelTooOld, row.Name, fmt.Sprintf("%s needs %s, and this is %s.", row.Title(), needed, release),
			"install and boot a newer kernel, or choose another plugin or data plane.").Blocking()
		if kernels := h.facts.Kernels; kernels.NewerInstalled && row.Kernel.MetBy(kernels.Others[0].Release, h.facts.System.Distro) {
			old.Fix, old.EndsWithReboot = "reboot into "+kernels.Others[0].Release+" and run again.", true
		}
		findings = append(findings, old)
	}
	return findings
}

func laxARP(h host) []node.Finding {
	announcers := h.ARPAnnouncers()
	if given := h.Options.StrictARP; h.Mode != node.IPVS || given == nil || *given || len(announcers) == 0 {
		return nil
	}
	return one(finding.StrictARPRequired, "kube_proxy_strict_arp",
		"kube_proxy_strict_arp is off, so in ipvs mode every node answers ARP for the addresses on "+catalog.IPVSLink+"; "+words.WhoNeeds(announcers)+" one node to answer.",
		"set kube_proxy_strict_arp: true.")
}
