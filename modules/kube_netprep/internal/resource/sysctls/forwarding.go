package sysctls

import (
	"net/netip"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// routerAdvertisements is the needed_by of an accept_ra.
const routerAdvertisements = "ipv6-default-route"

// guardForwarding adds what this host needs for forwarding to work, and to do no harm.
func (p planner) guardForwarding(list *needList) (findings []node.Finding) {
	if p.Options.IPv4 && !p.EtcdOnly {
		// Pods' links take their setting from this key. Once needed it stays, since setting it hides the need.
		record := p.facts.Record.Owned.Sysctl(sysctlconf.ForwardIPv4Default)
		if p.forwardsApart(sysctlconf.ForwardIPv4Default) || record != nil && (slices.Contains(record.NeededBy, catalog.Kubernetes.Name) || p.wouldGoOff(*record)) {
			list.need(sysctlconf.ForwardIPv4Default, "1", catalog.Kubernetes.Name)
		}
	}
	if forwarding := list.find(sysctlconf.ForwardIPv6); forwarding == nil || sysctlconf.SameValue(forwarding.Own, "0") {
		return nil
	}
	for _, link := range p.facts.Network.AdvertisedLinks {
		// At 0 a daemon handles advertisements, and forwarding does not disturb it.
		if key := sysctlconf.LinkKey("ipv6", link, "accept_ra"); p.facts.Sysctls[key].Value != "0" {
			list.need(key, "2", routerAdvertisements)
		}
	}
	if p.facts.Image && !slices.ContainsFunc(list.sysctls, func(s Sysctl) bool { return isAcceptRA(s.Name) }) {
		findings = append(findings, finding.New(finding.IPv6RouteUnguarded, sysctlconf.ForwardIPv6,
			"with IPv6 forwarding on, the kernel ignores router advertisements on a link whose accept_ra is 1, and an image's links are not known yet.",
			"unless systemd-networkd or NetworkManager handles them, add the uplink's key to "+catalog.UserSysctls+", such as net.ipv6.conf.eth0.accept_ra: 2"))
	}
	return findings
}

// wouldGoOff reports whether an interface's key was off beside a switch that was on, and so would be off again once it is retired.
func (p planner) wouldGoOff(record node.Owned) bool {
	forwarding := p.facts.Record.Owned.Sysctl(sysctlconf.ForwardIPv4)
	wasOn := forwarding != nil && forwarding.Original != nil && *forwarding.Original == "1"
	return wasOn && record.Original != nil && *record.Original == "0"
}

// forwardsApart reports whether a link's IPv4 key is off although the host's is on, now or after a boot.
// The kernel copies the host's setting to the links only when it changes.
func (p planner) forwardsApart(key string) bool {
	if p.facts.Sysctls[sysctlconf.ForwardIPv4].Value == "1" && p.facts.Sysctls[key].Value == "0" {
		return true
	}
	entry, found := p.facts.SysctlConfig.With(sysctlconf.ForwardIPv4 + " = 1\n").AtBoot(key)
	return found && entry.Key != sysctlconf.ForwardIPv4 && entry.Key != sysctlconf.ForwardIPv4Alias && sysctlconf.SameValue(entry.Value, "0")
}

// uplinksApart changes nothing, since the default route may lead over a management interface that must not forward.
// It blocks where that interface has the node's address, and so carries the cluster's traffic.
func (p planner) uplinksApart(needed []Sysctl) (findings []node.Finding) {
	for _, link := range p.facts.Network.Uplinks {
		key := sysctlconf.LinkKey("ipv4", link, "forwarding")
		given := slices.ContainsFunc(needed, func(s Sysctl) bool { return s.Name == key })
		if p.Options.IPv4 && !p.EtcdOnly && !given && p.forwardsApart(key) {
			apart := finding.New(finding.LinkNotForwarding, key, key+" is 0, now or after a boot, so what arrives on "+link+" does not reach pods.",
				"add to "+catalog.UserSysctls+": {name: "+key+", value: 1}")
			uplink, _ := lists.Find(p.facts.Network.Links, func(l node.Link) bool { return l.Name == link })
			apart.Blocks = slices.ContainsFunc(uplink.Addresses, func(a netip.Prefix) bool { return slices.Contains(p.Options.NodeAddresses, a.Addr()) })
			findings = append(findings, apart)
		}
	}
	return findings
}

func pluginLinks(network node.Network) []string {
	return slices.Compact(slices.Sorted(slices.Values(lists.Map(catalog.PodNetworks(network), func(r node.Route) string { return r.Link }))))
}

// forwardOnPluginLinks mends an interface of the plugin that has stopped forwarding. It is in no boot file and on no
// record, since the interface goes with the next boot and comes back with the host's default.
func (p planner) forwardOnPluginLinks(needed []Sysctl) (steps []step.Step, findings []node.Finding) {
	// Turning the host's switch on sets them all.
	if !p.InUse || p.EtcdOnly || p.Options.Resets() || !p.Options.IPv4 || p.facts.Sysctls[sysctlconf.ForwardIPv4].Value != "1" {
		return nil, nil
	}
	for _, link := range pluginLinks(p.facts.Network) {
		key := sysctlconf.LinkKey("ipv4", link, "forwarding")
		failure, failed := p.facts.Failures.Of(node.KindSysctl, key)
		isGiven := slices.ContainsFunc(needed, func(s Sysctl) bool { return s.Name == key })
		switch live := p.facts.Sysctls[key]; {
		case live.Value != "0" || isGiven:
		case failed:
			findings = append(findings, finding.New(finding.LinkNotForwarding, key, key+" is 0 and cannot be set, so pods behind "+link+" are cut off: "+failure.Reason,
				"run: "+step.SetSysctl{Name: key, Value: "1"}.Command()).Blocking())
		default:
			steps = append(steps, step.SetSysctl{Name: key, Value: "1", Before: &live.Value})
		}
	}
	return steps, findings
}

// guestBridges holds the beginnings of the names that container engines and hypervisors give their bridges.
var guestBridges = []string{"docker", "virbr", "podman", "cni-podman", "lxdbr", "lxcbr", "incusbr", "nerdctl"}

// forwardingUser names a bridge whose guests would be cut off without forwarding, and is empty when there is none.
func forwardingUser(facts *node.Facts) string {
	for _, link := range facts.Network.Links {
		// Under any other name, a bridge with an address that is not the way out is some guests' gateway.
		isGateway := link.Type == "bridge" && !slices.Contains(facts.Network.Uplinks, link.Name) && !catalog.MadeByCluster(link.Name) &&
			slices.ContainsFunc(link.Addresses, func(p netip.Prefix) bool { return p.Addr().IsGlobalUnicast() })
		if isGateway || lists.HasAnyPrefix(link.Name, guestBridges...) {
			return link.Name
		}
	}
	return ""
}
