package plan

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/policy"
	"kube_netprep/modules/kube_netprep/internal/sysctlconf"
)

const acceptRedirects = "net.ipv4.conf.all.accept_redirects"

var switchFamilies = map[string]string{policy.ForwardIPv4: "ipv4", policy.ForwardIPv6: "ipv6"}

func isForwarding(name string) bool {
	return switchFamilies[name] != "" || name == policy.ForwardIPv4Default || name == policy.ForwardIPv6Default
}

// overwrittenBy lists the keys that the kernel sets when a forwarding switch is written.
func overwrittenBy(name string, network node.Network) []string {
	family := switchFamilies[name]
	if family == "" {
		return nil
	}
	keys := []string{policy.LinkKey(family, "default", "forwarding")}
	for _, link := range network.Links {
		keys = append(keys, policy.LinkKey(family, link.Name, "forwarding"))
	}
	if name == policy.ForwardIPv4 {
		keys = append(keys, acceptRedirects)
	}
	return keys
}

// overwrite is the value that one of those keys gets.
func overwrite(key, switchValue string) string {
	switch {
	case key != acceptRedirects:
		return switchValue
	case sysctlconf.SameValue(switchValue, "0"):
		return "1"
	}
	return "0"
}

// SysctlNames lists the keys that Make may ask about and that facts.Sysctls does not hold yet.
func SysctlNames(opts node.Options, facts *node.Facts) []string {
	var names []string
	for _, record := range facts.State.Sysctls {
		names = append(names, record.Name)
	}
	for name, wanted := range map[string]bool{policy.ForwardIPv4: opts.IPv4, policy.ForwardIPv6: opts.IPv6} {
		// A busy node has hundreds of links, so their keys are read only when the switch may move.
		given := slices.ContainsFunc(opts.Sysctls, func(s node.Setting) bool { return policy.WriteOrder(s.Name) == policy.WriteOrder(name) })
		staysOn := wanted && !opts.Resets() && facts.Sysctls[name].Value == "1"
		if !staysOn && (wanted || given || facts.State.Sysctl(name) != nil) {
			names = append(names, overwrittenBy(name, facts.Network)...)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		_, seen := facts.Sysctls[name]
		return seen
	})
}

// sideEffectsOf returns the values that switching back would not restore by itself.
func (p *sysctlPlan) sideEffectsOf(name string) map[string]string {
	var originals map[string]string
	for _, key := range overwrittenBy(name, p.facts.Network) {
		live, exists := p.facts.Sysctls[key]
		original := live.Value
		if record := p.facts.State.Sysctl(key); record != nil && record.Original != nil {
			original = *record.Original
		}
		if exists && original != overwrite(key, p.facts.Sysctls[name].Value) {
			if originals == nil {
				originals = map[string]string{}
			}
			originals[key] = original
		}
	}
	return originals
}

// undoSideEffects puts back what a forwarding switch overwrote, now that it has gone back to value.
func (p *sysctlPlan) undoSideEffects(record node.RecordedSysctl, value string) {
	for _, key := range overwrittenBy(record.Name, p.facts.Network) {
		original, recorded := record.SideEffects[key]
		if entry, found := p.facts.SysctlConfig.AtBoot(key); found && record.Original == nil && entry.Value != "" {
			// An image was never seen without us.
			original, recorded = entry.Value, true
		}
		if !recorded {
			original = overwrite(key, value)
		}
		// What a record of that key took for its original may have been this side effect.
		if i := slices.IndexFunc(p.final, func(r node.RecordedSysctl) bool { return r.Name == key }); i >= 0 {
			p.final[i].Original = &original
		} else if _, alsoRestored := p.target(key); recorded || alsoRestored {
			p.aim(key, original, restoreOrder)
		}
	}
}
