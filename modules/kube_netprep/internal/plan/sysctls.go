package plan

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/dropin"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/policy"
	"kube_netprep/modules/kube_netprep/internal/sysctlconf"
)

// sysctlPlan works out the live values, the lines of the boot file, and the records before and after the changes.
type sysctlPlan struct {
	facts *node.Facts

	targets       []target
	actions       []node.Action
	lines         []dropin.Sysctl
	intent, final []node.RecordedSysctl
	kept          []policy.Kept
}

// target is a value that a key should have when the plan is done.
type target struct {
	name, value string
	order       int
}

// restoreOrder is after every policy.WriteOrder, so that forwarding is off before an accept_ra goes back.
const restoreOrder = 3

func planSysctls(d *policy.Decision, facts *node.Facts) *sysctlPlan {
	p := &sysctlPlan{facts: facts, intent: slices.Clone(facts.State.Sysctls)}
	wanted := slices.DeleteFunc(slices.Clone(d.Sysctls), func(s policy.Sysctl) bool { return s.Skip })
	find := func(name string) int {
		return slices.IndexFunc(wanted, func(s policy.Sysctl) bool { return s.Name == name })
	}

	var retired []node.RecordedSysctl
	for _, record := range facts.State.Sysctls {
		switch untilReset := (guardsRoute(record) || record.Retired) && !d.Options.Resets(); {
		case find(record.Name) >= 0 && d.Retire:
		case find(record.Name) >= 0:
			// Keeping its place keeps the file as it is when a run on a live node asks for less.
			p.final = append(p.final, record)
		case !d.Retire || untilReset:
			p.keep(record)
		case !d.Options.Resets() && p.wouldUnbridge(record):
			record.Retired = true
			p.keep(record)
		default:
			retired = append(retired, record)
		}
	}
	for _, s := range wanted {
		p.converge(s, d.Retire)
	}
	slices.SortStableFunc(p.final, func(a, b node.RecordedSysctl) int { return policy.WriteOrder(a.Name) - policy.WriteOrder(b.Name) })
	for _, record := range p.final {
		line := dropin.Sysctl{Name: record.Name, Value: record.Value, NeededBy: record.NeededBy}
		if i := find(record.Name); i >= 0 {
			line.Value, line.Alias = wanted[i].Boot, wanted[i].Alias
		}
		if !record.Retired {
			p.lines = append(p.lines, line)
		}
	}
	if !facts.Image {
		p.restore(retired)
		p.listActions()
	}
	return p
}

func guardsRoute(record node.RecordedSysctl) bool {
	return slices.Contains(record.NeededBy, policy.RouterAdvertisements)
}

// holds reports whether a live value is one that we set.
func holds(record node.RecordedSysctl, live string) bool {
	return sysctlconf.SameValue(live, record.Value) || record.Previous != nil && sysctlconf.SameValue(live, *record.Previous)
}

// keep carries a record over, unless it holds a value that the kernel never took.
func (p *sysctlPlan) keep(record node.RecordedSysctl) {
	if record.Pending && !sysctlconf.SameValue(p.facts.Sysctls[record.Name].Value, record.Value) {
		if record.Previous == nil {
			return
		}
		record.Value = *record.Previous
	}
	record.Pending, record.Previous = false, nil
	p.final = append(p.final, record)
}

func put(records []node.RecordedSysctl, record node.RecordedSysctl) []node.RecordedSysctl {
	if i := slices.IndexFunc(records, func(r node.RecordedSysctl) bool { return r.Name == record.Name }); i >= 0 {
		records[i] = record
		return records
	}
	return append(records, record)
}

func (p *sysctlPlan) converge(s policy.Sysctl, retire bool) {
	live, exists := p.facts.Sysctls[s.Name]
	seen := exists && !live.Unreadable
	changes := seen && !sysctlconf.SameValue(live.Value, s.Value)
	old := p.facts.State.Sysctl(s.Name)

	record := node.RecordedSysctl{Name: s.Name, Value: s.Own, NeededBy: s.NeededBy}
	if old != nil {
		record.Original, record.SideEffects = old.Original, old.SideEffects
		if !retire {
			record.NeededBy = union(old.NeededBy, s.NeededBy)
		}
	}
	var previous *string
	switch {
	case !seen:
	case old == nil:
		record.Original = &live.Value
	case s.Name == sysctlconf.ReservedPorts:
		if old.Value != s.Own {
			record.Original = new(othersPorts(*old, live.Value).String())
		}
	case changes && holds(*old, live.Value):
		previous = &live.Value
	case changes && (old.Original == nil || sysctlconf.SameValue(*old.Original, old.Value)):
		// This is the first time that we have to change it.
		record.Original = &live.Value
	}
	if changes && record.SideEffects == nil && previous == nil {
		record.SideEffects = p.sideEffectsOf(s.Name)
	}
	p.final = put(p.final, record)

	if s.Name == sysctlconf.ReservedPorts && old != nil {
		record.Value = policy.PortsIn(old.Value).Union(policy.PortsIn(s.Own)).String()
	} else if old == nil || old.Pending || old.Value != s.Own {
		record.Pending, record.Previous = true, previous
	}
	p.intent = put(p.intent, record)
	if !live.Unreadable {
		p.aim(s.Name, s.Value, policy.WriteOrder(s.Name))
	}
}

// othersPorts is what somebody else has reserved: inside our share as far as we know, and outside it as we see.
func othersPorts(old node.RecordedSysctl, live string) node.Ports {
	ours := policy.PortsIn(old.Value)
	if old.Original != nil {
		ours = ours.Without(policy.PortsIn(*old.Original))
	}
	return policy.PortsIn(live).Without(ours)
}

func (p *sysctlPlan) target(name string) (*target, bool) {
	if i := slices.IndexFunc(p.targets, func(t target) bool { return t.name == name }); i >= 0 {
		return &p.targets[i], true
	}
	return nil, false
}

func (p *sysctlPlan) aim(name, value string, order int) {
	if known, found := p.target(name); found {
		known.value = value
		return
	}
	p.targets = append(p.targets, target{name, value, order})
}

func (p *sysctlPlan) outcome(name string) string {
	if known, found := p.target(name); found {
		return known.value
	}
	return p.facts.Sysctls[name].Value
}

// listActions follows the kernel through the writes, since one of them can undo a value that was right.
func (p *sysctlPlan) listActions() {
	slices.SortStableFunc(p.targets, func(a, b target) int { return a.order - b.order })
	overwritten := map[string]string{}
	for _, t := range p.targets {
		action := node.Action{Kind: node.KindSysctl, Name: t.name, After: &t.value}
		if live, exists := p.facts.Sysctls[t.name]; exists {
			action.Before = &live.Value
		}
		if value, was := overwritten[t.name]; was && !sysctlconf.SameValue(value, t.value) {
			action.Before = &value
		}
		if action.Before != nil && sysctlconf.SameValue(*action.Before, t.value) {
			continue
		}
		p.actions = append(p.actions, action)
		for _, key := range overwrittenBy(t.name, p.facts.Network) {
			overwritten[key] = sysctlconf.Copied(key, t.value)
		}
	}
}
