package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// ProxyConfig is the part of a KubeProxyConfiguration that the host has a say in.
type ProxyConfig struct {
	APIVersion   string          `json:"apiVersion,omitempty"`
	Kind         string          `json:"kind,omitempty"`
	Mode         node.Mode       `json:"mode,omitempty"`
	IPVS         *IPVSConfig     `json:"ipvs,omitempty"`
	FeatureGates map[string]bool `json:"featureGates,omitempty"`
	Conntrack    map[string]int  `json:"conntrack,omitempty"`
}

// IPVSConfig is ProxyConfig's section for ipvs mode.
type IPVSConfig struct {
	Scheduler    string         `json:"scheduler"`
	StrictARP    bool           `json:"strictARP"`
	ExcludeCIDRs []netip.Prefix `json:"excludeCIDRs"`
}

func (d *Decision) decideProxyConfig() {
	if d.Mode == node.NoProxy {
		return
	}
	config := ProxyConfig{APIVersion: "kubeproxy.config.k8s.io/v1alpha1", Kind: "KubeProxyConfiguration", Mode: d.Mode}
	if d.Mode == node.NFTables && d.Options.KubeVersion < nftablesOn {
		config.FeatureGates = map[string]bool{"NFTablesProxyMode": true}
	}
	if system := d.facts.System; system.Container != "" || system.GuestNetwork {
		// kube-proxy would exit on failing to resize a table that belongs to the outer host.
		config.Conntrack = map[string]int{"maxPerCore": 0}
	}
	if d.Mode == node.IPVS {
		excluded := append([]netip.Prefix{}, d.Options.ExcludeCIDRs...)
		if address := d.Options.KubeVIPAddress; d.Options.KubeVIPBalances() && address.IsValid() && !covers(excluded, address) {
			excluded = append(excluded, onlyAddress(address))
		}
		config.IPVS = &IPVSConfig{Scheduler: d.Options.Scheduler, StrictARP: d.strictARP(), ExcludeCIDRs: excluded}
	}
	d.ProxyConfig = config
}

func covers(prefixes []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(address) })
}

func onlyAddress(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func (d *Decision) strictARP() bool {
	var announcers []string
	if d.Options.MetalLB {
		announcers = append(announcers, "MetalLB")
	}
	if d.Options.KubeVIP && d.Options.KubeVIPARP {
		announcers = append(announcers, kubeVIP)
	}
	given := d.Options.StrictARP
	if given == nil {
		return len(announcers) > 0
	}
	if !*given && len(announcers) > 0 {
		d.report(node.StrictARPRequired, "kube_proxy_strict_arp",
			"kube_proxy_strict_arp is off, so in ipvs mode every node answers ARP for the addresses on "+ipvsLink+"; "+whoNeeds(announcers)+" one node to answer.",
			"set kube_proxy_strict_arp: true.")
	}
	return *given
}

// userPreflightList keeps "all" alone, since kubeadm refuses it beside any other name.
func userPreflightList(opts node.Options) []string {
	return withChecks([]string{}, opts.IgnorePreflight...)
}

func withChecks(list []string, checks ...string) []string {
	for _, check := range checks {
		if !containsFold(list, check) {
			list = append(list, check)
		}
	}
	if containsFold(list, "all") {
		return []string{"all"}
	}
	return list
}

func containsFold(list []string, word string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, word) })
}

func (d *Decision) decidePreflight() {
	var justified []string
	if d.checkKubeletPort() {
		justified = append(justified, "Port-10250")
	}
	for _, key := range bridgeKeys {
		needed := slices.ContainsFunc(d.Sysctls, func(s Sysctl) bool { return s.Name == key })
		if d.Options.KubeVersion < 30 && !needed && d.facts.Sysctls[key].Value != "1" {
			justified = append(justified, "FileContent--proc-sys-"+strings.ReplaceAll(key, ".", "-"))
		}
	}
	if d.Options.KubeVersion < 33 && !d.facts.Packages.Tools["iptables"] && len(d.usersOf("iptables")) == 0 {
		justified = append(justified, "FileExisting-iptables")
	}
	d.IgnorePreflight = withChecks(d.IgnorePreflight, justified...)
}

// checkKubeletPort reports whether kubelet itself holds its port, and names any stranger that does.
func (d *Decision) checkKubeletPort() bool {
	holder := d.facts.Kubernetes.KubeletPort
	if holder == nil {
		return false
	}
	// k3s and its kin have a kubelet inside, and a holder that cannot be seen may be the kubelet that can.
	mayBeKubelet := slices.ContainsFunc(d.facts.Kubernetes.Processes, func(p node.Process) bool {
		return p.Name != kubeProxy && (p.PID == holder.PID || holder.PID == 0)
	})
	if holder.Name != "kubelet" && !mayBeKubelet {
		who, fix := fmt.Sprintf("%s (pid %d)", holder.Name, holder.PID), "stop "+holder.Name+" or move it to another port."
		if holder.PID == 0 {
			who, fix = "a program that cannot be seen from here", "find it as root with: ss -ltnp 'sport = :10250'"
		}
		d.report(node.PortInUse, "10250", who+" listens on port 10250, which kubelet needs; kubeadm's Port-10250 check will fail.", fix)
	}
	return holder.Name == "kubelet"
}
