package catalog

// Kubeadm is also what kubespray runs.
var Kubeadm = Installer{Name: "kubeadm", Plugin: UnknownPlugin, Leave: "kubeadm reset"}

var kubeadmRows = []Component{{
	Name: Kubeadm.Name, Variant: "before 1.32", Evidence: Tested,
	When:     func(c Cluster) bool { return c.Installer == Kubeadm.Name && c.KubeVersion < 32 },
	WhenText: "`kube_installer` is `kubeadm`, and `kube_version` is before 1.32",
	Why:      "Its preflight check looks for the conntrack program.", Tools: names("conntrack"),
}}
