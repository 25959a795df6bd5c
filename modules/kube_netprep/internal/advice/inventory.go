package advice

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource/sysctls"
)

// OnInventory returns the findings about what the role has read in the inventory.
func OnInventory(needs *profile.Profile, facts *node.Facts, needed []sysctls.Sysctl) []node.Finding {
	if needs.Options.Resets() {
		return nil
	}
	h := host{needs, facts}
	return slices.Concat(lists.Map(facts.Inventory.Findings, asDeclared), ignoredVariables(h), modeDisagreements(h), droppedPorts(h, needed))
}

// asDeclared gives a finding of the role the usual severity of its code, unless the role has chosen one.
func asDeclared(f node.Finding) node.Finding {
	if f.Severity == "" {
		return f.As(finding.Of(f.Code).Severity)
	}
	return f
}

func ignoredVariables(h host) (findings []node.Finding) {
	for _, name := range slices.Sorted(maps.Keys(h.facts.Inventory.Ignored)) {
		option := h.facts.Inventory.Ignored[name]
		f := finding.New(finding.VariableIgnored, name, "the role does not read the variable "+name+", so it has no effect.",
			"rename it to kube_netprep_"+option+".")
		if option == "cluster_clients" && h.Options.ManageFirewall {
			f = f.As(node.Error)
			f.Message += " The managed firewall would not limit the API server and the NodePorts to these clients."
		}
		findings = append(findings, f)
	}
	return findings
}

func modeDisagreements(h host) (findings []node.Finding) {
	for _, setting := range slices.Sorted(maps.Keys(h.facts.Inventory.Modes)) {
		if theirs := h.facts.Inventory.Modes[setting]; h.Mode != node.NoProxy && h.Mode != theirs {
			findings = append(findings, finding.New(finding.ModeDisagreement, setting,
				fmt.Sprintf("the host is prepared for %s mode, but an installer that reads %s in the inventory starts kube-proxy in %s mode.", h.Mode, setting, theirs),
				"set the mode in "+setting+" alone."))
		}
	}
	return findings
}

func droppedPorts(h host, needed []sysctls.Sysctl) []node.Finding {
	const mostNamed = 5
	reserved, found := lists.Find(needed, func(s sysctls.Sysctl) bool { return s.Name == sysctlconf.ReservedPorts })
	if !found || !h.facts.Inventory.Kubespray {
		return nil
	}
	ports, _ := node.ParsePorts(reserved.Value) // The planner wrote it.
	dropped := strings.Split(ports.Without(h.Options.NodePorts).String(), ",")
	if dropped[0] == "" {
		return nil
	}
	if len(dropped) > mostNamed {
		dropped = append(dropped[:mostNamed], "and more")
	}
	return one(finding.ReservedPortsDropped, sysctlconf.ReservedPorts,
		"kubespray replaces the reserved ports with the NodePort range on every run, which drops "+strings.Join(dropped, ", ")+
			" until kube_netprep runs again or the host reboots.",
		"list those ports in additional_sysctl, and run kube_netprep.node.kubespray after kubespray as well as before it. "+
			"Then add reserved_ports_dropped to ignore_findings.")
}
