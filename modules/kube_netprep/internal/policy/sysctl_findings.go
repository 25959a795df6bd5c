package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// checkIPv6 reports whether the IPv6 stack is asked for and off.
func (d *Decision) checkIPv6() bool {
	if !d.Options.IPv6 {
		return false
	}
	const consequence = ", and ipv6_stack needs it."
	off := d.facts.Network.IPv6Off
	if off != nil && !slices.Contains(ipv6Switches, off.Subject) {
		d.report(node.IPv6Disabled, off.Subject, "IPv6 is off: "+strings.TrimSuffix(off.Seen, ".")+consequence, off.Fix)
		return true
	}
	// The operator may turn it on through additional_sysctl.
	if slices.ContainsFunc(d.Sysctls, func(s Sysctl) bool { return s.Name == ipv6Switches[0] }) {
		return false
	}
	// New interfaces, and so every pod's, follow the default, which the key for all of them sets too.
	lines := linesAgainst(d.facts.SysctlConfig, func(c sysctlconf.Config) (sysctlconf.Entry, bool) {
		entry, found := c.AtBoot(sysctlconf.DisableIPv6Default)
		return entry, found && !sysctlconf.SameValue(entry.Value, "0")
	})
	for _, entry := range lines {
		d.report(node.IPv6Disabled, entry.Key, placeOf(entry)+" turns IPv6 off with "+strconv.Quote(entry.Text)+consequence,
			"comment the line out and turn IPv6 on: "+words.CommentOut(entry.File, entry.Line)+" && sysctl -w "+sysctlconf.DisableIPv6+"=0")
	}
	if len(lines) > 0 {
		return true
	}
	if off != nil {
		d.report(node.IPv6Disabled, off.Subject, "IPv6 is off: "+strings.TrimSuffix(off.Seen, ".")+consequence, off.Fix)
	}
	return off != nil
}

// linesAgainst returns the line that decides against us, and each that would take its place once it is commented out.
func linesAgainst(config sysctlconf.Config, against func(sysctlconf.Config) (sysctlconf.Entry, bool)) []sysctlconf.Entry {
	// A generated file can repeat a line without end.
	const mostLines = 100
	var lines []sysctlconf.Entry
	for entry, found := against(config); found && len(lines) < mostLines; entry, found = against(config) {
		lines, config = append(lines, entry), config.Without(entry)
	}
	return lines
}

func placeOf(entry sysctlconf.Entry) string { return fmt.Sprintf("%s:%d", entry.File, entry.Line) }

// canSet reports whether a key can be given its value, and says why not unless the cause has a finding of its own.
func (d *Decision) canSet(s Sysctl) bool {
	live, exists := d.facts.Sysctls[s.Name]
	provider, planned := d.module(moduleOfKey(s.Name))
	prefix, link, setting, isOfLink := sysctlconf.SplitLinkKey(s.Name)
	_, unnameable := sysctlconf.Canonical(s.Name)
	switch module, spelled := moduleOfKey(s.Name), prefix+"."+strings.ReplaceAll(link, ".", "/")+"."+setting; {
	case isOfLink && spelled != s.Name:
		d.report(node.SysctlUnknown, s.Name, "there is no "+s.Name+", because a dot in the name of an interface is written as a slash.",
			"in "+userSysctls+", write: "+spelled)
		return false
	case unnameable != nil:
		d.report(node.SysctlUnknown, s.Name, fmt.Sprintf("a boot file cannot name the interface %q, whose %s %s.", link, setting, whoNeeds(s.NeededBy)),
			"rename the interface.")
		return false
	case d.facts.Image && (module == "" || provider.Persist || d.facts.Kernels.Current.Modules[module].State == node.Builtin):
		return true
	case exists && live.Unreadable && d.facts.System.Privileged:
		d.report(node.SysctlRejected, s.Name, s.Name+" cannot be read back, so it is a command and not a setting that can be kept.",
			"take it out of "+userSysctls+".")
		return false
	case exists:
		return live.Unreadable || sysctlconf.SameValue(live.Value, s.Value) || d.canWrite(s.Name, s.Value, ", which "+whoNeeds(s.NeededBy))
	case planned && provider.Load, d.loadsUserModule():
		return true
	case planned && d.Unready && d.outlookOf(provider.Name) != present:
		return false
	case d.facts.System.Container != "" && planned && d.outlookOf(provider.Name) == untold:
		d.reportContainer([]want{{name: provider.Name, neededBy: s.NeededBy, required: true}}, nil)
		return false
	}
	fix := "correct the name, or add the module that provides it to " + userModules + "."
	if module := moduleOfKey(s.Name); module != "" && !planned {
		fix = "add " + module + " to " + userModules + "."
	} else if isOfLink && linkNamed(d.facts, link) == nil && link != "all" && link != "default" {
		fix = "correct the name: this host has no interface " + link + "."
	} else if d.facts.System.GuestNetwork {
		fix = "correct the name, or set it on the outer host: some keys exist only in the first network namespace."
	}
	d.report(node.SysctlUnknown, s.Name, "this kernel has no "+s.Name+", which "+whoNeeds(s.NeededBy)+".", fix)
	return false
}

