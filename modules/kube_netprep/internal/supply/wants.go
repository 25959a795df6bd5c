package supply

import (
	"maps"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Want is a module that components ask for.
type Want struct {
	Name     string
	NeededBy []string
	Required bool
	// Loses is the feature that goes without an optional module. When it is empty, nothing does.
	Loses string
	// Seldom says that few clusters use that feature.
	Seldom bool
}

// BridgeNetfilter passes bridged traffic through netfilter.
const BridgeNetfilter = "br_netfilter"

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
	// keysOfModule holds the beginnings of the sysctls that exist only while a module is loaded.
	keysOfModule = map[string][]string{
		BridgeNetfilter: {"net.bridge."},
		"nf_conntrack":  {"net.netfilter.nf_conntrack_", "net.nf_conntrack_max"},
		"ip_vs":         {"net.ipv4.vs."},
	}
)

// ModuleOfKey names the module that a sysctl comes with, and is empty when none is known.
func ModuleOfKey(key string) string {
	for module, prefixes := range keysOfModule {
		if lists.HasAnyPrefix(key, prefixes...) {
			return module
		}
	}
	return ""
}

func legacyBackEnd(program string, tables []string) []string {
	modules := []string{program + "_tables"}
	for _, table := range tables {
		modules = append(modules, program+"table_"+table)
	}
	return modules
}

// ModuleNames lists the modules that a plan may ask about, whatever the host turns out to be.
func ModuleNames(opts node.Options) []string {
	names := slices.Concat(opts.Modules, nftBackEnd)
	for _, row := range append(catalog.Rows(), catalog.Proxy(node.IPVS, opts.Scheduler)) {
		names = append(names, slices.Concat(row.Modules, row.IPv6Modules, legacyBackEnd("ip", row.IPTables), legacyBackEnd("ip6", row.IPTables))...)
		names = append(names, catalog.ModulesOf(row.Optional)...)
	}
	for _, tunnel := range catalog.Tunnels {
		names = slices.Concat(names, tunnel.Modules, tunnel.IPv6Modules, catalog.ModulesOf(tunnel.Optional))
	}
	for _, table := range []map[string][]string{formerNames, formerParts} {
		for _, former := range table {
			names = append(names, former...)
		}
	}
	names = slices.AppendSeq(names, maps.Keys(keysOfModule))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == catalog.SchedulerModule })
}

// has reports whether a kernel is known to have a module.
func has(kernel node.Kernel, name string) bool {
	module := kernel.Modules[name]
	return module.OnDisk || module.State == node.Loaded || module.State == node.Builtin
}

// LegacyIPTables reports whether iptables rules go to the legacy back end. It follows the rules that exist, as
// kube-proxy's image does; then the host's program, as kubelet does; then what the kernel can do.
func (s Supply) LegacyIPTables() bool {
	kernel := s.facts.Kernels.Current
	switch filter := s.facts.Netfilter; {
	case filter.LegacyRules != filter.NFTRules:
		return filter.LegacyRules
	case s.facts.Packages.Tools["iptables"]:
		return s.facts.Packages.LegacyIPTables
	case node.VersionOf(kernel.Release).Before(node.Version{4, 18}):
		return true
	}
	return kernel.Modules["nft_compat"].State == node.Absent && has(kernel, "iptable_nat")
}

// WantsOf merges the modules of some rows, under today's names. NamedFor gives them those of a kernel.
func (s Supply) WantsOf(rows ...catalog.Component) []Want {
	var wants []Want
	for _, row := range rows {
		add := func(needed bool, names ...string) {
			for _, name := range names {
				want := Want{Name: name, NeededBy: []string{row.Name}, Required: needed && row.Loses == ""}
				if needed {
					want.Loses, want.Seldom = row.Loses, row.Seldom
				}
				wants = Merge(wants, want)
			}
		}
		ipv6Modules := row.IPv6Modules
		switch {
		case len(row.IPTables) == 0:
		case s.LegacyIPTables():
			add(true, legacyBackEnd("ip", row.IPTables)...)
			ipv6Modules = slices.Concat(legacyBackEnd("ip6", row.IPTables), ipv6Modules)
		default:
			add(true, nftBackEnd...)
		}
		add(true, row.Modules...)
		for _, name := range ipv6Modules {
			// kube-proxy writes IPv6 rules on any host that has IPv6, and is unhealthy while they fail.
			hostHasIPv6 := s.facts.Network.IPv6Off == nil && !s.facts.Kernels.Current.Modules[name].NotBuilt
			if s.ipv6 || row.BothStacks {
				add(s.ipv6 || hostHasIPv6, name)
			}
		}
		for _, optional := range row.Optional {
			wants = Merge(wants, Want{Name: optional.Module, NeededBy: []string{row.Name}, Loses: optional.Loses})
		}
		if row.Bridge != "" {
			add(row.Bridge == catalog.BridgeRequired, BridgeNetfilter)
		}
	}
	return wants
}

// Merge returns the wants with one more, which joins an earlier one of its name.
func Merge(wants []Want, next Want) []Want {
	i := slices.IndexFunc(wants, func(w Want) bool { return w.Name == next.Name })
	if i < 0 {
		return append(slices.Clip(wants), next)
	}
	wants = slices.Clone(wants)
	wants[i].NeededBy = lists.Union(wants[i].NeededBy, next.NeededBy...)
	wants[i].Required = wants[i].Required || next.Required
	if wants[i].Loses == "" {
		wants[i].Loses, wants[i].Seldom = next.Loses, next.Seldom
	}
	return wants
}

// NamedFor gives the wants the names that a kernel has for them. It goes by the kernel's index and not its version,
// since distributions backport.
func NamedFor(kernel node.Kernel, generic []Want) []Want {
	var wants []Want
	exists := func(name string) bool { return has(kernel, name) }
	for _, w := range generic {
		names := []string{w.Name}
		if former := lists.Where(formerNames[w.Name], exists); !exists(w.Name) && len(former) > 0 {
			names = former
		}
		for _, name := range append(names, lists.Where(formerParts[w.Name], exists)...) {
			w.Name = name
			wants = Merge(wants, w)
		}
	}
	return wants
}
