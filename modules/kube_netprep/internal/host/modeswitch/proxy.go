package modeswitch

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/kubernetes"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// proxyState is what kube-proxy says of itself. All is empty when none runs.
type proxyState struct {
	// pids has more than one while kube-proxy starts a program.
	pids    []int
	mode    node.Mode
	metrics string
}

func observeProxy() (state proxyState) {
	if processes := process.Find(hostfs.Host, "kube-proxy", "k3s"); len(processes) > 0 {
		state.pids = lists.Map(processes, func(p node.Process) int { return p.PID })
		state.mode, state.metrics = kubernetes.ProxyMetrics(processes)
	}
	return state
}

var ipFamily = regexp.MustCompile(`ip_family="(\w+)"`)

// series returns a metric's values by IP family, which is empty where the metric has none.
func (p proxyState) series(name string) map[string]float64 {
	values := map[string]float64{}
	for line := range strings.Lines(p.metrics) {
		if rest, found := strings.CutPrefix(line, "kubeproxy_"+name); found && strings.IndexAny(rest, "{ ") == 0 {
			family := ""
			if match := ipFamily.FindStringSubmatch(rest); match != nil {
				family = match[1]
			}
			values[family], _ = strconv.ParseFloat(strings.TrimSpace(rest[strings.LastIndexByte(rest, ' '):]), 64)
		}
	}
	return values
}

// synced has a value for each IP family whose rules kube-proxy has written at least once.
func (p proxyState) synced() map[string]float64 {
	return p.series("sync_proxy_rules_last_timestamp_seconds")
}

func (p proxyState) hasSynced() bool {
	synced := p.synced()
	return synced[""]+synced["IPv4"]+synced["IPv6"] > 0
}

// isRunning is false for a zombie too, which has no network.
func isRunning(pid int) bool { return hostfs.Host.Exists("/proc/" + strconv.Itoa(pid) + "/net/dev") }

// isAmong reports whether it is the process that was seen before.
func (p proxyState) isAmong(pids []int) bool {
	return slices.ContainsFunc(p.pids, func(pid int) bool { return slices.Contains(pids, pid) })
}

// serves reports whether kube-proxy runs in the visit's mode, and has written the rules for its Services.
func (p proxyState) serves(visit Visit) bool {
	synced := p.synced()
	if p.mode != visit.Mode || !p.hasSynced() {
		return false
	}
	if _, undivided := synced[""]; undivided {
		return true
	}
	for _, addresses := range visit.Services {
		for _, address := range addresses {
			if synced[map[bool]string{true: "IPv4", false: "IPv6"}[address.Addr().Is4()]] == 0 {
				return false
			}
		}
	}
	return true
}

// cannotWrite reports whether an attempt at the rules has failed, and none has succeeded for that IP family.
func (p proxyState) cannotWrite() bool {
	synced := p.synced()
	for _, name := range []string{"sync_proxy_rules_nftables_sync_failures_total", "sync_proxy_rules_iptables_restore_failures_total"} {
		for family, failures := range p.series(name) {
			if failures > 0 && synced[family] == 0 {
				return true
			}
		}
	}
	return false
}
