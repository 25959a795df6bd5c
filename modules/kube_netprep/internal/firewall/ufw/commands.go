package ufw

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Commands returns what an operator runs to add the openings. One that is needed for several sources becomes a loop.
func Commands(firewall node.HostFirewall, openings []node.Opening) []string {
	var commands []string
	for rest := openings; len(rest) > 0; {
		first := rest[0]
		var sources []string
		replaces := false
		for ; len(rest) > 0 && sameButForSource(first, rest[0]); rest = rest[1:] {
			twin := rest[0]
			twin.From, twin.First = "", false
			sources, replaces = append(sources, rest[0].SourceText()), replaces || first.First && slices.Contains(firewall.Theirs, twin)
		}
		source := "<source>"
		if len(sources) == 1 {
			source = sources[0]
		}
		text := command(first, source)
		if replaces {
			// ufw will not prepend a rule that it has with another action. Adding it changes that action, and then it can go.
			text = strings.Replace(text, " prepend ", " ", 1) + " && " + strings.Replace(text, " prepend ", " delete ", 1) + " && " + text
		}
		if len(sources) > 1 {
			text = "for source in " + words.Command(sources...) + "; do " + text + "; done"
		}
		commands = append(commands, text)
	}
	if firewall.Running && slices.ContainsFunc(openings, IsRaw) {
		commands = append(commands, "ufw reload")
	}
	return commands
}

func sameButForSource(a, b node.Opening) bool {
	a.Source = b.Source
	return a == b
}

func command(o node.Opening, source string) string {
	if IsRaw(o) {
		// The rule is the operator's, so it gets no comment of ours.
		rule := strings.Replace(Rule(o), " -m comment --comment "+Mark+string(o.From), "", 1)
		return words.Command("sed", "-i", "/^:"+ChainOf(o)+" /a "+strings.Replace(rule, " -s "+o.SourceText()+" ", " -s "+source+" ", 1), Home(o))
	}
	argv := []string{"ufw"}
	if o.Kind != node.ToHost {
		argv = append(argv, "route")
	}
	if o.First {
		argv = append(argv, "prepend")
	}
	if argv = append(argv, "allow"); o.Link != "" {
		argv = append(argv, "in", "on", o.Link)
	}
	argv = append(argv, "from", source)
	switch {
	case o.Kind == node.ToPods:
		argv = append(argv, "to", o.PodsText())
	case o.Ports != node.PortRange{}:
		argv = append(argv, "to", "any", "port", portWord(o))
	}
	if o.Protocol != node.AnyProtocol {
		argv = append(argv, "proto", protocolWord(o))
	}
	return words.Command(argv...)
}
