package catalog

// Kubeadm is also what kubespray runs.
var Kubeadm = Installer{
	Name: "kubeadm", Plugin: UnknownPlugin, Leave: "kubeadm reset",
	ConfigFiles: names("/var/lib/kubelet/config.yaml /etc/kubernetes/kubelet-config.yaml"),
	FlagFiles: names(`/var/lib/kubelet/kubeadm-flags.env /etc/systemd/system/kubelet.service.d/*.conf /etc/default/kubelet
		/etc/sysconfig/kubelet /etc/kubernetes/kubelet.env`),
	Credentials: "/etc/kubernetes/kubelet.conf", ResolvesName: true,
	ResolverSetting: "add --resolv-conf with its path to KUBELET_EXTRA_ARGS in /etc/default/kubelet or /etc/sysconfig/kubelet (kube_resolv_conf in kubespray)",
}

var kubeadmRows = []Component{{
	Name: Kubeadm.Name, Variant: "before 1.32", Evidence: Tested,
	When:     func(c Cluster) bool { return c.Installer == Kubeadm.Name && c.KubeVersion < 32 },
	WhenText: "`kube_installer` is `kubeadm`, and `kube_version` is before 1.32",
	Why:      "Its preflight check looks for the conntrack program.", Tools: names("conntrack"),
}}
