package ufw

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Commands returns what an operator runs to add the openings. One that is needed for several sources or interfaces becomes a loop.
func Commands(firewall node.HostFirewall, openings []node.Opening) []string {
	var commands []string
	for rest := openings; len(rest) > 0; {
		first := rest[0]
		if links := linksOf(rest); len(links) > 1 && !first.First {
			first.Link, rest = "<link>", rest[len(links):]
			commands = append(commands, "for link in "+words.Command(links...)+"; do "+command(first, first.SourceText())+"; done")
			continue
		}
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
		if IsRaw(first) && firewall.Running {
			text += " && " + insertion(rawRule(first, source), first.IPv6)
		}
		if replaces {
			// ufw will not prepend a rule that it has with another action. Adding it changes that action, and then it can go.
			text = strings.Replace(text, " prepend ", " ", 1) + " && " + strings.Replace(text, " prepend ", " delete ", 1) + " && " + text
		}
		if len(sources) > 1 {
			text = "for source in " + words.Command(sources...) + "; do " + text + "; done"
		}
		commands = append(commands, text)
	}
	return commands
}

// linksOf returns the interfaces of the first openings, as long as they differ in nothing else.
func linksOf(openings []node.Opening) (links []string) {
	for _, o := range openings {
		link := o.Link
		if o.Link = openings[0].Link; link == "" || o != openings[0] {
			break
		}
		links = append(links, link)
	}
	return links
}

func sameButForSource(a, b node.Opening) bool {
	a.Source = b.Source
	return a == b
}

// rawRule is the operator's, so it gets no comment of ours.
func rawRule(o node.Opening, source string) string {
	return strings.NewReplacer(" -m comment --comment "+Mark+string(o.From), "", " -s "+o.SourceText()+" ", " -s "+source+" ").Replace(Rule(o))
}

// insertion gives the kernel one rule. A reload would also load whatever the site has edited and not loaded yet.
func insertion(rule string, ipv6 bool) string {
	program := map[bool]string{false: "iptables", true: "ip6tables"}[ipv6]
	return words.Command(append([]string{program, "-I"}, strings.Fields(rule)[1:]...)...)
}

func command(o node.Opening, source string) string {
	if IsRaw(o) {
		return words.Command("sed", "-i", "/^:"+ChainOf(o)+" /a "+rawRule(o, source), Home(o))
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

// OutgoingCommands returns what an operator runs to let the host send.
func OutgoingCommands(firewall node.HostFirewall, openings []node.Opening) (commands []string) {
	for _, alike := range lists.GroupBy(openings, func(o node.Opening) node.Opening { o.Source = netip.Prefix{}; return o }) {
		o, peers := alike[0], lists.Map(alike, node.Opening.SourceText)
		if o.Kind = node.ToHost; IsRaw(o) {
			chain := Chain("before", "output", o.IPv6)
			rule := fmt.Sprintf("-A %s -d %s -p %s -j ACCEPT", chain, strings.Join(peers, ","), o.Protocol)
			if commands = append(commands, words.Command("sed", "-i", "/^:"+chain+" /a "+rule, Home(o))); firewall.Running {
				commands = append(commands, insertion(rule, o.IPv6))
			}
			continue
		}
		argv := []string{"ufw", "allow", "out", "to", "<peer>"}
		if len(peers) == 1 {
			argv[4] = peers[0]
		}
		if o.First {
			argv = slices.Insert(argv, 1, "prepend")
		}
		if o.Ports != (node.PortRange{}) {
			argv = append(argv, "port", portWord(o))
		}
		if o.Protocol != node.AnyProtocol {
			argv = append(argv, "proto", protocolWord(o))
		}
		command := words.Command(argv...)
		if len(peers) > 1 {
			command = "for peer in " + words.Command(peers...) + "; do " + command + "; done"
		}
		commands = append(commands, command)
	}
	return commands
}
