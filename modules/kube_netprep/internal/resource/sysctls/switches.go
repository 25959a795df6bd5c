package sysctls

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/node"
)

func isSwitch(name string) bool {
	_, found := sysctlconf.SwitchNamed(name)
	return found
}

func isForwarding(name string) bool {
	return slices.Contains([]string{sysctlconf.ForwardIPv4, sysctlconf.ForwardIPv4Default, sysctlconf.ForwardIPv6, sysctlconf.ForwardIPv6Default}, name)
}

// overwrittenBy lists the keys that the kernel sets when a switch is written.
func overwrittenBy(name string, network node.Network) []string {
	written, found := sysctlconf.SwitchNamed(name)
	if !found {
		return nil
	}
	links := make([]string, len(network.Links))
	for i, link := range network.Links {
		links[i] = link.Name
	}
	return written.Overwrites(links)
}

// FurtherNames lists the keys that depend on the record and on the values of Names.
func FurtherNames(opts node.Options, facts *node.Facts) []string {
	var names []string
	for _, record := range facts.Record.Owned.Of(node.KindSysctl) {
		names = append(names, record.Name)
	}
	stacks := map[string]bool{sysctlconf.ForwardIPv4: opts.IPv4, sysctlconf.ForwardIPv6: opts.IPv6}
	for _, s := range sysctlconf.Switches {
		// A busy node has hundreds of links, so their keys are read only when the switch may move.
		name := s.Names[0]
		given := slices.ContainsFunc(opts.Sysctls, func(setting node.Setting) bool { return slices.Contains(s.Names, setting.Name) })
		staysOn := stacks[name] && !opts.Resets() && facts.Sysctls[name].Value == "1"
		if !staysOn && (stacks[name] || given || facts.Record.Owned.Sysctl(name) != nil) {
			names = append(names, overwrittenBy(name, facts.Network)...)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		_, seen := facts.Sysctls[name]
		return seen
	})
}

// copiedByUs returns the value that a key has from a switch that we have turned and still hold.
func (p *valuePlan) copiedByUs(key string) (string, bool) {
	over, found := sysctlconf.SwitchOver(key)
	if !found || isSwitch(key) {
		return "", false
	}
	held := p.final.Sysctl(over.Names[0])
	if held == nil || held.Original != nil && sysctlconf.SameValue(*held.Original, held.Value) {
		return "", false
	}
	return sysctlconf.Copied(key, held.Value), true
}

// sideEffectsOf returns the values that switching back would not restore by itself.
func (p *valuePlan) sideEffectsOf(name string) map[string]string {
	var originals map[string]string
	for _, key := range overwrittenBy(name, p.facts.Network) {
		live, exists := p.facts.Sysctls[key]
		original := live.Value
		if record := p.facts.Record.Owned.Sysctl(key); record != nil && record.Original != nil {
			original = *record.Original
		}
		if exists && original != sysctlconf.Copied(key, p.facts.Sysctls[name].Value) {
			if originals == nil {
				originals = map[string]string{}
			}
			originals[key] = original
		}
	}
	return originals
}

// undoSideEffects puts back what a switch overwrote, now that it has gone back to value.
func (p *valuePlan) undoSideEffects(record node.Owned, value string) {
	for _, key := range overwrittenBy(record.Name, p.facts.Network) {
		if _, exists := p.facts.Sysctls[key]; !exists {
			// An interface with a small MTU has no IPv6 keys, and one that has just gone has none at all.
			continue
		}
		original, recorded := record.SideEffects[key]
		if entry, found := p.facts.SysctlConfig.AtBoot(key); found && record.Original == nil && entry.Value != "" {
			// An image was never seen without us.
			original, recorded = entry.Value, true
		}
		if !recorded {
			original = sysctlconf.Copied(key, value)
		}
		// What a record of that key took for its original may have been this side effect.
		if i := slices.IndexFunc(p.final, func(r node.Owned) bool { return r.Name == key }); i >= 0 {
			p.final[i].Original = &original
		} else if _, alsoRestored := p.target(key); recorded || alsoRestored {
			p.aim(key, original, restoreOrder)
		}
	}
}

// mayFollowDefault reports whether this plan changes the IPv4 default of an interface's key to another value. The kernel
// copies that to each interface on which the key was never written, and does not show which those are. So the key is
// written even when it looks right.
func (p *valuePlan) mayFollowDefault(t target) bool {
	prefix, link, setting, _ := sysctlconf.SplitLinkKey(t.name)
	if prefix != "net.ipv4.conf" || link == "all" || link == "default" || setting == "forwarding" {
		return false
	}
	def, aimed := p.target(sysctlconf.LinkKey("ipv4", "default", setting))
	return aimed && !sysctlconf.SameValue(def.value, t.value) && !sysctlconf.SameValue(def.value, p.facts.Sysctls[def.name].Value)
}
