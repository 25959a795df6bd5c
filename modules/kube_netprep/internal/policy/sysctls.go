package policy

import (
	"fmt"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/sysctlconf"
)

// Sysctl is a kernel setting that the host needs.
type Sysctl struct {
	Name string `json:"name"`
	// Value is wanted live, and Boot in the drop-in. Own is our share of them. They differ only for the reserved ports.
	Value    string   `json:"value"`
	Boot     string   `json:"-"`
	Own      string   `json:"-"`
	NeededBy []string `json:"needed_by"`
	// Skip says that something keeps it from being set.
	Skip bool `json:"-"`
	// Alias is a second name under which the drop-in must set it too.
	Alias string `json:"-"`
}

// The keys that have rules of their own.
const (
	kubernetes = "kubernetes"
	// RouterAdvertisements is the needed_by of an accept_ra.
	RouterAdvertisements = "ipv6-default-route"
)

var (
	bridgeKeys   = []string{"net.bridge.bridge-nf-call-iptables", "net.bridge.bridge-nf-call-ip6tables"}
	ipv6Switches = []string{sysctlconf.DisableIPv6, sysctlconf.DisableIPv6Default}
	// keysOfModule holds the beginnings of the keys that exist only while a module is loaded.
	keysOfModule = map[string][]string{
		bridgeNetfilter: {"net.bridge."},
		"nf_conntrack":  {"net.netfilter.nf_conntrack_", "net.nf_conntrack_max"},
		"ip_vs":         {"net.ipv4.vs."},
	}
)

// SysctlNames lists the keys that Decide may ask about.
func SysctlNames(opts node.Options, network node.Network) []string {
	names := append([]string{sysctlconf.ForwardIPv4, sysctlconf.ForwardIPv4Default, sysctlconf.ForwardIPv6, sysctlconf.ForwardIPv6Default, sysctlconf.ReservedPorts, sysctlconf.EphemeralPorts}, bridgeKeys...)
	for _, setting := range opts.Sysctls {
		names = append(names, setting.Name)
	}
	for _, link := range network.AdvertisedLinks {
		names = append(names, sysctlconf.LinkKey("ipv6", link, "accept_ra"))
	}
	for _, link := range network.Uplinks {
		names = append(names, sysctlconf.LinkKey("ipv4", link, "forwarding"))
	}
	return names
}

func moduleOfKey(key string) string {
	for module, prefixes := range keysOfModule {
		if hasAnyPrefix(key, prefixes...) {
			return module
		}
	}
	return ""
}

// modulesOfUserSysctls names the modules that somebody else loaded and without which the user's keys would be gone at boot.
func (d *Decision) modulesOfUserSysctls() []string {
	var modules []string
	for _, setting := range d.Options.Sysctls {
		if module := moduleOfKey(setting.Name); d.facts.Kernels.Current.Modules[module].State == node.Loaded {
			modules = addOnce(modules, module)
		}
	}
	return modules
}

// sysctlList gathers needs, and the user's values that contradict them.
type sysctlList struct {
	sysctls        []Sysctl
	contradictions []node.Problem
}

func (l *sysctlList) find(name string) *Sysctl {
	if i := slices.IndexFunc(l.sysctls, func(s Sysctl) bool { return s.Name == name }); i >= 0 {
		return &l.sysctls[i]
	}
	return nil
}

func (l *sysctlList) need(name, value, consumer string) {
	known := l.find(name)
	switch {
	case known == nil:
		l.sysctls = append(l.sysctls, Sysctl{Name: name, Value: value, Boot: value, Own: value, NeededBy: []string{consumer}})
	case name == sysctlconf.ReservedPorts:
		known.Own, known.NeededBy = PortsIn(known.Own).Union(PortsIn(value)).String(), append(known.NeededBy, consumer)
	case sysctlconf.SameValue(known.Own, value):
		known.NeededBy = addOnce(known.NeededBy, consumer)
	case consumer == userSysctls:
		l.contradict(name, value, known.Own, known.NeededBy)
	default:
		l.contradict(name, known.Own, value, []string{consumer})
	}
}

