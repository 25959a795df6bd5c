package ufw

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

const (
	// Mark begins the comment of each of our rules. Whom the rule admits follows, as in "kube_netprep:nodes".
	Mark = "kube_netprep:"
	// tupleMark begins the line in which ufw notes a rule. It makes the iptables rules below it from that line.
	tupleMark = "### tuple ### "
)

// IsRaw reports whether ufw's commands have no word for an opening, as for IP in IP. Such a one goes into before.rules.
func IsRaw(o node.Opening) bool {
	return !slices.Contains([]node.Protocol{node.TCP, node.UDP, node.ESP, node.AnyProtocol}, o.Protocol)
}

// Home is the file that holds an opening.
func Home(o node.Opening) string {
	if IsRaw(o) {
		return File("before", o.IPv6)
	}
	return File("user", o.IPv6)
}

// RawRule is the chain and the iptables arguments of one of our openings for which IsRaw holds.
func RawRule(o node.Opening) []string {
	return []string{
		Chain("before", "input", o.IPv6), "-s", o.SourceText(), "-p", string(o.Protocol),
		"-m", "comment", "--comment", Mark + string(o.From), "-j", "ACCEPT",
	}
}

func protocolWord(o node.Opening) string {
	if o.Protocol == node.ESP {
		return "esp"
	}
	return string(o.Protocol)
}

func portWord(o node.Opening) string {
	if o.Ports == (node.PortRange{}) {
		return "any"
	}
	return strings.Replace(node.Ports{o.Ports}.String(), "-", ":", 1)
}

// lines is an opening as ufw itself writes it.
func lines(o node.Opening) []string {
	if IsRaw(o) {
		return []string{"-A " + strings.Join(RawRule(o), " ")}
	}
	action, hook, destination := "allow", "input", node.Anywhere(o.IPv6).String()
	if o.Kind != node.ToHost {
		action, hook = "route:allow", "forward"
	}
	rule := "-A " + Chain("user", hook, o.IPv6)
	if o.Protocol != node.AnyProtocol {
		rule += " -p " + protocolWord(o)
	}
	switch {
	case o.Kind == node.ToPods:
		destination = o.PodsText()
		rule += " -d " + destination
	case o.Ports.First != o.Ports.Last:
		rule += " -m multiport --dports " + portWord(o)
	case o.Ports.First != 0:
		rule += " --dport " + portWord(o)
	}
	if !o.FromAnywhere() {
		rule += " -s " + o.SourceText()
	}
	return []string{
		fmt.Sprintf("%s%s %s %s %s any %s in comment=%x", tupleMark, action, protocolWord(o), portWord(o), destination, o.SourceText(), Mark+string(o.From)),
		rule + " -j ACCEPT",
		"",
	}
}

// parse reads a line that could be an opening. From is empty unless it is ours. A tuple has the form
//
//	### tuple ### ACTION PROTOCOL PORTS DESTINATION SOURCE-PORTS SOURCE DIRECTION [comment=HEX]
func parse(line string) (o node.Opening, isOpening bool) {
	var comment string
	if tuple, isTuple := strings.CutPrefix(line, tupleMark); isTuple {
		tuple, encoded, _ := strings.Cut(tuple, " comment=")
		decoded, _ := hex.DecodeString(strings.TrimSpace(encoded))
		fields := strings.Fields(tuple)
		if len(fields) != 7 || fields[4] != "any" || fields[6] != "in" {
			return o, false
		}
		comment = string(decoded)
		o = node.Opening{Kind: node.ToHost, Protocol: node.Protocol(strings.Replace(fields[1], "esp", string(node.ESP), 1)), Source: node.ParseNetwork(fields[5])}
		ports, _ := node.ParsePorts(strings.ReplaceAll(fields[2], ":", "-"))
		routed, destination := strings.HasPrefix(fields[0], "route:"), node.ParseNetwork(fields[3])
		switch {
		case len(ports) > 1 || !routed && destination.Bits() != 0:
			return o, false
		case routed && destination.Bits() != 0:
			o.Kind, o.Pods = node.ToPods, destination
		case routed:
			o.Kind = node.ThroughHost
		}
		if len(ports) == 1 {
			o.Ports = ports[0]
		}
	} else if fields := strings.Fields(line); len(fields) == 12 && fields[0] == "-A" && strings.HasPrefix(fields[9], Mark) {
		comment = fields[9]
		o = node.Opening{Kind: node.ToHost, Protocol: node.Protocol(fields[5]), Source: node.ParseNetwork(fields[3])}
	}
	if from, isOurs := strings.CutPrefix(comment, Mark); isOurs {
		o.From = node.Source(from)
	}
	o.IPv6 = o.Source.Addr().Is6()
	return o, o.Source.IsValid()
}

