package advice

import (
	"fmt"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// kubeletPort names a stranger that holds kubelet's port.
func kubeletPort(h host) []node.Finding {
	holder := h.facts.Kubernetes.KubeletPort
	if holder == nil || holder.Name == "kubelet" {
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
