package profile

import (
	"fmt"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/supply"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// ModeStatus says whether a mode could run on a host, and whether it does.
type ModeStatus struct {
	Viable, Running bool
	// Unsupported says that the version of Kubernetes or of the kernel rules it out.
	Unsupported bool
	Reason      string
}

// runningMode trusts objects only on a node in use, since they outlive the kube-proxy that made them.
func runningMode(facts *node.Facts, inUse bool) node.Mode {
	if facts.Kubernetes.ProxyMode != "" || !inUse {
		return facts.Kubernetes.ProxyMode
	}
	var signs []node.Mode
	for _, object := range facts.Netfilter.Objects {
		if mode, isSign := catalog.SignOf(object); isSign {
			signs = lists.Union(signs, mode)
		}
	}
	if facts.Network.HasLink(catalog.IPVSLink) {
		signs = lists.Union(signs, node.IPVS)
	}
	if len(signs) == 1 {
		return signs[0]
	}
	return ""
}

func anotherModeMayRun(p *Profile, facts *node.Facts) bool {
	if p.Running != "" {
		return p.Running != p.Mode
	}
	return slices.ContainsFunc(facts.Kubernetes.Processes, func(process node.Process) bool {
		// k3s and MicroK8s have kube-proxy inside, so it has no process of its own.
		return process.Name == catalog.KubeProxy || p.Mode != node.NoProxy && catalog.EmbedsProxy(process.Name)
	})
}

func chooseMode(p *Profile, facts *node.Facts) (node.Mode, string) {
	replacement, replaced := lists.Find(p.Components, func(row catalog.Component) bool { return row.ReplacesProxy })
	switch opts := p.Options; {
	case p.EtcdOnly:
		return node.NoProxy, "This host runs only etcd."
	case opts.ProxyRemove:
		return node.NoProxy, "kube_proxy_remove says that this cluster has no kube-proxy."
	case replaced:
		return node.NoProxy, replacement.Name + " replaces kube-proxy."
	case opts.ProxyMode != node.Auto:
		return opts.ProxyMode, "kube_proxy_mode asks for " + string(opts.ProxyMode) + "."
	case opts.Resets():
		return node.NoProxy, "A reset prepares for no mode, and removes the objects of all three."
	}
	return autoMode(p, facts)
}

func autoMode(p *Profile, facts *node.Facts) (node.Mode, string) {
	enterprise := catalog.EnterpriseRelease(facts.System.Distro) >= 10
	nftablesOffered := !catalog.Lifecycles[node.NFTables].Gated(p.Options.KubeVersion)
	nftables := nftablesOffered && p.Modes[node.NFTables].Viable
	switch prepared := facts.ModeAtStart; {
	case p.Running != "":
		return p.Running, "kube-proxy is running in " + string(p.Running) + " mode on this host."
	case facts.Inventory.DefaultMode != "":
		return facts.Inventory.DefaultMode, "The installer starts " + string(facts.Inventory.DefaultMode) + " mode unless the inventory sets another."
	case slices.Contains(node.Modes, prepared):
		return prepared, "This host was last prepared for " + string(prepared) + " mode."
	case enterprise && nftables:
		return node.NFTables, "Enterprise Linux 10 and later leave the iptables modules out of the base kernel package."
	case p.Modes[node.IPTables].Viable:
		return node.IPTables, "iptables is kube-proxy's default mode."
	case nftables:
		return node.NFTables, "This kernel cannot do iptables mode."
	case enterprise && nftablesOffered:
		return node.NFTables, "No mode that auto may pick is viable, and nftables is the usual one on Enterprise Linux 10 and later."
	}
	return node.IPTables, "No mode that auto may pick is viable, and iptables is kube-proxy's default."
}

func modeStatuses(p *Profile, facts *node.Facts) map[node.Mode]ModeStatus {
	statuses := map[node.Mode]ModeStatus{}
	for _, mode := range node.Modes {
		row := catalog.Proxy(mode, p.Options.Scheduler)
		status := ModeStatus{Running: mode == p.Running, Reason: whyUnsupported(mode, row, p.Options.KubeVersion, facts)}
		if status.Unsupported = status.Reason != ""; !status.Unsupported {
			status.Viable, status.Reason = hasModules(row, p.Supply, facts.Kernels.Current)
		}
		statuses[mode] = status
	}
	return statuses
}

// whyUnsupported is empty when the versions allow the mode.
func whyUnsupported(mode node.Mode, row catalog.Component, version node.KubeVersion, facts *node.Facts) string {
	switch life, release := catalog.Lifecycles[mode], facts.Kernels.Current.Release; {
	case version < life.Since:
		return fmt.Sprintf("%s mode needs Kubernetes %s or later, and kube_version is %s.", mode, life.Since, version)
	case life.Removed != 0 && version >= life.Removed:
		return fmt.Sprintf("%s mode is gone from Kubernetes %s, and kube_version is %s.", mode, life.Removed, version)
	case !row.Kernel.MetBy(release, facts.System.Distro):
		return fmt.Sprintf("%s mode needs kernel %s or later, and this is %s.", mode, row.Kernel.Version, release)
	}
	return ""
}

func hasModules(row catalog.Component, from supply.Supply, current node.Kernel) (bool, string) {
	modules := map[supply.Outlook][]string{}
	for _, want := range supply.NamedFor(current, from.WantsOf(row)) {
		if want.Required {
			outlook := from.OutlookOf(want.Name)
			modules[outlook] = append(modules[outlook], want.Name)
		}
	}
	kernel := "Kernel " + current.Release
	switch {
	case len(modules[supply.Missing]) > 0:
		return false, kernel + " has no " + words.Or(modules[supply.Missing]) + "."
	case len(modules[supply.Blocked]) > 0:
		return false, "The host's configuration blocks " + words.And(modules[supply.Blocked]) + "."
	case len(modules[supply.Locked]) > 0:
		return false, "This host cannot load " + words.Or(modules[supply.Locked]) + " now."
	case len(modules[supply.Installable]) > 0:
		return true, kernel + " has its modules once " + from.CurrentExtra().Name + " is installed."
	case len(modules[supply.Untold]) > 0:
		return true, "Nothing rules it out, but this host does not show whether it has " + words.Or(modules[supply.Untold]) + "."
	}
	return true, kernel + " has every module that it requires."
}

// OtherModes names the modes that would work in place of the chosen one, and is empty when there is none.
func (p *Profile) OtherModes() string {
	return words.Or(lists.Where(node.Modes, func(mode node.Mode) bool { return mode != p.Mode && p.Modes[mode].Viable }))
}
