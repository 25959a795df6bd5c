package sysctls

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/resource/modules"
	"kube_netprep/modules/kube_netprep/internal/step"
	"kube_netprep/modules/kube_netprep/internal/supply"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// ipv6Off says why the IPv6 stack is off although it is asked for.
func (p planner) ipv6Off(needed []Sysctl) []node.Finding {
	const consequence = ", and ipv6_stack needs it."
	if !p.Options.IPv6 {
		return nil
	}
	var live []node.Finding
	if off := p.facts.Network.IPv6Off; off != nil {
		live = []node.Finding{finding.New(finding.IPv6Disabled, off.Subject, "IPv6 is off: "+strings.TrimSuffix(off.Seen, ".")+consequence, off.Fix)}
		if !slices.Contains(ipv6Switches, off.Subject) {
			return live
		}
	}
	// The operator may turn it on through additional_sysctl.
	if slices.ContainsFunc(needed, func(s Sysctl) bool { return s.Name == sysctlconf.DisableIPv6 }) {
		return nil
	}
	// New interfaces, and so every pod's, follow the default, which the key for all of them sets too.
	lines := linesAgainst(p.facts.SysctlConfig, func(c sysctlconf.Config) (sysctlconf.Entry, bool) {
		entry, found := c.AtBoot(sysctlconf.DisableIPv6Default)
		return entry, found && !sysctlconf.SameValue(entry.Value, "0")
	})
	if len(lines) == 0 {
		return live
	}
	return lists.Map(lines, func(entry sysctlconf.Entry) node.Finding {
		return finding.New(finding.IPv6Disabled, entry.Key, placeOf(entry)+" turns IPv6 off with "+strconv.Quote(entry.Text)+consequence,
			"comment the line out and turn IPv6 on: "+words.CommentOut(entry.File, entry.Line)+" && "+step.SetSysctl{Name: sysctlconf.DisableIPv6, Value: "0"}.Command())
	})
}

// canSet reports whether a key can be given its value, and says why not unless the cause has a finding of its own.
func (p planner) canSet(s Sysctl) ([]node.Finding, bool) {
	refuse := func(code node.Code, message, fix string) ([]node.Finding, bool) {
		return []node.Finding{finding.New(code, s.Name, message, fix)}, false
	}
	live, exists := p.facts.Sysctls[s.Name]
	module := supply.ModuleOfKey(s.Name)
	provider, planned := p.modules.Find(module)
	prefix, link, setting, isOfLink := sysctlconf.SplitLinkKey(s.Name)
	_, unnameable := sysctlconf.Canonical(s.Name)
	switch spelled := prefix + "." + strings.ReplaceAll(link, ".", "/") + "." + setting; {
	case isOfLink && spelled != s.Name:
		return refuse(finding.SysctlUnknown, "there is no "+s.Name+", because a dot in the name of an interface is written as a slash.",
			"in "+catalog.UserSysctls+", write: "+spelled)
	case unnameable != nil:
		return refuse(finding.SysctlUnknown, fmt.Sprintf("a boot file cannot name the interface %q, whose %s %s.", link, setting, words.WhoNeeds(s.NeededBy)),
			"rename the interface.")
	case p.facts.Image && (module == "" || provider.Persist || p.facts.Kernels.Current.Modules[module].State == node.Builtin):
		return nil, true
	case exists && live.Unreadable && p.facts.System.Privileged:
		return refuse(finding.SysctlRejected, s.Name+" cannot be read back, so it is a command and not a setting that can be kept.",
			"take it out of "+catalog.UserSysctls+".")
	case exists && (live.Unreadable || sysctlconf.SameValue(live.Value, s.Value)):
		return nil, true
	case exists:
		obstacles := writeObstacles(p.facts, step.SetSysctl{Name: s.Name, Value: s.Value}, ", which "+words.WhoNeeds(s.NeededBy))
		return obstacles, obstacles == nil
	case provider.Load, p.loadsUserModule():
		return nil, true
	case provider.Reported, planned && p.facts.Image && p.facts.Kernels.Current.Release == "":
		return nil, false
	case p.facts.System.Container != "" && planned && p.Supply.OutlookOf(module) == supply.Untold:
		if slices.ContainsFunc(p.modules.Modules, func(m modules.Module) bool { return m.Reported }) {
			// That finding already lists all that the outer host may have to load.
			return nil, false
		}
		return modules.InContainer(p.facts.System.Container, []supply.Want{{Name: module, NeededBy: s.NeededBy, Required: true}}), false
	}
	fix := "correct the name, or add the module that provides it to " + catalog.UserModules + "."
	switch {
	case module != "" && !planned:
		fix = "add " + module + " to " + catalog.UserModules + "."
	case isOfLink && link != "all" && link != "default" && !p.facts.Network.HasLink(link):
		fix = "correct the name: this host has no interface " + link + "."
	case p.facts.System.GuestNetwork:
		fix = "correct the name, or set it on the outer host: some keys exist only in the first network namespace."
	}
	return refuse(finding.SysctlUnknown, "this kernel has no "+s.Name+", which "+words.WhoNeeds(s.NeededBy)+".", fix)
}

// loadsUserModule reports whether keys that we know nothing of may still appear.
func (p planner) loadsUserModule() bool {
	return slices.ContainsFunc(p.modules.Modules, func(m modules.Module) bool { return m.Load && slices.Contains(m.NeededBy, catalog.UserModules) })
}

// writeObstacles says why a key that exists cannot take a value, and is nil when it can.
func writeObstacles(facts *node.Facts, write step.SetSysctl, purpose string) []node.Finding {
	live := facts.Sysctls[write.Name]
	failure, _ := facts.Failures.Of(node.KindSysctl, write.Name)
	switch failed := slices.Contains(failure.Refused, write.Value); {
	case !live.Writable || failed && failure.Denied:
		fix := "make /proc/sys writable and give root CAP_NET_ADMIN, or where this host is managed from run: " + write.Command()
		return []node.Finding{finding.New(finding.SysctlReadonly, write.Name,
			fmt.Sprintf("%s is %q and cannot be set here to %q%s.", write.Name, live.Value, write.Value, purpose), fix)}
	case failed:
		return []node.Finding{finding.New(finding.SysctlRejected, write.Name,
			fmt.Sprintf("the kernel did not take %s = %s%s: %s", write.Name, write.Value, purpose, failure.Reason),
			"give it a value that the kernel accepts, written as it reads back in: "+words.Command("sysctl", write.Name))}
	}
	return nil
}
