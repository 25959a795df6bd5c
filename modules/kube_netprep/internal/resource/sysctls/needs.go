package sysctls

import (
	"fmt"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/supply"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// BridgeKeys pass bridged traffic through netfilter.
var BridgeKeys = []string{"net.bridge.bridge-nf-call-iptables", "net.bridge.bridge-nf-call-ip6tables"}

var ipv6Switches = []string{sysctlconf.DisableIPv6, sysctlconf.DisableIPv6Default}

// needList gathers needs, and the user's values that contradict them.
type needList struct {
	sysctls        []Sysctl
	contradictions []node.Problem
}

func (l *needList) find(name string) *Sysctl {
	if i := slices.IndexFunc(l.sysctls, func(s Sysctl) bool { return s.Name == name }); i >= 0 {
		return &l.sysctls[i]
	}
	return nil
}

func (l *needList) need(name, value, component string) {
	known := l.find(name)
	switch {
	case known == nil:
		l.sysctls = append(l.sysctls, Sysctl{Name: name, Value: value, Boot: value, Own: value, NeededBy: []string{component}})
	case name == sysctlconf.ReservedPorts, sysctlconf.SameValue(known.Own, value):
		known.NeededBy = lists.Union(known.NeededBy, component)
	case component == catalog.UserSysctls:
		l.contradict(name, value, known.Own, known.NeededBy)
	default:
		l.contradict(name, known.Own, value, []string{component})
	}
}

func (l *needList) contradict(name, given, needed string, neededBy []string) {
	l.contradictions = append(l.contradictions, node.Problem{
		Option:  catalog.UserSysctls,
		Message: fmt.Sprintf("%s sets %s to %s, but %s %s", catalog.UserSysctls, name, given, words.WhoNeeds(neededBy), needed),
	})
}

// listFor lists the keys of the rows and of the user. shareReservedPorts works out the value of that key.
func listFor(needs *profile.Profile, bridged bool) *needList {
	list, opts := &needList{}, needs.Options
	for _, row := range needs.Components {
		for _, name := range row.Sysctls {
			if stackOff := !opts.IPv4 && strings.HasPrefix(name, "net.ipv4.") || !opts.IPv6 && strings.HasPrefix(name, "net.ipv6."); !stackOff {
				list.need(name, "1", row.Name)
			}
		}
	}
	if !needs.EtcdOnly {
		list.need(sysctlconf.ReservedPorts, "", catalog.Kubernetes.Name)
	}
	for _, key := range BridgeKeys {
		if bridged {
			list.need(key, "1", needs.Plugin.Name)
		}
	}
	for _, setting := range opts.Sysctls {
		switch {
		case setting.Name == sysctlconf.ForwardIPv4Alias:
			list.need(sysctlconf.ForwardIPv4, setting.Value, catalog.UserSysctls)
		case opts.IPv6 && slices.Contains(ipv6Switches, setting.Name) && !sysctlconf.SameValue(setting.Value, "0"):
			list.contradict(setting.Name, setting.Value, "0", []string{"ipv6_stack"})
		default:
			list.need(setting.Name, setting.Value, catalog.UserSysctls)
		}
	}
	return list
}

// Contradictions lists the values of additional_sysctl that go against what the other options need on any host.
func Contradictions(opts node.Options) []node.Problem {
	if opts.Resets() {
		return nil
	}
	needs := profile.OnAnyHost(opts)
	// Without the option, the plugin may be one that the host has on record.
	bridged := needs.Plugin.Bridge == catalog.BridgeRequired && (opts.Plugin != "" || opts.BridgeNetfilter != nil)
	if opts.Plugin == "" {
		needs.Plugin.Name = "bridge_netfilter"
	}
	return listFor(needs, bridged).contradictions
}

// bridged reports whether the bridge keys are needed: by a plugin that cannot do without, or where they will exist.
func (p planner) bridged() bool {
	module, _ := p.modules.Find(supply.BridgeNetfilter)
	_, exists := p.facts.Sysctls[BridgeKeys[0]]
	switch {
	case p.Plugin.Bridge != catalog.BridgeWhenPossible:
		return p.Plugin.Bridge == catalog.BridgeRequired
	case p.facts.Image:
		return module.Persist || module.State == node.Builtin
	}
	return module.Load || exists && p.Supply.OutlookOf(supply.BridgeNetfilter) != supply.Blocked
}

func isAcceptRA(name string) bool { return strings.HasSuffix(name, ".accept_ra") }

// writeOrder ranks keys. accept_ra must be set before forwarding is, and a switch before the keys that it overwrites.
func writeOrder(name string) int {
	switch {
	case isAcceptRA(name):
		return 0
	case isSwitch(name):
		return 1
	}
	return 2
}