func (l *sysctlList) contradict(name, given, needed string, neededBy []string) {
	l.contradictions = append(l.contradictions, node.Problem{
		Option:  userSysctls,
		Message: fmt.Sprintf("%s sets %s to %s, but %s %s", userSysctls, name, given, whoNeeds(neededBy), needed),
	})
}

func sysctlsOf(opts node.Options, bridged bool) *sysctlList {
	list := &sysctlList{}
	if opts.IPv4 {
		list.need(sysctlconf.ForwardIPv4, "1", kubernetes)
	}
	if opts.IPv6 {
		list.need(sysctlconf.ForwardIPv6, "1", kubernetes)
		list.need(sysctlconf.ForwardIPv6Default, "1", kubernetes)
	}
	list.need(sysctlconf.ReservedPorts, opts.NodePorts.String(), kubernetes)
	for _, key := range bridgeKeys {
		if bridged {
			list.need(key, "1", opts.Plugin)
		}
	}
	for _, setting := range opts.Sysctls {
		switch {
		case setting.Name == sysctlconf.ForwardIPv4Alias:
			list.need(sysctlconf.ForwardIPv4, setting.Value, userSysctls)
		case opts.IPv6 && slices.Contains(ipv6Switches, setting.Name) && !sysctlconf.SameValue(setting.Value, "0"):
			list.contradict(setting.Name, setting.Value, "0", []string{"ipv6_stack"})
		default:
			list.need(setting.Name, setting.Value, userSysctls)
		}
	}
	return list
}

// Contradictions lists the values of additional_sysctl that go against what the other options need on any host.
func Contradictions(opts node.Options) []node.Problem {
	if opts.Resets() {
		return nil
	}
	bridged := chosenPlugin(opts).Bridge == BridgeRequired
	if opts.Plugin == "" {
		opts.Plugin = "bridge_netfilter"
	}
	return sysctlsOf(opts, bridged).contradictions
}

func (d *Decision) decideSysctls() {
	list := sysctlsOf(d.Options, d.bridged())
	d.guardForwarding(list)
	for _, problem := range list.contradictions {
		d.report(node.SysctlConflict, userSysctls, problem.Message+".", "take that key out of "+userSysctls+".")
	}
	d.shareReservedPorts(list)

	d.Sysctls = list.sysctls
	slices.SortStableFunc(d.Sysctls, func(a, b Sysctl) int { return WriteOrder(a.Name) - WriteOrder(b.Name) })
	ipv6Off := d.checkIPv6()
	for i := range d.Sysctls {
		s := &d.Sysctls[i]
		s.Skip = ipv6Off && strings.HasPrefix(s.Name, "net.ipv6.") || !d.canSet(*s)
	}
	d.checkBootFiles()
	d.checkUplinks()
	d.checkBootServices()
}

// bridged reports whether the bridge keys are needed: by a plugin that cannot do without, or where they will exist.
func (d *Decision) bridged() bool {
	module, _ := d.module(bridgeNetfilter)
	_, exists := d.facts.Sysctls[bridgeKeys[0]]
	switch chosenPlugin(d.Options).Bridge {
	case BridgeRequired:
		return true
	case BridgeWhenPossible:
		if d.facts.Image {
			return module.Persist || module.State == node.Builtin
		}
		return module.Load || exists && d.outlookOf(bridgeNetfilter) != blocked
	}
	return false
}

func isAcceptRA(name string) bool { return strings.HasSuffix(name, ".accept_ra") }

// WriteOrder ranks keys. accept_ra must be set before forwarding is, and a switch before the keys that it overwrites.
func WriteOrder(name string) int {
	switch _, isSwitch := sysctlconf.SwitchNamed(name); {
	case isAcceptRA(name):
		return 0
	case isSwitch:
		return 1
	}
	return 2
}
