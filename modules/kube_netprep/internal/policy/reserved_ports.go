package policy

import "kube_netprep/modules/kube_netprep/internal/node"

// PortsIn reads a list of reserved ports. One that does not parse reserves nothing, in the kernel as here.
func PortsIn(value string) node.Ports {
	ports, _ := node.ParsePorts(value)
	return ports
}

// shareReservedPorts joins our ports to everybody else's, since a write replaces the whole list.
func (d *Decision) shareReservedPorts(s *Sysctl) {
	own := PortsIn(s.Own)
	if record := d.facts.State.Sysctl(ReservedPorts); record != nil && !d.Retire {
		own = own.Union(PortsIn(record.Value))
	}
	s.Own = own.String()
	s.Boot = own.Union(portsOfOtherFiles(d.facts)).String()
	s.Value = own.Union(PortsWithoutOurs(d.facts)).String()
}

func portsOfOtherFiles(facts *node.Facts) node.Ports {
	entry, _ := facts.SysctlConfig.AtBoot(ReservedPorts)
	return PortsIn(entry.Value)
}

// PortsWithoutOurs is the live list, less the ports that are there only because of us.
func PortsWithoutOurs(facts *node.Facts) node.Ports {
	live := PortsIn(facts.Sysctls[ReservedPorts].Value)
	record := facts.State.Sysctl(ReservedPorts)
	if record == nil {
		return live
	}
	ours := PortsIn(record.Value).Without(portsOfOtherFiles(facts))
	if record.Original != nil {
		ours = ours.Without(PortsIn(*record.Original))
	}
	return live.Without(ours)
}
