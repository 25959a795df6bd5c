package cluster

import (
	_ "embed"
	"fmt"

	"kube_netprep/molecule/lab"
)

//go:embed imitation.sh
var imitationScript string

// Imitate gives hosts on one switch the interfaces, routes and files of a plugin that cannot run here: flannel, calico,
// canal or kube-router. On the nth host, pod number p is team-p/app-n, has the address 10.244.n.(p+1), and is the
// network namespace cni-p. A socat stands in for kubelet.
func Imitate(plugin string, pods int, hosts ...*lab.Host) {
	var addresses []string
	for _, h := range hosts {
		addresses = append(addresses, h.IPv4())
	}
	for i, h := range hosts {
		h.Sh(fmt.Sprintf("bash -c %s imitation %s %d %d %s", lab.Quote(imitationScript), plugin, i+1, pods, lab.Quote(addresses...)))
	}
}
