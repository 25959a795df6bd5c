package result

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/resource/sysctls"
)

// ignoredPreflight is the user's own list of kubeadm's checks, and those that this host justifies.
func ignoredPreflight(p *plan.Plan) []string {
	checks := p.Options.IgnorePreflight
	if p.Installer.IsKubeadm() && !p.Options.Resets() && !p.EtcdOnly {
		checks = slices.Concat(checks, justifiedChecks(p))
	}
	list := []string{}
	for _, check := range checks {
		// kubeadm refuses "all" beside any other name.
		if strings.EqualFold(check, "all") {
			return []string{"all"}
		}
		if !slices.ContainsFunc(list, func(listed string) bool { return strings.EqualFold(listed, check) }) {
			list = append(list, check)
		}
	}
	return list
}

func justifiedChecks(p *plan.Plan) (checks []string) {
	if holder := p.Facts.Kubernetes.KubeletPort; holder != nil && holder.Name == "kubelet" {
		checks = append(checks, "Port-10250")
	}
	for _, key := range sysctls.BridgeKeys {
		needed := slices.ContainsFunc(p.Sysctls, func(s sysctls.Sysctl) bool { return s.Name == key })
		if p.Options.KubeVersion < 30 && !needed && p.Facts.Sysctls[key].Value != "1" {
			checks = append(checks, "FileContent--proc-sys-"+strings.ReplaceAll(key, ".", "-"))
		}
	}
	if p.Options.KubeVersion < 33 && !p.Facts.Packages.Tools["iptables"] && len(p.UsersOf("iptables")) == 0 {
		checks = append(checks, "FileExisting-iptables")
	}
	return checks
}
