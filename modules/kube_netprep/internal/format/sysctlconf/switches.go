package sysctlconf

import (
	"slices"
	"strings"
)

// The keys that have rules of their own.
const (
	ForwardIPv4        = "net.ipv4.ip_forward"
	ForwardIPv4Alias   = "net.ipv4.conf.all.forwarding"
	ForwardIPv4Default = "net.ipv4.conf.default.forwarding"
	ForwardIPv6        = "net.ipv6.conf.all.forwarding"
	ForwardIPv6Default = "net.ipv6.conf.default.forwarding"
	DisableIPv6        = "net.ipv6.conf.all.disable_ipv6"
	DisableIPv6Default = "net.ipv6.conf.default.disable_ipv6"
	ReservedPorts      = "net.ipv4.ip_local_reserved_ports"
	EphemeralPorts     = "net.ipv4.ip_local_port_range"

	acceptRedirects = "net.ipv4.conf.all.accept_redirects"
)

// Switch is a key that the kernel copies to the same setting of every interface, and of "default".
type Switch struct {
	// Names are the key and any alias.
	Names           []string
	family, setting string
	// onEveryWrite says that the kernel also copies a value that is no change.
	onEveryWrite bool
}

// Switches are all 0 when the kernel starts.
var Switches = []Switch{
	{[]string{ForwardIPv4, ForwardIPv4Alias}, "ipv4", "forwarding", false},
	{[]string{ForwardIPv6}, "ipv6", "forwarding", true},
	{[]string{DisableIPv6}, "ipv6", "disable_ipv6", true},
	{[]string{"net.ipv6.conf.all.ignore_routes_with_linkdown"}, "ipv6", "ignore_routes_with_linkdown", true},
	{[]string{"net.ipv6.conf.all.addr_gen_mode"}, "ipv6", "addr_gen_mode", true},
}

// SwitchNamed returns the switch that has this name.
func SwitchNamed(name string) (Switch, bool) {
	return findSwitch(func(s Switch) bool { return slices.Contains(s.Names, name) })
}

// SwitchOver returns the switch that is this key, or that overwrites it.
func SwitchOver(name string) (Switch, bool) {
	return findSwitch(func(s Switch) bool {
		return name == s.Names[0] || s.Names[0] == ForwardIPv4 && name == acceptRedirects || globMatches(LinkKey(s.family, "*", s.setting), name)
	})
}

func findSwitch(wanted func(Switch) bool) (Switch, bool) {
	if i := slices.IndexFunc(Switches, wanted); i >= 0 {
		return Switches[i], true
	}
	return Switch{}, false
}

// Overwrites lists the keys that the switch sets on a host with these interfaces.
func (s Switch) Overwrites(links []string) []string {
	var keys []string
	for _, link := range append([]string{"default"}, links...) {
		keys = append(keys, LinkKey(s.family, link, s.setting))
	}
	if s.Names[0] == ForwardIPv4 {
		keys = append(keys, acceptRedirects)
	}
	return keys
}

// Copied is the value that a key gets when the switch over it is given switchValue.
func Copied(key, switchValue string) string {
	switch {
	case key != acceptRedirects:
		return switchValue
	case SameValue(switchValue, "0"):
		return "1"
	}
	return "0"
}

// LinkKey is the name of an interface's own sysctl in a family, "ipv4" or "ipv6".
func LinkKey(family, link, setting string) string {
	return "net." + family + ".conf." + strings.ReplaceAll(link, ".", "/") + "." + setting
}

// SplitLinkKey takes apart the name of an interface's own sysctl. It also understands a name in which the dots of the
// interface were not written as slashes, so that the right spelling can be suggested.
func SplitLinkKey(name string) (prefix, link, setting string, isOfLink bool) {
	parts := strings.Split(name, ".")
	last := len(parts) - 1
	if last < 4 || parts[0] != "net" || parts[1] != "ipv4" && parts[1] != "ipv6" || parts[2] != "conf" && parts[2] != "neigh" {
		return "", "", "", false
	}
	return strings.Join(parts[:3], "."), strings.ReplaceAll(strings.Join(parts[3:last], "."), "/", "."), parts[last], true
}

// ARPIgnore holds the keys that every new network namespace copies from the host. The higher value counts.
var ARPIgnore = []string{"net.ipv4.conf.all.arp_ignore", "net.ipv4.conf.default.arp_ignore"}
