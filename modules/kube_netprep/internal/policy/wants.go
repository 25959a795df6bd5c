package policy

import (
	"maps"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// want is a module that consumers ask for.
type want struct {
	name     string
	neededBy []string
	required bool
	// loses is the feature that goes without an optional module; when it is empty, nothing does.
	loses string
}

const bridgeNetfilter = "br_netfilter"

var (
	nftBackEnd = []string{"nf_tables", "nft_compat", "nft_chain_nat"}
	// formerNames stand in for a module on a kernel from before the merger of its IPv4 and IPv6 halves.
	formerNames = map[string][]string{
		"xt_MASQUERADE": {"ipt_MASQUERADE", "ip6t_MASQUERADE"},
		"nft_chain_nat": {"nft_chain_nat_ipv4", "nft_chain_nat_ipv6"},
	}
	// formerParts were modules of their own on older kernels, and go with the module where they exist.
	formerParts = map[string][]string{
		"nft_compat":   {"nft_counter"},
		"nf_conntrack": {"nf_conntrack_ipv4", "nf_conntrack_ipv6"},
		"nft_masq":     {"nft_masq_ipv4", "nft_masq_ipv6"},
	}
)

func legacyBackEnd(program string, tables []string) []string {
	modules := []string{program + "_tables"}
	for _, table := range tables {
		modules = append(modules, program+"table_"+table)
	}
	return modules
}

// ModuleNames lists the modules that Decide may ask about.
func ModuleNames(opts node.Options) []string {
	names := slices.Concat(opts.Modules, opts.Tunnels, nftBackEnd, legacyBackEnd("ip", allTables), legacyBackEnd("ip6", allTables))
	for _, consumer := range append(Consumers(), proxyConsumer(node.IPVS, opts.Scheduler)) {
		names = append(append(append(names, consumer.Tunnel), consumer.Modules...), consumer.IPv6Modules...)
		for _, optional := range consumer.Optional {
			names = append(names, optional.Module)
		}
	}
	for _, table := range []map[string][]string{formerNames, formerParts} {
		for _, former := range table {
			names = append(names, former...)
		}
	}
	names = slices.AppendSeq(names, maps.Keys(keysOfModule))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" || name == schedulerModule })
}

// has reports whether a kernel is known to have a module.
func has(kernel node.Kernel, name string) bool {
	module := kernel.Modules[name]
	return module.OnDisk || module.State == node.Loaded || module.State == node.Builtin
}

// usesLegacyIPTables follows the rules that exist, as kube-proxy's image does; then the host's program, as kubelet
// does; then what the kernel can do.
func usesLegacyIPTables(facts *node.Facts) bool {
	kernel := facts.Kernels.Current
	switch filter := facts.Netfilter; {
	case filter.LegacyRules != filter.NFTRules:
		return filter.LegacyRules
	case facts.Packages.Tools["iptables"]:
		return facts.Packages.LegacyIPTables
	case versionOf(kernel.Release).before(4, 18):
		return true
	}
	return kernel.Modules["nft_compat"].State == node.Absent && has(kernel, "iptable_nat")
}

// wantsOf merges the consumers' modules, under the names that the current kernel has for them.
func (d *Decision) wantsOf(consumers ...Consumer) []want {
	return namedFor(d.facts.Kernels.Current, d.genericWants(consumers))
}

func (d *Decision) genericWants(consumers []Consumer) []want {
	var wants []want
	for _, consumer := range consumers {
		add := func(required bool, loses string, names ...string) {
			for _, name := range names {
				wants = merge(wants, want{name, []string{consumer.Name}, required, loses})
			}
		}
		ipv6Modules := consumer.IPv6Modules
		switch {
		case len(consumer.IPTables) == 0:
		case d.legacy:
			add(true, "", legacyBackEnd("ip", consumer.IPTables)...)
			ipv6Modules = slices.Concat(legacyBackEnd("ip6", consumer.IPTables), ipv6Modules)
		default:
			add(true, "", nftBackEnd...)
		}
		add(true, "", consumer.Modules...)
		for _, name := range ipv6Modules {
			// kube-proxy writes IPv6 rules on any host that has IPv6, and is unhealthy while they fail.
			hostHasIPv6 := d.facts.Network.IPv6Off == nil && !d.facts.Kernels.Current.Modules[name].NotBuilt
			if d.Options.IPv6 || consumer.BothStacks {
				add(d.Options.IPv6 || hostHasIPv6, "", name)
			}
		}
		for _, optional := range consumer.Optional {
			add(false, optional.Loses, optional.Module)
		}
		if consumer.Bridge != "" {
			add(consumer.Bridge == BridgeRequired, "", bridgeNetfilter)
		}
	}
	return wants
}

func merge(wants []want, next want) []want {
	i := slices.IndexFunc(wants, func(w want) bool { return w.name == next.name })
	if i < 0 {
		return append(wants, next)
	}
	wants[i].neededBy = addOnce(slices.Clone(wants[i].neededBy), next.neededBy...)
	wants[i].required = wants[i].required || next.required
	if wants[i].loses == "" {
		wants[i].loses = next.loses
	}
	return wants
}

// namedFor goes by the kernel's index and not its version, since distributions backport.
func namedFor(kernel node.Kernel, generic []want) []want {
	var wants []want
	for _, w := range generic {
		lacks := func(name string) bool { return !has(kernel, name) }
		names := []string{w.name}
		if former := slices.DeleteFunc(slices.Clone(formerNames[w.name]), lacks); lacks(w.name) && len(former) > 0 {
			names = former
		}
		for _, name := range append(names, slices.DeleteFunc(slices.Clone(formerParts[w.name]), lacks)...) {
			w.name = name
			wants = merge(wants, w)
		}
	}
	return wants
}
