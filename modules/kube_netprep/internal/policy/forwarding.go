package policy

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/sysctlconf"
)

// guardForwarding adds what this host needs for forwarding to work, and to do no harm.
func (d *Decision) guardForwarding(list *sysctlList) {
	if d.Options.IPv4 {
		// Pods' links take their setting from this key. Once needed it stays, since setting it hides the need.
		record := d.facts.State.Sysctl(sysctlconf.ForwardIPv4Default)
		if d.forwardsApart(sysctlconf.ForwardIPv4Default) || record != nil && (slices.Contains(record.NeededBy, kubernetes) || d.wouldGoOff(*record)) {
			list.need(sysctlconf.ForwardIPv4Default, "1", kubernetes)
		}
	}
	if forwarding := list.find(sysctlconf.ForwardIPv6); forwarding == nil || sysctlconf.SameValue(forwarding.Own, "0") {
		return
	}
	for _, link := range d.facts.Network.AdvertisedLinks {
		// At 0 a daemon handles advertisements, and forwarding does not disturb it.
		if key := sysctlconf.LinkKey("ipv6", link, "accept_ra"); d.facts.Sysctls[key].Value != "0" {
			list.need(key, "2", RouterAdvertisements)
		}
	}
	if d.facts.Image && !slices.ContainsFunc(list.sysctls, func(s Sysctl) bool { return isAcceptRA(s.Name) }) {
		d.report(node.IPv6RouteUnguarded, sysctlconf.ForwardIPv6,
			"with IPv6 forwarding on, the kernel ignores router advertisements on a link whose accept_ra is 1, and an image's links are not known yet.",
			"unless systemd-networkd or NetworkManager handles them, add the uplink's key to "+userSysctls+", such as net.ipv6.conf.eth0.accept_ra: 2")
	}
}

// wouldGoOff reports whether an interface's key was off beside a switch that was on, and so would be off again once it is retired.
func (d *Decision) wouldGoOff(record node.RecordedSysctl) bool {
	forwarding := d.facts.State.Sysctl(sysctlconf.ForwardIPv4)
	wasOn := forwarding != nil && forwarding.Original != nil && *forwarding.Original == "1"
	return wasOn && record.Original != nil && *record.Original == "0"
}

// forwardsApart reports whether a link's IPv4 key is off although the host's is on, now or after a boot.
// The kernel copies the host's setting to the links only when it changes.
func (d *Decision) forwardsApart(key string) bool {
	if d.facts.Sysctls[sysctlconf.ForwardIPv4].Value == "1" && d.facts.Sysctls[key].Value == "0" {
		return true
	}
	entry, found := d.facts.SysctlConfig.With(sysctlconf.ForwardIPv4 + " = 1\n").AtBoot(key)
	return found && entry.Key != sysctlconf.ForwardIPv4 && entry.Key != sysctlconf.ForwardIPv4Alias && sysctlconf.SameValue(entry.Value, "0")
}

// checkUplinks only warns, since the default route may well lead over a management link that must not forward.
func (d *Decision) checkUplinks() {
	for _, link := range d.facts.Network.Uplinks {
		key := sysctlconf.LinkKey("ipv4", link, "forwarding")
		given := slices.ContainsFunc(d.Sysctls, func(s Sysctl) bool { return s.Name == key })
		if d.Options.IPv4 && !given && d.forwardsApart(key) {
			d.report(node.LinkNotForwarding, key, key+" is 0, now or after a boot, so what arrives on "+link+" does not reach pods.",
				"add to "+userSysctls+": {name: "+key+", value: 1}")
		}
	}
}
