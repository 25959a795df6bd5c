package kubernetes

import (
	"net/netip"
	"time"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// ProxyMetrics returns the mode that kube-proxy reports and its metrics, or nothing while it does not answer.
func ProxyMetrics(processes []node.Process) (node.Mode, string) {
	ask := func(addresses ...netip.AddrPort) (node.Mode, string) {
		for _, address := range addresses {
			if mode := askProxyMode(address); mode != "" {
				return mode, get(address, "/metrics", time.Now().Add(answerTimeout))
			}
		}
		return "", ""
	}
	if mode, metrics := ask(usualMetrics); mode != "" {
		return mode, metrics
	}
	return ask(movedMetrics(hostfs.Host, processes)...)
}
