package firewall

import (
	"net/netip"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/conffile"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// ufwRule is one of the "tuple" comments, in which ufw keeps its own record of the rules for incoming and routed traffic.
type ufwRule struct {
	allows, routed bool
	// protocol is "any" for all.
	protocol string
	// ports is nil for all.
	ports  node.Ports
	source netip.Prefix
	// narrow says that it applies only to some interface, destination or source port.
	narrow bool
}

// UFW returns nil when it is off, or when this user may not read its rules.
func UFW(r hostfs.Root) *node.Firewall {
	if !strings.EqualFold(conffile.Variables(r.Text("/etc/ufw/ufw.conf"))["ENABLED"], "yes") {
		return nil
	}
	defaults := conffile.Variables(r.Text("/etc/default/ufw"))
	open := newOpenings()
	open.AllowsAll = strings.EqualFold(defaults["DEFAULT_INPUT_POLICY"], "ACCEPT")
	open.Forwards = strings.EqualFold(defaults["DEFAULT_FORWARD_POLICY"], "ACCEPT")

	var rules []ufwRule
	for _, file := range []string{"/etc/ufw/user.rules", "/etc/ufw/user6.rules"} {
		if r.Denied(file) {
			return nil
		}
		family := parseUFWRules(r.Text(file))
		open.addUFWPorts(r, family)
		rules = append(rules, family...)
	}
	open.addUFWSources(rules)
	for _, protocol := range parseUFWProtocols(r.Text("/etc/ufw/before.rules")) {
		open.addProtocol(r, protocol)
	}
	return open.firewall()
}

// addUFWPorts takes the rules of one IP family, of which the first that matches decides.
func (o *openings) addUFWPorts(host hostfs.Root, rules []ufwRule) {
	denied := map[string]node.Ports{}
	for _, rule := range rules {
		if rule.routed || rule.protocol == "any" && rule.ports == nil {
			continue
		}
		if rule.protocol != "any" && !slices.Contains(transports, rule.protocol) {
			if rule.allows {
				o.addProtocol(host, rule.protocol)
			}
			continue
		}
		ports := rule.ports
		if ports == nil {
			ports = allPorts
		}
		for _, transport := range transports {
			switch {
			case rule.protocol != "any" && rule.protocol != transport:
			case rule.allows:
				o.addPorts(transport, ports.Without(denied[transport]))
			case !rule.narrow && rule.source.Bits() == 0:
				denied[transport] = denied[transport].Union(ports)
			}
		}
	}
}

// addUFWSources takes the rules that allow a source everything. ufw keeps incoming and routed traffic apart.
func (o *openings) addUFWSources(rules []ufwRule) {
	var accepted, forwarded []netip.Prefix
	for _, rule := range rules {
		switch {
		case !rule.allows || rule.narrow || rule.protocol != "any" || rule.ports != nil:
		case rule.routed:
			forwarded = append(forwarded, rule.source)
			o.Forwards = o.Forwards || rule.source.Bits() == 0
		default:
			accepted = append(accepted, rule.source)
			o.AllowsAll = o.AllowsAll || rule.source.Bits() == 0
		}
	}
	trust := func(sources, within []netip.Prefix, always bool) {
		for _, source := range sources {
			covers := func(p netip.Prefix) bool { return p.Bits() <= source.Bits() && p.Contains(source.Addr()) }
			if always || slices.ContainsFunc(within, covers) {
				o.Trusted = append(o.Trusted, source)
			}
		}
	}
	trust(accepted, forwarded, o.Forwards)
	trust(forwarded, accepted, o.AllowsAll)
}

// parseUFWRules reads lines of the form
//
//	### tuple ### ACTION PROTOCOL PORTS DESTINATION SOURCE-PORTS SOURCE [APP SOURCE-APP] DIRECTION [comment=HEX]
func parseUFWRules(text string) []ufwRule {
	var rules []ufwRule
	for line := range strings.Lines(text) {
		tuple, isTuple := strings.CutPrefix(line, "### tuple ###")
		if !isTuple {
			continue
		}
		tuple, _, _ = strings.Cut(tuple, " comment=")
		fields := strings.Fields(tuple)
		if len(fields) < 7 {
			continue
		}
		action, routed := strings.CutPrefix(fields[0], "route:")
		direction := fields[len(fields)-1]
		rule := ufwRule{
			allows:   strings.HasPrefix(action, "allow") || strings.HasPrefix(action, "limit"),
			routed:   routed,
			protocol: fields[1],
			source:   parseSource(fields[5]),
			narrow:   strings.Contains(direction, "_") || parseSource(fields[3]).Bits() != 0 || fields[4] != "any",
		}
		if fields[2] != "any" {
			rule.ports, _ = node.ParsePorts(strings.ReplaceAll(fields[2], ":", "-"))
		}
		// Without ports of its own, a rule about source ports says nothing of Kubernetes' ports.
		says := rule.ports != nil || fields[2] == "any" && fields[4] == "any"
		if says && rule.source.IsValid() && (routed || strings.HasPrefix(direction, "in")) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// parseUFWProtocols returns the protocols that before.rules accepts outright. ufw's commands know only a few, and not IP in IP.
func parseUFWProtocols(text string) []string {
	var protocols []string
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if i := slices.Index(words, "-s"); i >= 0 && i+1 < len(words) {
			words = slices.Delete(words, i, i+2)
		}
		if len(words) == 6 && words[1] == "ufw-before-input" && words[2] == "-p" && words[5] == "ACCEPT" && !strings.HasPrefix(words[0], "#") {
			protocols = append(protocols, words[3])
		}
	}
	return protocols
}
