package catalog

// Servers are the programs that rightly hold the cluster's ports, even on a host where no kubelet runs.
var Servers = names("kube-apiserver etcd kube-proxy k3s rke2 kubelite")

// KubeletPort is where kubelet serves the API server and the pods that collect metrics.
const KubeletPort = 10250
