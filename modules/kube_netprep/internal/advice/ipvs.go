package advice

import (
	"fmt"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/resource/proxy"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// ipvsConflicts names the IPVS services of others that kube-proxy will delete.
func ipvsConflicts(h host) (findings []node.Finding) {
	opts, foreign := h.Options, proxy.Services(h.Profile, h.facts).Foreign
	conflict := func(subject, message, fix string) {
		findings = append(findings, finding.New(finding.IPVSConflict, subject, message, fix))
	}
	switch h.Mode {
	case node.NFTables:
		const seen = "in nftables mode kube-proxy deletes every IPVS service on the host whenever it starts"
		const fix = "restart %s after each start of kube-proxy, and then add ipvs_conflict to ignore_findings; or use iptables mode."
		if opts.KubeVIPBalances() {
			conflict(catalog.KubeVIP, seen+", kube-vip's too.", fmt.Sprintf(fix, catalog.KubeVIP))
		}
		if len(foreign) > 0 {
			conflict(foreign[0].String(), seen+", among them "+words.AFew(foreign)+".", fmt.Sprintf(fix, "their owner"))
		}
	case node.IPVS:
		const seen = "in ipvs mode kube-proxy deletes the IPVS services that excludeCIDRs does not cover, and kube_proxy_exclude_cidrs lacks "
		switch address := opts.KubeVIPAddress; {
		case !opts.KubeVIPBalances():
		case !address.IsValid():
			conflict(catalog.KubeVIP, seen+"kube-vip's address, as far as can be told without it.",
				"set kube_vip_address to the address, and add it to kube_proxy_exclude_cidrs.")
		case !node.Covers(opts.ExcludeCIDRs, address):
			conflict(catalog.KubeVIP, seen+"kube-vip's "+address.String()+". The returned kube_proxy_config has it.",
				"add "+node.OnlyAddress(address).String()+" to kube_proxy_exclude_cidrs.")
		}
		foreign = lists.Where(foreign, func(o *node.Object) bool { return !node.Covers(opts.ExcludeCIDRs, o.Service.Address.Addr()) })
		// What has outlived a running kube-proxy is excluded in a configuration that we have not seen.
		if len(foreign) > 0 && h.Running != node.IPVS {
			conflict(foreign[0].String(), seen+words.AFew(foreign)+".",
				"add their addresses to kube_proxy_exclude_cidrs, such as "+node.OnlyAddress(foreign[0].Service.Address.Addr()).String()+".")
		}
	}
	return findings
}
