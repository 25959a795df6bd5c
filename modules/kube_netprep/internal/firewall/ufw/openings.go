package ufw

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	// Mark begins the comment of each of our rules. Whom the rule admits follows, as in "kube_netprep:nodes".
	Mark = "kube_netprep:"
	// tupleMark begins the line in which ufw notes a rule. It makes the iptables rules below it from that line.
	tupleMark = "### tuple ### "
)

// IsRaw reports whether ufw's commands have no word for an opening, as for IP in IP. Such a one goes into before.rules,
// or into after.rules if it forwards.
func IsRaw(o node.Opening) bool {
	return o.Kind > node.ToPods || !slices.Contains([]node.Protocol{node.TCP, node.UDP, node.ESP, node.AnyProtocol}, o.Protocol)
}

func stageOf(o node.Opening) string {
	switch {
	case !IsRaw(o):
		return "user"
	case o.Kind == node.ToHost:
		return "before"
	}
	return "after"
}

// Home is the file that holds an opening.
func Home(o node.Opening) string { return File(stageOf(o), o.IPv6) }

// ChainOf is the chain that holds an opening.
func ChainOf(o node.Opening) string {
	if o.Kind == node.ToHost {
		return Chain(stageOf(o), "input", o.IPv6)
	}
	return Chain(stageOf(o), "forward", o.IPv6)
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

// Rule is one of our openings as a line for iptables-restore, in the order of words that ufw itself writes.
func Rule(o node.Opening) string {
	rule, verdict := []string{"-A", ChainOf(o)}, "ACCEPT"
	add := func(applies bool, arguments ...string) {
		if applies {
			rule = append(rule, arguments...)
		}
	}
	add(o.Link != "", "-i", o.Link)
	add(o.Protocol != node.AnyProtocol, "-p", protocolWord(o))
	add(o.Kind >= node.ToPods, "-d", o.PodsText())
	add(o.Ports.First != o.Ports.Last, "-m", "multiport", "--dports", portWord(o))
	add(o.Ports.First == o.Ports.Last && o.Ports.First != 0, "--dport", portWord(o))
	add(!o.FromAnywhere(), "-s", o.SourceText())
	add(o.Kind == node.TranslatedToPods, "-m", "conntrack", "--ctstate", "DNAT")
	add(IsRaw(o), "-m", "comment", "--comment", Mark+string(o.From))
	switch o.Kind {
	case node.TranslatedToPods:
		// It must come before the rule that drops, whichever of the two was added first.
		rule[0] = "-I"
	case node.NothingElseToPods:
		verdict = "DROP"
	}
	return strings.Join(append(rule, "-j", verdict), " ")
}

// lines is an opening as ufw itself writes it.
func lines(o node.Opening) []string {
	if IsRaw(o) {
		return []string{Rule(o)}
	}
	action, destination, direction := "allow", node.Anywhere(o.IPv6).String(), strings.TrimSuffix("in_"+o.Link, "_")
	if o.Kind != node.ToHost {
		action = "route:allow"
	}
	if o.Kind == node.ToPods {
		destination = o.PodsText()
	}
	return []string{
		fmt.Sprintf("%s%s %s %s %s any %s %s comment=%x", tupleMark, action, protocolWord(o), portWord(o), destination, o.SourceText(), direction, Mark+string(o.From)),
		Rule(o),
		"",
	}
}

// parse reads a line that could be an opening. From is empty unless it has our comment. A tuple has the form
//
//	### tuple ### ACTION PROTOCOL PORTS DESTINATION SOURCE-PORTS SOURCE DIRECTION [comment=HEX]
func (c Config) parse(line string) (o node.Opening, isOpening bool) {
	tuple, isTuple := strings.CutPrefix(line, tupleMark)
	if !isTuple {
		if strings.Contains(line, Mark) {
			o, isOpening = c.ParseRule(line)
		}
		return o, isOpening && o.From != ""
	}
	tuple, encoded, _ := strings.Cut(tuple, " comment=")
	comment, _ := hex.DecodeString(strings.TrimSpace(encoded))
	fields := strings.Fields(tuple)
	if len(fields) != 7 || fields[4] != "any" || !strings.HasPrefix(fields[6], "in") || strings.Contains(fields[6], "!") {
		return o, false
	}
	o = node.Opening{Kind: node.ToHost, Protocol: node.Protocol(strings.Replace(fields[1], "esp", string(node.ESP), 1)), Source: node.ParseNetwork(fields[5])}
	_, o.Link, _ = strings.Cut(fields[6], "_")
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
	if strings.TrimPrefix(fields[0], "route:") == "allow" {
		o.From = senderIn(string(comment))
	}
	o.IPv6 = o.Source.Addr().Is6()
	return o, o.Source.IsValid()
}

// senderIn is empty for a comment that is not exactly one of ours.
func senderIn(comment string) node.Source {
	from, _ := lists.Find([]node.Source{node.FromNodes, node.FromPods, node.FromClients, node.FromEtcdClients}, func(from node.Source) bool {
		return comment == Mark+string(from)
	})
	return from
}

// ParseRule reads what Rule wrote, also as iptables -S prints it. From is empty for a rule without our comment.
func (c Config) ParseRule(line string) (o node.Opening, isOpening bool) {
	fields := splitQuoted(line)
	if len(fields) < 4 || len(fields)%2 != 0 || fields[0] != "-A" && fields[0] != "-I" {
		return o, false
	}
	o = node.Opening{Kind: node.ToHost, Protocol: node.AnyProtocol, IPv6: strings.HasPrefix(fields[1], "ufw6-")}
	o.Source = node.Anywhere(o.IPv6)
	if strings.HasSuffix(fields[1], "-forward") {
		o.Kind = node.ThroughHost
	}
	for pair := range slices.Chunk(fields[2:], 2) {
		switch option, value := pair[0], pair[1]; {
		case option == "-m", option == "-j" && value == "ACCEPT":
		case option == "-s":
			o.Source = node.ParseNetwork(value)
		case option == "-i":
			o.Link = value
		case option == "-p":
			o.Protocol = node.ProtocolNamed(value, c.Number)
		case option == "-d" && o.Kind == node.ThroughHost:
			o.Kind, o.Pods = node.ToPods, node.ParseNetwork(value)
		case option == "--ctstate" && value == "DNAT" && o.Kind == node.ToPods:
			o.Kind = node.TranslatedToPods
		case option == "-j" && value == "DROP" && o.Kind == node.ToPods:
			o.Kind = node.NothingElseToPods
		case option == "--comment":
			o.From = senderIn(value)
		case option == "--dport" || option == "--dports":
			ports := node.PortsIn(strings.ReplaceAll(value, ":", "-"))
			if len(ports) != 1 {
				return o, false
			}
			o.Ports = ports[0]
		default:
			return o, false
		}
	}
	return o, o.Source.IsValid() && fields[len(fields)-2] == "-j" && fields[1] == ChainOf(o)
}

// Openings returns our rules, and the operator's that ufw would take for one of ours, whatever their action.
// The operator's have no From.
func (c Config) Openings() (ours, theirs []node.Opening) {
	for _, file := range RuleFiles {
		for line := range strings.Lines(c.Files[file]) {
			switch o, isOpening := c.parse(line); {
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
		kept, at := c.without(strings.Split(c.Files[file], "\n"), going)
		if at < 0 {
			at = placeIn(kept, !strings.Contains(file, "user"))
		}
		if at < 0 {
			return nil, fmt.Errorf("%s is not laid out as ufw writes it", file)
		}
		edited[file] = strings.Join(slices.Insert(kept, at, coming[file]...), "\n")
	}
	return edited, nil
}

// without drops openings. A tuple takes with it the iptables rules below it, and the empty line after those.
// afterOurs is where our last tuple ends, or -1. New rules go there, ahead of any denial that the site has added since.
func (c Config) without(all []string, going map[node.Opening]bool) (kept []string, afterOurs int) {
	afterOurs = -1
	inTuple, goes := false, false
	for _, line := range all {
		o, isOpening := c.parse(line)
		isOurs := isOpening && o.From != ""
		belongs := inTuple && (line == "" || strings.HasPrefix(line, "-A ") && strings.HasSuffix(line, " -j ACCEPT") && !strings.Contains(line, "-limit-"))
		if inTuple = belongs && line != "" || isOurs && !IsRaw(o); isOurs {
			goes = going[o]
		}
		if !goes || !isOurs && !belongs {
			kept = append(kept, line)
		}
		if belongs {
			afterOurs = len(kept)
		}
	}
	return kept, afterOurs
}

// placeIn finds where new rules go: a raw one at the end of the filter table, and the others after the site's rules.
func placeIn(all []string, raw bool) int {
	find := func(from int, wanted string) int {
		for i := max(from, 0); from >= 0 && i < len(all); i++ {
			if strings.TrimSpace(all[i]) == wanted {
				return i
			}
		}
		return -1
	}
	if end := find(0, "### END RULES ###"); end >= 0 && !raw {
		return end
	}
	// A user.rules that ufw has never written has no such line.
	return find(find(0, "*filter"), "COMMIT")
}

// Script is the input for iptables-restore that makes a change to the rules of one IP stack, which iptables -S has listed.
func (c Config) Script(listed string, change node.FirewallChange, ipv6 bool) string {
	inKernel := func(openings ...[]node.Opening) map[node.Opening]bool {
		set := map[node.Opening]bool{}
		for _, o := range slices.Concat(openings...) {
			if !IsRaw(o) {
				// ufw keeps its comments out of the kernel.
				o.From = ""
			}
			set[o] = true
		}
		return set
	}
	inFiles, _ := c.Openings()
	ours, going := inKernel(inFiles), inKernel(change.Remove, change.Add)
	var script strings.Builder
	staying, afterOurs := map[string]int{}, map[string]int{}
	for line := range strings.Lines(listed) {
		rule, isRule := strings.CutPrefix(line, "-A ")
		chain, _, _ := strings.Cut(rule, " ")
		o, isOpening := c.ParseRule(line)
		if isOpening && going[o] {
			script.WriteString("-D " + rule)
		} else if isRule {
			staying[chain]++
		}
		if isOpening && ours[o] {
			afterOurs[chain] = staying[chain] + 1
		}
	}
	for _, o := range lists.Where(change.Add, func(o node.Opening) bool { return o.IPv6 == ipv6 }) {
		rule, chain := Rule(o), ChainOf(o)
		if at := afterOurs[chain]; !IsRaw(o) && at > 0 && at <= staying[chain] {
			rule = strings.Replace(rule, "-A "+chain, fmt.Sprintf("-I %s %d", chain, at), 1)
			afterOurs[chain], staying[chain] = at+1, staying[chain]+1
		}
		script.WriteString(rule + "\n")
	}
	return "*filter\n" + script.String() + "COMMIT\n"
}