// Openings returns our rules, and the operator's that ufw would take for one of ours, whatever their action.
// The operator's have no From.
func (c Config) Openings() (ours, theirs []node.Opening) {
	for _, file := range RuleFiles {
		for line := range strings.Lines(c.Files[file]) {
			switch o, isOpening := parse(line); {
			case isOpening && o.From != "":
				ours = append(ours, o)
			case isOpening:
				theirs = append(theirs, o)
			}
		}
	}
	return ours, theirs
}

// Edit returns the content of each file that changes. Every line that is not ours stays as it is.
func (c Config) Edit(add, remove []node.Opening) (map[string]string, error) {
	going, coming := map[node.Opening]bool{}, map[string][]string{}
	for _, o := range slices.Concat(remove, add) {
		going[o], coming[Home(o)] = true, nil
	}
	for _, o := range add {
		coming[Home(o)] = append(coming[Home(o)], lines(o)...)
	}
	edited := map[string]string{}
	for _, file := range slices.Sorted(maps.Keys(coming)) {
		kept := without(strings.Split(c.Files[file], "\n"), going)
		at := placeIn(kept, strings.Contains(file, "before"))
		if at < 0 {
			return nil, fmt.Errorf("%s is not laid out as ufw writes it", file)
		}
		edited[file] = strings.Join(slices.Insert(kept, at, coming[file]...), "\n")
	}
	return edited, nil
}

// without drops openings. A tuple takes with it the iptables rules below it, and the empty line after those.
func without(all []string, going map[node.Opening]bool) []string {
	var kept []string
	inTuple := false
	for _, line := range all {
		if o, isOpening := parse(line); isOpening && o.From != "" && going[o] {
			inTuple = strings.HasPrefix(line, tupleMark)
			continue
		}
		belongs := inTuple && (line == "" || strings.HasPrefix(line, "-A ") && strings.HasSuffix(line, " -j ACCEPT") && !strings.Contains(line, "-limit-"))
		if inTuple = belongs && line != ""; !belongs {
			kept = append(kept, line)
		}
	}
	return kept
}

// placeIn finds where new rules go: in before.rules at the end of the filter table, and in user.rules after the site's rules.
func placeIn(all []string, before bool) int {
	find := func(from int, wanted string) int {
		for i := max(from, 0); from >= 0 && i < len(all); i++ {
			if strings.TrimSpace(all[i]) == wanted {
				return i
			}
		}
		return -1
	}
	if end := find(0, "### END RULES ###"); end >= 0 && !before {
		return end
	}
	// A user.rules that ufw has never written has no such line.
	return find(find(0, "*filter"), "COMMIT")
}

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
		chain := Chain("before", "input", o.IPv6)
		return words.Command("sed", "-i", fmt.Sprintf("/^:%s /a -A %[1]s -s %s -p %s -j ACCEPT", chain, source, o.Protocol), Home(o))
	}
	argv := []string{"ufw"}
	if o.Kind != node.ToHost {
		argv = append(argv, "route")
	}
	if o.First {
		argv = append(argv, "prepend")
	}
	argv = append(argv, "allow", "from", source)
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
