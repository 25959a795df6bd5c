package sysctls

import (
	"fmt"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

func placeOf(entry sysctlconf.Entry) string { return fmt.Sprintf("%s:%d", entry.File, entry.Line) }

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

// withOurs is the boot configuration as it will be once our file is written.
func withOurs(needed []Sysctl, others sysctlconf.Config) sysctlconf.Config {
	var lines strings.Builder
	for _, s := range needed {
		for _, name := range []string{s.Name, s.Alias} {
			if name != "" && !s.Skip {
				lines.WriteString(name + " = " + s.Boot + "\n")
			}
		}
	}
	return others.With(lines.String())
}

// against reports whether the line that decides the key is another file's, and gives it a value that will not do.
func (s Sysctl) against(entry sysctlconf.Entry, found bool) (sysctlconf.Entry, bool) {
	if !found || entry.File == node.SysctlFile {
		return entry, false
	}
	if s.Name == sysctlconf.ReservedPorts {
		return entry, !node.PortsIn(entry.Value).Covers(node.PortsIn(s.Own))
	}
	return entry, !sysctlconf.SameValue(entry.Value, s.Boot)
}

// withAlias also sets IPv4 forwarding under its other name where that is needed. systemd applies a repeated value where
// it first stood, so an earlier file can win under that name.
func withAlias(needed []Sysctl, others sysctlconf.Config) []Sysctl {
	return lists.Map(needed, func(s Sysctl) Sysctl {
		if s.Name == sysctlconf.ForwardIPv4 && !s.Skip {
			if _, loses := s.against(withOurs(needed, others).AtBoot(s.Name)); loses {
				s.Alias = sysctlconf.ForwardIPv4Alias
			}
		}
		return s
	})
}

// conflicts names each line of another file that sets a needed key otherwise.
func conflicts(needed []Sysctl, others sysctlconf.Config) (findings []node.Finding) {
	all := withOurs(needed, others)
	outcomes := []struct {
		config       sysctlconf.Config
		decidingLine func(sysctlconf.Config, string) (sysctlconf.Entry, bool)
		severity     node.Severity
		outcome      string
	}{
		{all, sysctlconf.Config.AtBoot, node.Error, "wins at boot"},
		{all, sysctlconf.Config.OnReload, node.Warning, "wins whenever sysctl --system runs"},
		{all, sysctlconf.Config.OnFirewallStart, node.Warning, "wins whenever ufw starts"},
		{others, sysctlconf.Config.AtBoot, node.Info, "is overridden by " + node.SysctlFile},
	}
	for _, s := range needed {
		var reported []string
		for _, o := range outcomes {
			// Other files' reserved ports are merged, not overridden.
			if s.Skip || s.Name == sysctlconf.ReservedPorts && o.severity == node.Info {
				continue
			}
			lines := linesAgainst(o.config, func(c sysctlconf.Config) (sysctlconf.Entry, bool) { return s.against(o.decidingLine(c, s.Name)) })
			if o.severity == node.Info {
				// These do no harm, so one is enough.
				lines = lines[:min(len(lines), 1)]
			}
			for _, entry := range lines {
				if !slices.Contains(reported, placeOf(entry)) {
					reported = append(reported, placeOf(entry))
					findings = append(findings, s.conflict(entry, o.outcome).As(o.severity))
				}
			}
		}
	}
	return findings
}

func (s Sysctl) conflict(entry sysctlconf.Entry, outcome string) node.Finding {
	fix := "comment the line out: " + words.CommentOut(entry.File, entry.Line)
	if s.Name == sysctlconf.ReservedPorts {
		fix = fmt.Sprintf("make that line: %s = %s", s.Name, node.PortsIn(entry.Value).Union(node.PortsIn(s.Boot)))
	}
	return finding.New(finding.SysctlConflict, s.Name,
		fmt.Sprintf("%s has %q, which %s; %s %s.", placeOf(entry), entry.Text, outcome, words.WhoNeeds(s.NeededBy), s.Own), fix)
}
