package main

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/policy"
	"kube_netprep/modules/kube_netprep/internal/sysctlconf"
)

func requirementsPage() string {
	p := newPage("What a node needs")
	p.add("A host gets what every node needs, and the sections below that its options select. "+
		"In the result, `needed_by` names who asked for each module, package and sysctl.",
		evidence(policy.Consumers()),
		"## Every node")
	p.table("Sysctl", "Value", "When")
	p.row(code(sysctlconf.ForwardIPv4), "1", "`ipv4_stack`")
	p.row(codeList([]string{sysctlconf.ForwardIPv6, sysctlconf.ForwardIPv6Default}), "1", "`ipv6_stack`")
	p.row(code(sysctlconf.LinkKey("ipv6", "<link>", "accept_ra")), "2",
		"`ipv6_stack`, on a link whose default route the kernel learned from router advertisements. Forwarding would delete it")
	p.row(code(sysctlconf.ReservedPorts), "The NodePort range, beside the ports that are reserved already", "Always")
	p.row("`net.bridge.bridge-nf-call-iptables`, `net.bridge.bridge-nf-call-ip6tables`", "1", "With bridge netfilter, which also loads `br_netfilter`. "+
		"It changes every bridge on the host, so only the plugins that need it get it")
	p.add("Values that kube-proxy or a plugin sets for itself, such as conntrack sizes and `rp_filter`, are left to them.",
		"## How to read the tables",
		"- A missing module is an error. An optional one is loaded when the kernel has it. A built-in one counts as present.\n"+
			"- iptables tables take the `iptables` program and a back end: `nf_tables`, `nft_compat` and `nft_chain_nat`, "+
			"or on a legacy host `ip_tables` and an `iptable_*` module for each table.\n"+
			"- A tunnel takes the module of its name. `network_tunnels` replaces the usual one.\n"+
			"- A tool that is on the host is enough. Otherwise its package is installed.\n"+
			"- Ports, links and routes are never changed. A firewall or a network manager that is in their way is a [finding](findings.md).")

	for _, consumer := range policy.Consumers() {
		p.add("## "+titleOf(consumer), consumer.Why)
		p.table("Need", "Value")
		for _, row := range needsOf(consumer) {
			if row[1] != "" {
				p.row(row[0], row[1])
			}
		}
	}
	return p.String()
}

func titleOf(consumer policy.Consumer) string {
	return strings.TrimSuffix(consumer.Name+", "+consumer.Variant, ", ")
}

func evidence(consumers []policy.Consumer) string {
	var proven []string
	for _, consumer := range consumers {
		if consumer.Proven {
			proven = append(proven, "- "+titleOf(consumer))
		}
	}
	return "These sections are proven on a real kernel: a test runs the real program on a prepared VM that can load no " +
		"further module. That shows that the modules suffice, not that each is needed.\n\n" + strings.Join(proven, "\n") +
		"\n\nThe others come from the programs' source and documentation; no test here runs those programs on them."
}

func needsOf(c policy.Consumer) [][2]string {
	ipv6 := "Modules with `ipv6_stack`"
	if c.BothStacks {
		ipv6 = "Modules wherever the host has IPv6 on"
	}
	rows := [][2]string{{"Modules", codeList(slices.Compact(slices.Sorted(slices.Values(c.Modules))))}, {ipv6, codeList(c.IPv6Modules)}}

	var silent []string
	for _, optional := range c.Optional {
		if optional.Loses == "" {
			silent = append(silent, optional.Module)
		} else {
			rows = append(rows, [2]string{"Optional module " + code(optional.Module), "Without it the host loses " + optional.Loses})
		}
	}
	var routes string
	if c.OwnsRoutes {
		routes = "Its routes and rules"
	}
	return append(rows, [][2]string{
		{"Optional modules, whose absence is silent", codeList(silent)},
		{"iptables tables", codeList(c.IPTables)},
		{"Tools", codeList(c.Tools)},
		{"Bridge netfilter", string(c.Bridge)},
		{"Usual tunnel", c.Tunnel},
		{"Ports between nodes", portsOf(c.Ports)},
		{"NetworkManager must leave alone", codeList(c.UnmanagedLinks)},
		{"systemd-networkd must leave alone", routes},
	}...)
}

func portsOf(ports []policy.Port) string {
	words := make([]string, len(ports))
	for i, port := range ports {
		if words[i] = strings.ToUpper(port.Protocol) + " " + strings.ReplaceAll(port.Ports, ",", ", "); port.Ports == "" {
			words[i] = "IP protocol 4"
		}
		if port.Tunnel != "" {
			words[i] += " with " + port.Tunnel
		}
	}
	return strings.Join(words, "; ")
}
