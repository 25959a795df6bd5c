package main

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/resource/sysctls"
)

func requirementsPage() string {
	p := newPage("What a node needs")
	p.add("A host gets the needs of each section below that its options select. "+
		"In the result, `needed_by` names who asked for each module, package, sysctl and flow.",
		"Each section says how we know that it is enough. A test shows that the modules suffice, not that each of them is needed.",
		"Whatever a section says, a test also loads its modules alone into Debian's kernel and bars all others. The real `iptables`, `ipset`, "+
			"`nft`, `ip` and `tc` must then create every kind of match, target, set and interface that the program is known to use. "+
			"That proves the modules for those features, but not that the program uses no other.",
		"## How to read the tables",
		"- A missing module is an error. An optional one is loaded when the kernel has it. A built-in one counts as present.\n"+
			"- iptables tables take the `iptables` program and a back end: `nf_tables`, `nft_compat` and `nft_chain_nat`, "+
			"or on a legacy host `ip_tables` and an `iptable_*` module for each table.\n"+
			"- A tool that is on the host is enough. Otherwise its package is installed.\n"+
			"- A flow is traffic that the host must accept: from the other `nodes`, from `pods`, or from the cluster's `clients`.",
		"## Sysctls")
	p.table("Sysctl", "Value", "When")
	p.row(code(sysctlconf.ForwardIPv4), "1", "`ipv4_stack`")
	p.row(codeList([]string{sysctlconf.ForwardIPv6, sysctlconf.ForwardIPv6Default}), "1", "`ipv6_stack`")
	p.row(code(sysctlconf.LinkKey("ipv6", "<interface>", "accept_ra")), "2",
		"`ipv6_stack`, on an interface whose default route the kernel learned from router advertisements. Forwarding would delete it")
	p.row(code(sysctlconf.ReservedPorts), "The NodePort range, beside the ports that are reserved already", "Always")
	p.row(codeList(sysctls.BridgeKeys), "1", "With bridge netfilter, which also loads `br_netfilter`. "+
		"It changes every bridge on the host, so only the plugins that need it get it")
	p.add("Values that kube-proxy or a plugin sets for itself, such as conntrack sizes and `rp_filter`, are left to them.")

	p.add("## Tunnels", "`network_tunnels` replaces a plugin's usual tunnel, and `network_tunnel_port` the port of VXLAN or Geneve. "+
		"Each is a flow from the nodes. VXLAN has no authentication, so its port must never be open to everyone.")
	p.table("Tunnel", "Modules", "Optional modules", "Standard flow", "Bytes added over IPv4", "Over IPv6")
	for _, t := range catalog.Tunnels {
		p.row(code(t.Kind), codeList(slices.Concat(t.Modules, t.IPv6Modules)), codeList(catalog.ModulesOf(t.Optional)),
			flowText(catalog.Flow{Protocol: t.Protocol, Ports: t.Ports}),
			fmt.Sprint(t.OverheadIPv4), fmt.Sprint(t.OverheadIPv6))
	}

	p.add("## Installers")
	p.table("`kube_installer`", "Default plugin", "Default subnets of pods and Services", "Tools that it brings", "VXLAN ports that differ")
	for _, i := range catalog.Installers {
		p.row(code(i.Name), code(i.Plugin), codeList(lists.Map(slices.Concat(i.PodSubnets, i.ServiceSubnets), netip.Prefix.String)), codeList(i.Bundles), pairs(i.VXLANPorts))
	}

	for _, row := range catalog.Rows() {
		p.add("## "+row.Title(), row.Why+" "+string(row.Evidence))
		p.table("Need", "Value")
		for _, need := range needsOf(row) {
			if need[1] != "" {
				p.row(need[0], need[1])
			}
		}
	}
	return p.String()
}

func needsOf(c catalog.Component) [][2]string {
	when := func(condition bool, text string) string { return map[bool]string{true: text}[condition] }
	ipv6 := "Modules with `ipv6_stack`"
	if c.BothStacks {
		ipv6 = "Modules wherever the host has IPv6 on"
	}
	rows := [][2]string{
		{"Applies when", c.WhenText},
		{"`network_dataplane`", when(c.Dataplane != "", code(c.Dataplane)) + when(c.ImpliedBy != "", ", which "+code(c.ImpliedBy)+" implies")},
		{"Also applies", when(c.FollowsProxy, "Beside the usual data plane, when `network_dataplane` is unset and kube-proxy is in nftables mode")},
		{"Replaces kube-proxy", when(c.ReplacesProxy, "yes")},
		{"Optional as a whole", when(c.Loses != "", "Without these modules the host loses "+c.Loses)},
		{"Oldest kernel", when(c.Kernel.Version != node.Version{}, c.Kernel.Version.String()) +
			when(c.Kernel.EnterpriseLinux != node.Version{}, ", or that of Enterprise Linux "+c.Kernel.EnterpriseLinux.String())},
		{"Modules", codeList(slices.Compact(slices.Sorted(slices.Values(c.Modules))))}, {ipv6, codeList(c.IPv6Modules)},
	}
	for _, group := range lists.GroupBy(c.Optional, func(o catalog.Optional) string { return o.Loses }) {
		title := "Optional modules, whose absence is silent"
		if group[0].Loses != "" {
			title = "Optional modules, for " + group[0].Loses
		}
		rows = append(rows, [2]string{title, codeList(catalog.ModulesOf(group))})
	}
	return append(rows, [][2]string{
		{"iptables tables", codeList(c.IPTables)},
		{"Tools", codeList(c.Tools)},
		{"Bridge netfilter", string(c.Bridge)},
		{"Usual tunnel", c.Tunnel},
		{"Further bytes that Geneve adds", when(c.Overheads != nil, fmt.Sprint(c.Overheads[catalog.Geneve]))},
		{"Takes for its tunnel", when(c.Takes.Pin != "", "Unless it is told otherwise, "+c.Takes.Rule())},
		{"Tunnel ports that differ", pairs(c.TunnelPorts)},
		{"Flows", strings.Join(lists.Map(c.Flows, flowText), "; ")},
		{"Chains", strings.Join(lists.Map(c.Chains, catalog.Component.Title), ", ")},
		{"Network managers must leave alone", codeList(c.Interfaces) + when(c.OwnsRoutes, "Its routes and routing rules")},
	}...)
}

func flowText(f catalog.Flow) string {
	text := node.Flow{Protocol: f.Protocol, Ports: node.PortsIn(f.Ports)}.String()
	if f.Ports == catalog.NodePorts || f.Ports == catalog.APIServerPort {
		text = code(f.Ports) + "/" + string(f.Protocol)
	}
	if f.From != "" {
		text += " from " + string(f.From)
	}
	if f.Role != "" {
		text += ", with the role " + code(f.Role)
	}
	return text
}

func pairs(ports map[string]string) string {
	return strings.Join(lists.Map(slices.Sorted(maps.Keys(ports)), func(name string) string { return name + " " + ports[name] }), ", ")
}
