package policy

import (
	"fmt"
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// KubeVIPOf is the IPVS service that the options give kube-vip, as a list of none or one.
func KubeVIPOf(opts node.Options) []node.KubeVIP {
	if !opts.KubeVIPBalances() {
		return nil
	}
	vip := node.KubeVIP{Port: opts.APIServerPort}
	if opts.KubeVIPAddress.IsValid() {
		vip.Address = opts.KubeVIPAddress.String()
	}
	return []node.KubeVIP{vip}
}

// services are the host's IPVS services, by owner.
type services struct{ ofProxy, ofKubeVIP, foreign []*node.Object }

func (d *Decision) servicesByOwner() services {
	// The value says that the address is a Service's, and not one of the host's own.
	addresses := map[netip.Addr]bool{}
	for _, link := range d.facts.Network.Links {
		for _, address := range link.Addresses {
			addresses[address.Addr()] = addresses[address.Addr()] || link.Name == ipvsLink
		}
	}
	nodePorts := PortsIn(d.facts.State.NodePorts)
	if len(nodePorts) == 0 {
		nodePorts = d.Options.NodePorts
	}
	vips := slices.Concat(d.facts.State.KubeVIPs, KubeVIPOf(d.Options))

	var all services
	for i := range d.facts.Netfilter.Objects {
		object := &d.facts.Netfilter.Objects[i]
		if object.Kind != node.KindService {
			continue
		}
		at := object.Service.Address
		ofService, local := addresses[at.Addr()]
		switch {
		case object.Service.Mark != 0:
			all.foreign = append(all.foreign, object)
		case ofService, local && nodePorts.Has(at.Port()):
			all.ofProxy = append(all.ofProxy, object)
		case slices.ContainsFunc(vips, func(vip node.KubeVIP) bool { return serves(vip, at) }):
			all.ofKubeVIP = append(all.ofKubeVIP, object)
		default:
			all.foreign = append(all.foreign, object)
		}
	}
	return all
}

func serves(vip node.KubeVIP, at netip.AddrPort) bool {
	if vip.Address == "" {
		return at.Port() == vip.Port
	}
	return at.Addr().String() == vip.Address
}

// proxyObjects returns kube-proxy's tables, chains and ipsets, and last its link, but none that one of the kept modes uses.
func (d *Decision) proxyObjects(kept ...node.Mode) []*node.Object {
	var objects []*node.Object
	consider := func(object *node.Object) {
		modes := proxyModesOf(*object)
		if len(modes) > 0 && !slices.ContainsFunc(modes, func(mode node.Mode) bool { return slices.Contains(kept, mode) }) {
			objects = append(objects, object)
		}
	}
	for i := range d.facts.Netfilter.Objects {
		consider(&d.facts.Netfilter.Objects[i])
	}
	if linkNamed(d.facts, ipvsLink) != nil {
		consider(&node.Object{Kind: node.KindLink, Name: ipvsLink})
	}
	return objects
}

func (d *Decision) decideLeftovers() {
	inUse := InUse(d.facts)
	switch reason := d.facts.Netfilter.Unreadable; {
	case reason == "":
	case !d.facts.System.Privileged:
		d.reportAs(node.Info, node.NotChecked, "netfilter", "the firewall's rules and kube-proxy's objects were not checked: "+reason+".", "run as root: set become: true.")
	case d.Options.RemoveStale:
		d.reportUnlisted(reason)
	default:
		d.report(node.NotChecked, "netfilter", "the firewall's rules and kube-proxy's objects were not checked: "+reason+".",
			"give root CAP_NET_ADMIN if it lacks that, or pause the program that keeps changing the rules, and run again.")
	}
	stale := d.proxyObjects(d.Mode, d.running)
	if len(stale) == 0 {
		return
	}
	if stale[len(stale)-1].Kind == node.KindLink {
		stale = append(d.servicesByOwner().ofProxy, stale...)
	}
	confirmed := d.facts.Kubernetes.ProxyMode == d.Mode
	if confirmed && d.Options.RemoveStale {
		d.Remove = stale
		return
	}

	fix := "run once with state: absent and prepare the host again, or reboot."
	switch {
	case confirmed:
		fix = "run again with all the same options and remove_stale: true."
	case inUse && d.Mode == node.NoProxy:
		fix = "reboot this node."
	case inUse:
		fix = "run again with all the same options and remove_stale: true once kube-proxy answers " + string(d.Mode) + " on 127.0.0.1:10249/proxyMode."
	}
	// The signs of a mode say more than the thousands of objects beside them.
	named := slices.Clone(stale)
	slices.Reverse(named)
	modes := leftBy(stale)
	d.report(node.StaleProxyState, inWords(modes, "and"),
		fmt.Sprintf("kube-proxy's %s mode left objects that can still take traffic: %s.", inWords(modes, "or"), aFew(named)), fix)
}

// leftBy names the modes that made the objects, going by those that only one mode makes if there are any.
func leftBy(objects []*node.Object) []node.Mode {
	var certain, possible []node.Mode
	for _, object := range objects {
		modes := proxyModesOf(*object)
		possible = addOnce(possible, modes...)
		if len(modes) == 1 {
			certain = addOnce(certain, modes...)
		}
	}
	if len(certain) > 0 {
		return certain
	}
	return possible
}

func (d *Decision) checkIPVSConflicts() {
	opts := d.Options
	foreign := d.servicesByOwner().foreign
	switch d.Mode {
	case node.NFTables:
		const seen = "in nftables mode kube-proxy deletes every IPVS service on the host whenever it starts"
		const fix = "restart %s after each start of kube-proxy, and then add ipvs_conflict to ignore_findings; or use iptables mode."
		if opts.KubeVIPBalances() {
			d.report(node.IPVSConflict, kubeVIP, seen+", kube-vip's too.", fmt.Sprintf(fix, kubeVIP))
		}
		if len(foreign) > 0 {
			d.report(node.IPVSConflict, foreign[0].String(), seen+", among them "+aFew(foreign)+".", fmt.Sprintf(fix, "their owner"))
		}
	case node.IPVS:
		const seen = "in ipvs mode kube-proxy deletes the IPVS services that excludeCIDRs does not cover, and kube_proxy_exclude_cidrs lacks "
		switch address := opts.KubeVIPAddress; {
		case !opts.KubeVIPBalances():
		case !address.IsValid():
			d.report(node.IPVSConflict, kubeVIP, seen+"kube-vip's address, as far as can be told without it.",
				"set kube_vip_address to the address, and add it to kube_proxy_exclude_cidrs.")
		case !covers(opts.ExcludeCIDRs, address):
			d.report(node.IPVSConflict, kubeVIP, seen+"kube-vip's "+address.String()+". The returned kube_proxy_config has it.",
				"add "+onlyAddress(address).String()+" to kube_proxy_exclude_cidrs.")
		}
		foreign = slices.DeleteFunc(foreign, func(o *node.Object) bool { return covers(opts.ExcludeCIDRs, o.Service.Address.Addr()) })
		// What has outlived a running kube-proxy is excluded in a configuration that we have not seen.
		if len(foreign) > 0 && d.running != node.IPVS {
			d.report(node.IPVSConflict, foreign[0].String(), seen+aFew(foreign)+".",
				"add their addresses to kube_proxy_exclude_cidrs, such as "+onlyAddress(foreign[0].Service.Address.Addr()).String()+".")
		}
	}
}
