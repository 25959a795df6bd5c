package sysctls

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// restore aims the keys that we let go at the values that they would have without us.
func (p *valuePlan) restore(retired node.OwnedList) {
	var switches, routeGuards node.OwnedList
	for _, record := range retired {
		switch {
		case isForwarding(record.Name) && forwardingUser(p.facts) != "":
			if p.wouldSwitchOff(record) {
				fix := "if nothing behind that bridge needs it, run: " + step.SetSysctl{Name: record.Name, Value: "0"}.Command()
				p.kept = append(p.kept, finding.New(finding.ForwardingKept, record.Name, record.Name+" stays on because "+forwardingUser(p.facts)+" exists.", fix))
			}
		case isSwitch(record.Name):
			p.putBack(record, writeOrder(record.Name))
			switches = append(switches, record)
		case guardsRoute(record):
			routeGuards = append(routeGuards, record)
		default:
			p.putBack(record, restoreOrder)
		}
	}
	for _, record := range switches {
		if value := p.outcome(record.Name); !holds(record, value) {
			p.undoSideEffects(record, value)
		}
	}
	if !p.leavesIPv6ForwardingOn() {
		for _, record := range routeGuards {
			p.putBack(record, restoreOrder)
		}
	}
}

// putBack lets go of a key that takes none of its values, since holding on would keep it in the boot file for ever.
func (p *valuePlan) putBack(record node.Owned, order int) {
	values := p.valuesWithoutUs(record)
	failure, _ := p.facts.Failures.Of(node.KindSysctl, record.Name)
	if i := slices.IndexFunc(values, func(value string) bool { return !slices.Contains(failure.Refused, value) }); i >= 0 {
		p.aim(record.Name, values[i], order)
	} else if len(values) > 0 {
		p.kept = append(p.kept, finding.New(finding.SysctlKept, record.Name,
			record.Name+" has left the boot file, but the kernel refused to put it back: "+failure.Reason, "reboot."))
	}
}

// valuesWithoutUs lists what a key can go back to, the best first. It is empty when the key is no longer ours.
func (p *valuePlan) valuesWithoutUs(record node.Owned) []string {
	live, exists := p.facts.Sysctls[record.Name]
	switch {
	case !exists || live.Unreadable:
		return nil
	case record.Name == sysctlconf.ReservedPorts:
		return []string{portsWithoutOurs(p.facts).String()}
	case !holds(record, live.Value):
		return nil
	}
	if copied, isCopy := p.copiedByUs(record.Name); isCopy {
		// Its original is from before the switch was turned, and comes back with the switch.
		return []string{copied}
	}
	if record.Original != nil && sysctlconf.SameValue(*record.Original, live.Value) {
		// We never changed it.
		return []string{live.Value}
	}
	var values []string
	if entry, found := p.facts.SysctlConfig.AtBoot(record.Name); found && entry.Value != "" {
		values = append(values, entry.Value)
	}
	if record.Original != nil {
		values = append(values, *record.Original)
	} else if isSwitch(record.Name) || isForwarding(record.Name) {
		values = append(values, "0")
	}
	return values
}

func (p *valuePlan) wouldSwitchOff(record node.Owned) bool {
	values := p.valuesWithoutUs(record)
	return record.Value != "0" && len(values) > 0 && values[0] == "0"
}

// wouldUnbridge reports whether putting a key back would take the packet filter off every bridge on the host.
func (p *valuePlan) wouldUnbridge(record node.Owned) bool {
	return strings.HasPrefix(record.Name, "net.bridge.bridge-nf-call-") && p.wouldSwitchOff(record)
}

// leavesIPv6ForwardingOn reports whether what we switched on stays on, so that the default route still depends on our accept_ra.
func (p *valuePlan) leavesIPv6ForwardingOn() bool {
	record := p.facts.Record.Owned.Sysctl(sysctlconf.ForwardIPv6)
	wasOff := record != nil && (record.Original == nil || *record.Original == "0")
	return wasOff && p.outcome(sysctlconf.ForwardIPv6) != "0"
}
