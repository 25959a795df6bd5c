package policy

import (
	"fmt"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// ModeStatus says whether a mode could run on a host, and whether it does.
type ModeStatus struct {
	Viable  bool   `json:"viable"`
	Running bool   `json:"running"`
	Reason  string `json:"reason"`
}

const (
	nftablesAlpha   node.KubeVersion = 29
	nftablesOn      node.KubeVersion = 31
	ipvsDeprecation node.KubeVersion = 35
)

// runningMode trusts objects only on a node in use, since they outlive the kube-proxy that made them.
func runningMode(facts *node.Facts) node.Mode {
	if facts.Kubernetes.ProxyMode != "" || !InUse(facts) {
		return facts.Kubernetes.ProxyMode
	}
	var signs []node.Mode
	for _, object := range facts.Netfilter.Objects {
		if mode, isSign := signOf(object); isSign {
			signs = addOnce(signs, mode)
		}
	}
	if linkNamed(facts, ipvsLink) != nil {
		signs = addOnce(signs, node.IPVS)
	}
	if len(signs) == 1 {
		return signs[0]
	}
	return ""
}

func (d *Decision) anotherModeMayRun() bool {
	if d.running != "" {
		return d.running != d.Mode
	}
	return slices.ContainsFunc(d.facts.Kubernetes.Processes, func(p node.Process) bool { return p.Name == kubeProxy })
}

func linkNamed(facts *node.Facts, name string) *node.Link {
	if i := slices.IndexFunc(facts.Network.Links, func(link node.Link) bool { return link.Name == name }); i >= 0 {
		return &facts.Network.Links[i]
	}
	return nil
}

func (d *Decision) chooseMode() {
	d.Modes = map[node.Mode]ModeStatus{}
	for _, mode := range node.Modes {
		viable, reason := d.viability(mode)
		d.Modes[mode] = ModeStatus{Viable: viable, Running: mode == d.running, Reason: reason}
	}
	switch opts := d.Options; {
	case opts.ProxyRemove:
		d.Mode, d.Reason = node.NoProxy, "kube_proxy_remove says that this cluster has no kube-proxy."
	case opts.Plugin == "calico" && opts.CalicoBPF, opts.Plugin == "cilium" && opts.CiliumReplacement, opts.Plugin == kubeRouter && opts.KubeRouterProxy:
		d.Mode, d.Reason = node.NoProxy, opts.Plugin+" replaces kube-proxy."
	case opts.ProxyMode != node.Auto:
		d.Mode, d.Reason = opts.ProxyMode, "kube_proxy_mode asks for "+string(opts.ProxyMode)+"."
	case opts.Resets():
		d.Mode, d.Reason = node.NoProxy, "A reset prepares for no mode, and removes the objects of all three."
	default:
		d.Mode, d.Reason = d.autoMode()
	}
}

func (d *Decision) autoMode() (node.Mode, string) {
	enterprise := enterpriseRelease(d.facts.System.Distro) >= 10
	nftablesOffered := d.Options.KubeVersion >= nftablesOn
	nftables := nftablesOffered && d.Modes[node.NFTables].Viable
	switch prepared := d.facts.State.Mode; {
	case d.running != "":
		return d.running, "kube-proxy is running in " + string(d.running) + " mode on this host."
	case slices.Contains(node.Modes, prepared):
		return prepared, "This host was last prepared for " + string(prepared) + " mode."
	case enterprise && nftables:
		return node.NFTables, "Enterprise Linux 10 and later leave the iptables modules out of the base kernel package."
	case d.Modes[node.IPTables].Viable:
		return node.IPTables, "iptables is kube-proxy's default mode."
	case nftables:
		return node.NFTables, "This kernel cannot do iptables mode."
	case enterprise && nftablesOffered:
		return node.NFTables, "No mode that auto may pick is viable, and nftables is the usual one on Enterprise Linux 10 and later."
	}
	return node.IPTables, "No mode that auto may pick is viable, and iptables is kube-proxy's default."
}

// unsupported says why the versions rule a mode out, and is empty when they do not.
func (d *Decision) unsupported(mode node.Mode) string {
	release := d.facts.Kernels.Current.Release
	switch {
	case mode != node.NFTables:
	case d.Options.KubeVersion < nftablesAlpha:
		return fmt.Sprintf("nftables mode needs Kubernetes %s or later, and kube_version is %s.", nftablesAlpha, d.Options.KubeVersion)
	case versionOf(release).before(5, 13):
		return "nftables mode needs kernel 5.13 or later, and this is " + release + "."
	}
	return ""
}

func (d *Decision) viability(mode node.Mode) (bool, string) {
	if reason := d.unsupported(mode); reason != "" {
		return false, reason
	}
	byOutlook := map[outlook][]string{}
	for _, want := range d.wantsOf(proxyConsumer(mode, d.Options.Scheduler)) {
		if want.required {
			o := d.outlookOf(want.name)
			byOutlook[o] = append(byOutlook[o], want.name)
		}
	}
	kernel := "Kernel " + d.facts.Kernels.Current.Release
	switch {
	case len(byOutlook[missing]) > 0:
		return false, kernel + " has no " + inWords(byOutlook[missing], "or") + "."
	case len(byOutlook[blocked]) > 0:
		return false, "The host's configuration blocks " + inWords(byOutlook[blocked], "and") + "."
	case len(byOutlook[locked]) > 0:
		return false, "This host cannot load " + inWords(byOutlook[locked], "or") + " now."
	case len(byOutlook[installable]) > 0:
		return true, kernel + " has its modules once " + d.currentExtra().name + " is installed."
	case len(byOutlook[untold]) > 0:
		return true, "Nothing rules it out, but this host does not show whether it has " + inWords(byOutlook[untold], "or") + "."
	}
	return true, kernel + " has every module that it requires."
}

// otherModesFix offers the modes that would work instead of the chosen one.
func (d *Decision) otherModesFix() string {
	var modes []node.Mode
	for _, mode := range node.Modes {
		if mode != d.Mode && d.Modes[mode].Viable {
			modes = append(modes, mode)
		}
	}
	if len(modes) == 0 {
		return ""
	}
	return ", or set kube_proxy_mode to " + inWords(modes, "or")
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

func (d *Decision) checkMode() {
	mode := string(d.Mode)
	if reason := d.unsupported(d.Mode); reason != "" {
		d.report(node.ModeUnsupported, mode, reason, "upgrade"+d.otherModesFix()+".")
	}
	if d.Mode == node.IPVS && d.Options.KubeVersion >= ipvsDeprecation {
		d.report(node.IPVSDeprecated, mode,
			"ipvs mode is deprecated from Kubernetes 1.35; it is planned to be off by default in 1.40 and gone in 1.43.",
			"prepare the cluster with kube_proxy_mode: nftables, then switch kube-proxy.")
	}
	switch {
	case d.running != "" && d.running != d.Mode:
		fix := "once every node is prepared, give kube-proxy the returned kube_proxy_config and restart it, then run again with all the same options and remove_stale: true."
		if d.Mode == node.NoProxy {
			fix = "once the plugin serves Services, delete the kube-proxy DaemonSet and reboot this node."
		}
		d.report(node.ModeChange, mode,
			fmt.Sprintf("kube-proxy is running in %s mode, and this host is being prepared for %s. %s", d.running, mode, modeDifferences[d.Mode]), fix)
	case d.running == "" && d.Mode == node.NFTables && d.Options.ProxyMode == node.Auto:
		d.report(node.ModeNeedsConfig, mode, "auto chose nftables, and kubeadm starts kube-proxy in iptables mode unless it is told otherwise.",
			"add the returned kube_proxy_config to kubeadm's configuration file, and set kube_proxy_mode: nftables.")
	}
}
