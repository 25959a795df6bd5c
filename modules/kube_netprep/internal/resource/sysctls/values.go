package sysctls

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/format/dropin"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// valuePlan works out the live values, and the records before and after the changes.
type valuePlan struct {
	facts *node.Facts

	targets      []target
	ahead, final node.OwnedList
	// kept are the findings for the keys that are let go without going back.
	kept []node.Finding
}

// target is a value that a key should have when the plan is done.
type target struct {
	name, value string
	order       int
}

// restoreOrder is after every writeOrder, so that forwarding is off before an accept_ra goes back.
const restoreOrder = 3

func planValues(needs *profile.Profile, facts *node.Facts, wanted []Sysctl) Planned {
	p := &valuePlan{facts: facts}
	find := func(name string) int {
		return slices.IndexFunc(wanted, func(s Sysctl) bool { return s.Name == name })
	}

	var retired node.OwnedList
	for _, record := range facts.Record.Owned.Of(node.KindSysctl) {
		switch untilReset := (guardsRoute(record) || record.Retired) && !needs.Options.Resets(); {
		case find(record.Name) >= 0 && needs.Retire:
		case find(record.Name) >= 0:
			// Keeping its place keeps the file as it is when a run on a live node asks for less.
			p.final = append(p.final, record)
		case !needs.Retire || untilReset:
			p.keep(record)
		case !needs.Options.Resets() && p.wouldUnbridge(record):
			record.Retired = true
			p.keep(record)
		default:
			retired = append(retired, record)
		}
	}
	for _, s := range wanted {
		p.converge(s, needs.Retire)
	}
	slices.SortStableFunc(p.final, func(a, b node.Owned) int { return writeOrder(a.Name) - writeOrder(b.Name) })
	var planned Planned
	for _, record := range p.final {
		line := dropin.Sysctl{Name: record.Name, Value: record.Value, NeededBy: record.NeededBy}
		if i := find(record.Name); i >= 0 {
			line.Value, line.Alias = wanted[i].Boot, wanted[i].Alias
		}
		if !record.Retired {
			planned.Lines = append(planned.Lines, line)
		}
	}
	if !facts.Image {
		p.restore(retired)
		planned.Steps, planned.Findings = p.writes()
	}
	planned.Ahead, planned.Owned, planned.Lasting = p.ahead, p.final, p.kept
	return planned
}

func guardsRoute(record node.Owned) bool {
	return slices.Contains(record.NeededBy, routerAdvertisements)
}

// holds reports whether a live value is one that we set.
func holds(record node.Owned, live string) bool {
	return sysctlconf.SameValue(live, record.Value) || record.Previous != nil && sysctlconf.SameValue(live, *record.Previous)
}

// keep carries a record over, unless it holds a value that the kernel never took.
func (p *valuePlan) keep(record node.Owned) {
	if record.Pending && !sysctlconf.SameValue(p.facts.Sysctls[record.Name].Value, record.Value) {
		if record.Previous == nil {
			return
		}
		record.Value = *record.Previous
	}
	record.Pending, record.Previous = false, nil
	p.final = append(p.final, record)
}

func (p *valuePlan) converge(s Sysctl, retire bool) {
	live, exists := p.facts.Sysctls[s.Name]
	seen := exists && !live.Unreadable
	changes := seen && !sysctlconf.SameValue(live.Value, s.Value)
	old := p.facts.Record.Owned.Sysctl(s.Name)

	record := node.Owned{Kind: node.KindSysctl, Name: s.Name, Value: s.Own, NeededBy: s.NeededBy}
	if old != nil {
		record.Original, record.SideEffects = old.Original, old.SideEffects
		if !retire {
			record.NeededBy = lists.Union(old.NeededBy, s.NeededBy...)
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
	p.final = p.final.With(record)

	if s.Name == sysctlconf.ReservedPorts && old != nil {
		record.Value = node.PortsIn(old.Value).Union(node.PortsIn(s.Own)).String()
	} else if old == nil || old.Pending || old.Value != s.Own {
		record.Pending, record.Previous = true, previous
	}
	p.ahead = p.ahead.With(record)
	if !live.Unreadable {
		p.aim(s.Name, s.Value, writeOrder(s.Name))
	}
}

// othersPorts is what somebody else has reserved: inside our share as far as we know, and outside it as we see.
func othersPorts(old node.Owned, live string) node.Ports {
	ours := node.PortsIn(old.Value)
	if old.Original != nil {
		ours = ours.Without(node.PortsIn(*old.Original))
	}
	return node.PortsIn(live).Without(ours)
}

func (p *valuePlan) target(name string) (*target, bool) {
	if i := slices.IndexFunc(p.targets, func(t target) bool { return t.name == name }); i >= 0 {
		return &p.targets[i], true
	}
	return nil, false
}

func (p *valuePlan) aim(name, value string, order int) {
	if known, found := p.target(name); found {
		known.value = value
		return
	}
	p.targets = append(p.targets, target{name, value, order})
}

func (p *valuePlan) outcome(name string) string {
	if known, found := p.target(name); found {
		return known.value
	}
	return p.facts.Sysctls[name].Value
}

// writes follows the kernel through the writes, since one of them can undo a value that was right.
func (p *valuePlan) writes() (steps []step.Step, findings []node.Finding) {
	slices.SortStableFunc(p.targets, func(a, b target) int { return a.order - b.order })
	overwritten := map[string]string{}
	for _, t := range p.targets {
		write := step.SetSysctl{Name: t.name, Value: t.value}
		if live, exists := p.facts.Sysctls[t.name]; exists {
			write.Before = &live.Value
		}
		if value, was := overwritten[t.name]; was && !sysctlconf.SameValue(value, t.value) {
			write.Before = &value
		}
		if write.Before != nil {
			if sysctlconf.SameValue(*write.Before, t.value) && !p.mayFollowDefault(t) {
				continue
			}
			if obstacles := writeObstacles(p.facts, write, ""); obstacles != nil {
				findings = append(findings, obstacles...)
				continue
			}
		}
		steps = append(steps, write)
		for _, key := range overwrittenBy(t.name, p.facts.Network) {
			overwritten[key] = sysctlconf.Copied(key, t.value)
		}
	}
	return steps, findings
}
