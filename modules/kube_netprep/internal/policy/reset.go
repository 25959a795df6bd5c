package policy

import (
	"fmt"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

func (d *Decision) decideReset() {
	d.Retire = true
	if d.resetRefused() {
		var names []string
		for _, process := range d.facts.Kubernetes.Processes {
			names = append(names, fmt.Sprintf("%s (pid %d)", process.Name, process.PID))
		}
		d.report(node.NodeInUse, d.facts.Kubernetes.Processes[0].Name, "this node is in use by "+inWords(names, "and")+", and a reset would cut off its Services.",
			"drain the node and stop these first, for example with kubeadm reset; or set force: true.")
		return
	}
	if reason := d.facts.Netfilter.Unreadable; reason != "" && d.facts.System.Privileged {
		d.reportUnlisted(reason)
	}

	all := d.servicesByOwner()
	d.Remove = slices.Concat(all.ofProxy, all.ofKubeVIP)
	if d.Options.FlushIPVS {
		d.Remove = append(d.Remove, all.foreign...)
	} else if len(all.foreign) > 0 {
		d.report(node.IPVSKept, all.foreign[0].String(), "IPVS services that do not belong to Kubernetes were kept: "+aFew(all.foreign)+".",
			"set flush_ipvs: true to remove them too.")
	}
	d.Remove = append(d.Remove, d.proxyObjects()...)
}

func (d *Decision) resetRefused() bool {
	return d.Options.Resets() && InUse(d.facts) && !d.Options.Force
}

func (d *Decision) reportUnlisted(reason string) {
	d.report(node.RemovalFailed, "netfilter", "kube-proxy's objects could not be listed: "+reason+".",
		"give root CAP_NET_ADMIN if it lacks that, or pause the program that keeps changing the rules, and run again.")
}

// guestBridges holds the beginnings of the names that container engines and hypervisors give their bridges.
var guestBridges = []string{"docker", "virbr", "podman", "cni-podman", "lxdbr", "lxcbr", "incusbr", "nerdctl"}

// ForwardingUser names a bridge whose guests would be cut off without forwarding, and is empty when there is none.
func ForwardingUser(facts *node.Facts) string {
	for _, link := range facts.Network.Links {
		// Under any other name, a bridge with an address that is not the way out is some guests' gateway.
		isGateway := link.Type == "bridge" && !slices.Contains(facts.Network.Uplinks, link.Name) && !hasAnyPrefix(link.Name, clusterLinks...) &&
			slices.ContainsFunc(link.Addresses, func(p netip.Prefix) bool { return p.Addr().IsGlobalUnicast() })
		if isGateway || hasAnyPrefix(link.Name, guestBridges...) {
			return link.Name
		}
	}
	return ""
}

// Kept is a sysctl that is no longer needed and does not go back.
type Kept struct {
	Name string
	// Refusal is the kernel's reason. Without one, the key is forwarding and stays for the ForwardingUser.
	Refusal string
}

// ReportKept says which keys stay as they are, each once.
func (d *Decision) ReportKept(kept []Kept) {
	for _, key := range addOnce(nil, kept...) {
		if key.Refusal == "" {
			d.report(node.ForwardingKept, key.Name, key.Name+" stays on because "+ForwardingUser(d.facts)+" exists.",
				"if nothing behind that bridge needs it, run: "+words.Command("sysctl", "-w", key.Name+"=0"))
		} else {
			d.report(node.SysctlKept, key.Name, key.Name+" has left the boot file, but the kernel refused to put it back: "+key.Refusal, "reboot.")
		}
	}
}
