package result

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
)

// ProxyConfig is the part of a KubeProxyConfiguration that the host has a say in.
type ProxyConfig struct {
	APIVersion   string          `json:"apiVersion,omitempty"`
	Kind         string          `json:"kind,omitempty"`
	Mode         node.Mode       `json:"mode,omitempty"`
	IPVS         *IPVSConfig     `json:"ipvs,omitempty"`
	FeatureGates map[string]bool `json:"featureGates,omitempty"`
	Conntrack    ConntrackConfig `json:"conntrack,omitzero"`
}

// IPVSConfig is ProxyConfig's section for ipvs mode.
type IPVSConfig struct {
	Scheduler    string         `json:"scheduler"`
	StrictARP    bool           `json:"strictARP"`
	ExcludeCIDRs []netip.Prefix `json:"excludeCIDRs"`
}

// ConntrackConfig keeps kube-proxy from overwriting conntrack values with its own defaults.
type ConntrackConfig struct {
	// MaxPerCore is 0 to have kube-proxy leave the size of the table alone.
	MaxPerCore            *int   `json:"maxPerCore,omitempty"`
	TCPEstablishedTimeout string `json:"tcpEstablishedTimeout,omitempty"`
	TCPCloseWaitTimeout   string `json:"tcpCloseWaitTimeout,omitempty"`
}

func proxyConfig(p *plan.Plan) ProxyConfig {
	opts := p.Options
	if p.Mode == node.NoProxy || opts.Resets() {
		return ProxyConfig{}
	}
	config := ProxyConfig{APIVersion: "kubeproxy.config.k8s.io/v1alpha1", Kind: "KubeProxyConfiguration", Mode: p.Mode, Conntrack: conntrackConfig(p)}
	if life := catalog.Lifecycles[p.Mode]; life.Gated(opts.KubeVersion) {
		config.FeatureGates = map[string]bool{life.Gate: true}
	}
	if p.Mode == node.IPVS {
		config.IPVS = &IPVSConfig{Scheduler: opts.Scheduler, StrictARP: len(p.ARPAnnouncers()) > 0, ExcludeCIDRs: append([]netip.Prefix{}, opts.ExcludeCIDRs...)}
		if opts.StrictARP != nil {
			config.IPVS.StrictARP = *opts.StrictARP
		}
		if address := opts.KubeVIPAddress; opts.KubeVIPBalances() && address.IsValid() && !node.Covers(opts.ExcludeCIDRs, address) {
			config.IPVS.ExcludeCIDRs = append(config.IPVS.ExcludeCIDRs, node.OnlyAddress(address))
		}
	}
	return config
}

// conntrackConfig covers the three values that kube-proxy sets by default. It leaves the others alone unless it is asked.
func conntrackConfig(p *plan.Plan) (config ConntrackConfig) {
	if system := p.Facts.System; system.Container != "" || system.GuestNetwork {
		// kube-proxy would exit on failing to resize a table that belongs to the outer host.
		config.MaxPerCore = new(0)
	}
	for _, setting := range p.Options.Sysctls {
		seconds, err := strconv.ParseUint(setting.Value, 0, 32)
		switch timeout := fmt.Sprintf("%ds", seconds); {
		case err != nil:
		case setting.Name == "net.netfilter.nf_conntrack_max", setting.Name == "net.nf_conntrack_max":
			config.MaxPerCore = new(0)
		case setting.Name == "net.netfilter.nf_conntrack_tcp_timeout_established":
			config.TCPEstablishedTimeout = timeout
		case setting.Name == "net.netfilter.nf_conntrack_tcp_timeout_close_wait":
			config.TCPCloseWaitTimeout = timeout
		}
	}
	return config
}

// flags is the same configuration as kube-proxy's command line, without the dashes.
func (c ProxyConfig) flags() []string {
	flags := []string{"proxy-mode=" + string(c.Mode)}
	add := func(applies bool, name string, value any) {
		if applies {
			flags = append(flags, fmt.Sprintf("%s=%v", name, value))
		}
	}
	if ipvs := c.IPVS; ipvs != nil {
		add(true, "ipvs-scheduler", ipvs.Scheduler)
		add(ipvs.StrictARP, "ipvs-strict-arp", true)
		add(len(ipvs.ExcludeCIDRs) > 0, "ipvs-exclude-cidrs", strings.Join(lists.Map(ipvs.ExcludeCIDRs, netip.Prefix.String), ","))
	}
	for gate := range c.FeatureGates {
		add(true, "feature-gates", gate+"=true")
	}
	add(c.Conntrack.MaxPerCore != nil, "conntrack-max-per-core", 0)
	add(c.Conntrack.TCPEstablishedTimeout != "", "conntrack-tcp-timeout-established", c.Conntrack.TCPEstablishedTimeout)
	add(c.Conntrack.TCPCloseWaitTimeout != "", "conntrack-tcp-timeout-close-wait", c.Conntrack.TCPCloseWaitTimeout)
	return flags
}