// loadsUserModule reports whether keys that we know nothing of may still appear.
func (d *Decision) loadsUserModule() bool {
	return slices.ContainsFunc(d.Modules, func(m Module) bool { return m.Load && slices.Contains(m.NeededBy, userModules) })
}

// canWrite reports whether a key that must change can, and says why not.
func (d *Decision) canWrite(name, value, purpose string) bool {
	live := d.facts.Sysctls[name]
	failure, _ := d.facts.Failures.Of(node.KindSysctl, name)
	failed := slices.Contains(failure.Refused, value)
	switch {
	case !live.Writable || failed && failure.Denied:
		d.report(node.SysctlReadonly, name, fmt.Sprintf("%s is %q and cannot be set here to %q%s.", name, live.Value, value, purpose),
			"make /proc/sys writable and give root CAP_NET_ADMIN, or where this host is managed from run: "+words.Command("sysctl", "-w", name+"="+value))
	case failed:
		d.report(node.SysctlRejected, name, fmt.Sprintf("the kernel did not take %s = %s%s: %s", name, value, purpose, failure.Reason),
			"give it a value that the kernel accepts, written as it reads back in: "+words.Command("sysctl", name))
	default:
		return true
	}
	return false
}

// withOurs is the boot configuration as it will be once the drop-in is written.
func (d *Decision) withOurs() sysctlconf.Config {
	var lines strings.Builder
	for _, s := range d.Sysctls {
		for _, name := range []string{s.Name, s.Alias} {
			if name != "" && !s.Skip {
				lines.WriteString(name + " = " + s.Boot + "\n")
			}
		}
	}
	return d.facts.SysctlConfig.With(lines.String())
}

// against reports whether the line that decides the key is another file's, and gives it a value that will not do.
func (s Sysctl) against(entry sysctlconf.Entry, found bool) (sysctlconf.Entry, bool) {
	if !found || entry.File == node.SysctlFile {
		return entry, false
	}
	if s.Name == sysctlconf.ReservedPorts {
		return entry, !PortsIn(entry.Value).Covers(PortsIn(s.Own))
	}
	return entry, !sysctlconf.SameValue(entry.Value, s.Boot)
}

func (d *Decision) checkBootFiles() {
	config := d.withOurs()
	for i := range d.Sysctls {
		s := &d.Sysctls[i]
		if s.Skip {
			continue
		}
		if _, loses := s.against(config.AtBoot(s.Name)); loses && s.Name == sysctlconf.ForwardIPv4 {
			// systemd applies a repeated value where it first stood, so an earlier file can win under the key's other name.
			s.Alias = sysctlconf.ForwardIPv4Alias
			config = d.withOurs()
		}
		d.checkConflict(*s, config)
	}
}

func (d *Decision) checkConflict(s Sysctl, config sysctlconf.Config) {
	outcomes := []struct {
		config       sysctlconf.Config
		decidingLine func(sysctlconf.Config, string) (sysctlconf.Entry, bool)
		severity     node.Severity
		outcome      string
	}{
		{config, sysctlconf.Config.AtBoot, node.Error, "wins at boot"},
		{config, sysctlconf.Config.OnReload, node.Warning, "wins whenever sysctl --system runs"},
		{config, sysctlconf.Config.OnFirewallStart, node.Warning, "wins whenever ufw starts"},
		{d.facts.SysctlConfig, sysctlconf.Config.AtBoot, node.Info, "is overridden by " + node.SysctlFile},
	}
	var reported []string
	for _, o := range outcomes {
		lines := linesAgainst(o.config, func(c sysctlconf.Config) (sysctlconf.Entry, bool) { return s.against(o.decidingLine(c, s.Name)) })
		if o.severity == node.Info {
			// These do no harm, so one is enough, and other files' reserved ports are merged.
			lines = lines[:min(len(lines), 1)]
			if s.Name == sysctlconf.ReservedPorts {
				continue
			}
		}
		for _, entry := range lines {
			if slices.Contains(reported, placeOf(entry)) {
				continue
			}
			reported = append(reported, placeOf(entry))
			fix := "comment the line out: " + words.CommentOut(entry.File, entry.Line)
			if s.Name == sysctlconf.ReservedPorts {
				fix = fmt.Sprintf("make that line: %s = %s", s.Name, PortsIn(entry.Value).Union(PortsIn(s.Boot)))
			}
			d.reportAs(o.severity, node.SysctlConflict, s.Name,
				fmt.Sprintf("%s has %q, which %s; %s %s.", placeOf(entry), entry.Text, o.outcome, whoNeeds(s.NeededBy), s.Own), fix)
		}
	}
}

func (d *Decision) checkBootServices() {
	severity := node.Error
	if d.facts.System.Container != "" {
		// Container images mask them, and are seldom booted twice.
		severity = node.Warning
	}
	for _, unit := range d.facts.System.MaskedUnits {
		file := node.SysctlFile
		if unit == node.ModulesUnit {
			if severity != node.Error || !slices.ContainsFunc(d.Modules, func(m Module) bool { return m.Persist }) {
				continue
			}
			file = node.ModulesFile
		}
		d.reportAs(severity, node.BootServiceMasked, unit, unit+" is masked, so a boot would not apply "+file+".", "systemctl unmask "+unit)
	}
}
