package policy

import (
	"cmp"
	"fmt"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/sysctlconf"
)

// PortsIn reads a list of reserved ports. One that does not parse reserves nothing, in the kernel as here.
func PortsIn(value string) node.Ports {
	ports, _ := node.ParsePorts(value)
	return ports
}

// enoughEphemeralPorts is how many ports outgoing connections must be left with, unless that is over half of their range.
const enoughEphemeralPorts = 10_000

// kernelEphemeralPorts is the range that the kernel starts with.
const kernelEphemeralPorts = "32768 60999"

// shareReservedPorts joins our ports to everybody else's, since a write replaces the whole list.
func (d *Decision) shareReservedPorts(list *sysctlList) {
	s := list.find(sysctlconf.ReservedPorts)
	others := PortsWithoutOurs(d.facts).Union(portsOfOtherFiles(d.facts))
	ranges := d.ephemeralRanges(list)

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
	for _, setting := range d.Options.Sysctls {
		if setting.Name != sysctlconf.ReservedPorts {
			continue
		}
		if spared := reserve(PortsIn(setting.Value)); spared != nil {
			d.report(node.EphemeralPortsLow, userSysctls,
				fmt.Sprintf("%s reserves so many ports that outgoing connections would have few or none left in %s, so %.200s is not reserved.", userSysctls, ranges[0], spared),
				"reserve fewer ports, or move "+sysctlconf.EphemeralPorts+" in "+userSysctls+".")
		}
	}
	if spared := reserve(d.Options.NodePorts); spared != nil {
		d.report(node.EphemeralPortsLow, "kube_apiserver_node_port_range",
			fmt.Sprintf("reserving the NodePorts %s would leave outgoing connections few or no ports in %s, so %s is not reserved. "+
				"A NodePort there can collide with an outgoing connection.", d.Options.NodePorts, ranges[0], spared),
			"narrow kube_apiserver_node_port_range, or move "+sysctlconf.EphemeralPorts+" out of it in "+userSysctls+".")
	}
	if record := d.facts.State.Sysctl(sysctlconf.ReservedPorts); record != nil && !d.Retire {
		reserve(PortsIn(record.Value))
	}
	if i := slices.IndexFunc(ranges, others.Covers); i >= 0 {
		d.report(node.EphemeralPortsLow, sysctlconf.ReservedPorts,
			fmt.Sprintf("another program or file reserves all of %s, now or after a boot, so this host can open no connection.", ranges[i]),
			"reserve fewer ports where that is set; to find the file, run: grep -r ip_local_reserved_ports /etc/sysctl.conf /etc/sysctl.d")
	}
	s.Own = own.String()
	s.Boot = own.Union(portsOfOtherFiles(d.facts)).String()
	s.Value = own.Union(PortsWithoutOurs(d.facts)).String()
}

// ephemeralRanges are the ports of outgoing connections after this run, and after a boot.
func (d *Decision) ephemeralRanges(list *sysctlList) []node.Ports {
	atBoot, _ := d.facts.SysctlConfig.AtBoot(sysctlconf.EphemeralPorts)
	values := []string{d.facts.Sysctls[sysctlconf.EphemeralPorts].Value, cmp.Or(atBoot.Value, kernelEphemeralPorts)}
	if given := list.find(sysctlconf.EphemeralPorts); given != nil {
		values = []string{given.Value}
	}
	var ranges []node.Ports
	for _, value := range values {
		var r node.PortRange
		if _, err := fmt.Sscan(value, &r.First, &r.Last); err == nil && r.First <= r.Last {
			ranges = append(ranges, node.Ports{r})
		}
	}
	return ranges
}

func portsOfOtherFiles(facts *node.Facts) node.Ports {
	entry, _ := facts.SysctlConfig.AtBoot(sysctlconf.ReservedPorts)
	return PortsIn(entry.Value)
}

// PortsWithoutOurs is the live list, less the ports that are there only because of us.
func PortsWithoutOurs(facts *node.Facts) node.Ports {
	live := PortsIn(facts.Sysctls[sysctlconf.ReservedPorts].Value)
	record := facts.State.Sysctl(sysctlconf.ReservedPorts)
	if record == nil {
		return live
	}
	ours := PortsIn(record.Value).Without(portsOfOtherFiles(facts))
	if record.Original != nil {
		ours = ours.Without(PortsIn(*record.Original))
	}
	return live.Without(ours)
}
