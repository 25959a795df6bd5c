package advice

import (
	"fmt"
	"path"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// kubeletPort names a stranger that holds kubelet's port.
func kubeletPort(h host) []node.Finding {
	holder := h.facts.Kubernetes.KubeletPort
	if holder == nil {
		return nil
	}
	if ofAnotherInstallation(h, *holder) {
		return []node.Finding{finding.New(finding.PortInUse, "10250",
			fmt.Sprintf("%s (pid %d) of another installation listens on port 10250, which the kubelet of %s needs.", holder.Name, holder.PID, h.Installer.Name),
			"remove that installation from this host, or correct kube_installer if it is the one that you mean.").Blocking()}
	}
	if holder.Name == "kubelet" {
		return nil
	}
	// k3s and its kin have a kubelet inside, and a holder that cannot be seen may be the kubelet that can.
	if slices.ContainsFunc(h.facts.Kubernetes.Processes, func(p node.Process) bool {
		return !slices.Contains([]string{catalog.KubeProxy, "kube-apiserver", catalog.Etcd.Name}, p.Name) && (p.PID == holder.PID || holder.PID == 0)
	}) {
		return nil
	}
	who, fix := fmt.Sprintf("%s (pid %d)", holder.Name, holder.PID), "stop "+holder.Name+" or move it to another port."
	if holder.PID == 0 {
		who, fix = "a program that cannot be seen from here", "find it as root with: ss -ltnp 'sport = :10250'"
	}
	message := who + " listens on port 10250, which kubelet needs"
	if h.Installer.IsKubeadm() {
		message += "; kubeadm's Port-10250 check will fail"
	}
	return []node.Finding{finding.New(finding.PortInUse, "10250", message+".", fix).Blocking()}
}

// ofAnotherInstallation is false while the installer is only assumed.
func ofAnotherInstallation(h host, holder node.Process) bool {
	if !h.Options.Given["kube_installer"] {
		return false
	}
	if holder.Name != "kubelet" {
		return holder.Name != h.Installer.Name && catalog.EmbedsProxy(holder.Name)
	}
	// Only kubeadm's path is fixed: the others have a data directory that can be moved.
	kubeconfig := h.facts.Kubelet.Kubeconfig
	ofRancher := path.Base(kubeconfig) == catalog.RancherKubeconfig
	return catalog.EmbedsProxy(h.Installer.Name) || kubeconfig != "" && ofRancher == h.Installer.IsKubeadm()
}
