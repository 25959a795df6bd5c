package sysctls

import (
	"fmt"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// enoughEphemeralPorts is how many ports outgoing connections must be left with, unless that is over half of their range.
const enoughEphemeralPorts = 10_000

// kernelEphemeralPorts is the range that the kernel starts with.
var kernelEphemeralPorts = node.Ports{{First: 32768, Last: 60999}}

// shareReservedPorts joins our ports to everybody else's, since a write replaces the whole list.
func (p planner) shareReservedPorts(list *needList) (findings []node.Finding) {
	s := list.find(sysctlconf.ReservedPorts)
	if s == nil {
		return nil
	}
	others := portsWithoutOurs(p.facts).Union(portsOfOtherFiles(p.facts))
	ranges := p.ephemeralRanges(list)

	var own node.Ports
	// reserve leaves out the ephemeral ports where too few of them would be left, and reports those.
	reserve := func(wanted node.Ports) (spared node.Ports) {
		for _, ephemeral := range ranges {
			free := ephemeral.Without(others).Without(own)
			if left := free.Without(wanted).Count(); left < free.Count() && left < min(enoughEphemeralPorts, ephemeral.Count()/2) {
				outside := wanted.Without(ephemeral)
				wanted, spared = outside, spared.Union(wanted.Without(outside))
			}
		}
		own = own.Union(wanted)
		return spared
	}
	for _, setting := range p.Options.Sysctls {
		if setting.Name != sysctlconf.ReservedPorts {
			continue
		}
		if spared := reserve(node.PortsIn(setting.Value)); spared != nil {
			findings = append(findings, finding.New(finding.EphemeralPortsLow, catalog.UserSysctls,
				fmt.Sprintf("%s reserves so many ports that outgoing connections would have few or none left in %s, so %.200s is not reserved.", catalog.UserSysctls, ranges[0], spared),
				"reserve fewer ports, or move "+sysctlconf.EphemeralPorts+" in "+catalog.UserSysctls+"."))
		}
	}
	nodePorts := p.Options.NodePorts
	if p.EtcdOnly {
		nodePorts = nil
	}
	if spared := reserve(nodePorts); spared != nil {
		findings = append(findings, finding.New(finding.EphemeralPortsLow, "kube_apiserver_node_port_range",
			fmt.Sprintf("reserving the NodePorts %s would leave outgoing connections few or no ports in %s, so %s is not reserved. "+
				"A NodePort there can collide with an outgoing connection.", p.Options.NodePorts, ranges[0], spared),
			"narrow kube_apiserver_node_port_range, or move "+sysctlconf.EphemeralPorts+" out of it in "+catalog.UserSysctls+"."))
	}
	if record := p.facts.Record.Owned.Sysctl(sysctlconf.ReservedPorts); record != nil && !p.Retire {
		reserve(node.PortsIn(record.Value))
	}
	if i := slices.IndexFunc(ranges, others.Covers); i >= 0 {
		findings = append(findings, finding.New(finding.EphemeralPortsLow, sysctlconf.ReservedPorts,
			fmt.Sprintf("another program or file reserves all of %s, now or after a boot, so this host can open no connection.", ranges[i]),
			"reserve fewer ports where that is set; to find the file, run: grep -r ip_local_reserved_ports /etc/sysctl.conf /etc/sysctl.d").Blocking())
	}
	s.Own = own.String()
	s.Boot = own.Union(portsOfOtherFiles(p.facts)).String()
	s.Value = own.Union(portsWithoutOurs(p.facts)).String()
	return findings
}

// ephemeralRanges are the ports of outgoing connections after this run, and after a boot.
func (p planner) ephemeralRanges(list *needList) []node.Ports {
	atBoot, _ := p.facts.SysctlConfig.AtBoot(sysctlconf.EphemeralPorts)
	values := []string{p.facts.Sysctls[sysctlconf.EphemeralPorts].Value, atBoot.Value}
	if given := list.find(sysctlconf.EphemeralPorts); given != nil {
		values = []string{given.Value}
	}
	return lists.Map(values, func(value string) node.Ports {
		var r node.PortRange
		if _, err := fmt.Sscan(value, &r.First, &r.Last); err != nil || r.First > r.Last {
			return kernelEphemeralPorts
		}
		return node.Ports{r}
	})
}

func portsOfOtherFiles(facts *node.Facts) node.Ports {
	entry, _ := facts.SysctlConfig.AtBoot(sysctlconf.ReservedPorts)
	return node.PortsIn(entry.Value)
}

// portsWithoutOurs is the live list, less the ports that are there only because of us.
func portsWithoutOurs(facts *node.Facts) node.Ports {
	live := node.PortsIn(facts.Sysctls[sysctlconf.ReservedPorts].Value)
	record := facts.Record.Owned.Sysctl(sysctlconf.ReservedPorts)
	if record == nil {
		return live
	}
	ours := node.PortsIn(record.Value).Without(portsOfOtherFiles(facts))
	if record.Original != nil {
		ours = ours.Without(node.PortsIn(*record.Original))
	}
	return live.Without(ours)
}

// freesEphemeralPorts reports whether a step changes the reserved ports of a host that has none left for outgoing connections.
func (p planner) freesEphemeralPorts(s step.Step) bool {
	live := node.PortsIn(p.facts.Sysctls[sysctlconf.ReservedPorts].Value)
	return s.Action().Name == sysctlconf.ReservedPorts && live.Covers(p.ephemeralRanges(&needList{})[0])
}
