// Package ufw is the model of ufw's configuration: what its files let through, and how our openings are written in
// files and in commands. It touches no machine.
package ufw

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// DefaultsFile holds ufw's default policies.
const DefaultsFile = "/etc/default/ufw"

// Config is ufw's saved configuration.
type Config struct {
	// Defaults are the variables of DefaultsFile.
	Defaults map[string]string
	// Files holds the content of each of RuleFiles by its path.
	Files map[string]string
	// Number finds a port or a protocol by its name in /etc/services or /etc/protocols.
	Number func(database, name string) string
}

// File is the path of the rules of one stage, which is "before", "user" or "after".
func File(stage string, ipv6 bool) string {
	if ipv6 {
		return "/etc/ufw/" + stage + "6.rules"
	}
	return "/etc/ufw/" + stage + ".rules"
}

// RuleFiles are all that ufw loads.
var RuleFiles = []string{
	File("before", false), File("user", false), File("after", false), File("before", true), File("user", true), File("after", true),
}

// Chain is the name of one of ufw's chains, such as ufw6-user-input.
func Chain(stage, hook string, ipv6 bool) string {
	if ipv6 {
		return "ufw6-" + stage + "-" + hook
	}
	return "ufw-" + stage + "-" + hook
}

// FiltersIPv6 is false when ufw loads no IPv6 rules. It then drops all IPv6 traffic.
func (c Config) FiltersIPv6() bool { return strings.EqualFold(c.Defaults["IPV6"], "yes") }

// Rules returns what a new connection meets, in order. The hook is "input" or "forward".
func (c Config) Rules(hook string) []node.FirewallRule {
	var stacks []node.FirewallRule
	for _, ipv6 := range []bool{false, true} {
		rules := slices.Concat(c.stage("before", hook, ipv6), c.stage("user", hook, ipv6),
			[]node.FirewallRule{{Verdict: node.FirewallSlot}}, c.stage("after", hook, ipv6), []node.FirewallRule{c.policy(hook)})
		if ipv6 && !c.FiltersIPv6() {
			rules = []node.FirewallRule{{
				Verdict: node.FirewallDenies, Origin: "IPV6=no in " + DefaultsFile,
				Undo: "sed -i -e '/^IPV6=/d' -e '$a IPV6=yes' " + DefaultsFile + " && ufw reload",
			}}
		}
		stacks = append(stacks, node.FirewallRule{Sources: node.Networks{node.Anywhere(ipv6)}, Rules: rules})
	}
	return stacks
}

func (c Config) policy(hook string) node.FirewallRule {
	policy := strings.ToUpper(c.Defaults["DEFAULT_"+strings.ToUpper(hook)+"_POLICY"])
	if policy == "ACCEPT" {
		return node.FirewallRule{Verdict: node.FirewallAccepts}
	}
	// ufw rejects with a rule, and drops with the policy of the built-in chain.
	return node.FirewallRule{Verdict: node.FirewallDenies, Default: true, ChainPolicy: policy != "REJECT", Origin: "its default policy"}
}

// stage reads the iptables rules that ufw loads, since they say more exactly than its own notes what happens to a packet.
func (c Config) stage(stage, hook string, ipv6 bool) []node.FirewallRule {
	var rules []node.FirewallRule
	file, chain := File(stage, ipv6), Chain(stage, hook, ipv6)
	underOurTuple := false
	for i, line := range strings.Split(c.Files[file], "\n") {
		if strings.HasPrefix(line, "#") {
			o, _ := c.parse(line)
			underOurTuple = o.From != ""
			continue
		}
		fields := splitQuoted(line)
		if len(fields) < 2 || fields[1] != chain {
			continue
		}
		rule, matters := c.rule(fields[2:], hook)
		rule.Origin, rule.Ours = fmt.Sprintf("the rule in %s:%d", file, i+1), underOurTuple || strings.Contains(line, Mark)
		switch {
		case matters && fields[0] == "-A":
			rules = append(rules, rule)
		case matters && fields[0] == "-I":
			rules = slices.Insert(rules, 0, rule)
		}
	}
	return rules
}

// splitQuoted splits a line into words, and makes one word of each quoted text, such as a comment.
func splitQuoted(line string) []string {
	var fields []string
	for i, part := range strings.Split(line, `"`) {
		if i%2 == 1 {
			fields = append(fields, part)
		} else {
			fields = append(fields, strings.Fields(part)...)
		}
	}
	return fields
}

// rule is false for one that gives no verdict on a new connection of a cluster.
func (c Config) rule(fields []string, hook string) (rule node.FirewallRule, matters bool) {
	addresses := func(list string) node.Networks {
		var networks node.Networks
		for text := range strings.SplitSeq(list, ",") {
			networks = append(networks, node.ParseNetwork(text))
			rule.Unsure = rule.Unsure || !node.ParseNetwork(text).IsValid()
		}
		if len(networks) == 1 && networks[0].IsValid() {
			return networks
		}
		return node.Merge(networks...)
	}
	for i := 0; i+1 < len(fields); i++ {
		option, value := fields[i], fields[i+1]
		if option == "!" {
			// The negated condition is passed over.
			rule.Unsure, i = true, i+2
			continue
		}
		if !strings.HasPrefix(option, "-") {
			continue
		}
		switch option {
		case "-s", "--source":
			rule.Sources = addresses(value)
		case "-d", "--destination":
			rule.Destinations = addresses(value)
		case "-i", "--in-interface":
			rule.In = []string{value}
		case "-o", "--out-interface":
			rule.Out = []string{value}
		case "-p", "--protocol":
			rule.Protocol = c.protocol(value)
		case "--dport", "--dports", "--destination-port", "--destination-ports":
			var err error
			if rule.Ports, err = node.ParsePorts(strings.ReplaceAll(value, ":", "-")); err != nil {
				rule.Ports, _ = node.ParsePorts(c.Number("/etc/services", value))
				rule.Unsure = rule.Unsure || len(rule.Ports) == 0
			}
		case "--ctstate", "--state":
			rule.Translated = !strings.Contains(value, "NEW")
			if rule.Translated && !strings.Contains(value, "DNAT") {
				return rule, false
			}
		case "--dst-type", "--rt-type":
			if value != "LOCAL" {
				return rule, false
			}
		case "-j", "--jump", "-g", "--goto":
			matters = c.jump(&rule, value, hook)
		case "-m", "--match", "--comment", "--reject-with", "--syn":
		default:
			rule.Unsure = true
		}
	}
	return rule, matters
}

// jump sets the verdict of a target, and is false for one that only logs or counts.
func (c Config) jump(rule *node.FirewallRule, target, hook string) bool {
	switch name := strings.TrimPrefix(strings.TrimPrefix(target, "ufw6-"), "ufw-"); {
	case name == "ACCEPT" || name == "user-limit-accept":
		rule.Verdict = node.FirewallAccepts
	case name == "DROP" || name == "REJECT":
		rule.Verdict = node.FirewallDenies
	case name == "skip-to-policy-"+hook:
		rule.Verdict = c.policy(hook).Verdict
	case name == "LOG" || name == "NFLOG" || name == "not-local" || name == "user-limit" || strings.Contains(name, "logging"):
		return false
	default:
		// A chain of the site's own could do either.
		rule.Unsure = true
		rule.Rules = []node.FirewallRule{{Unsure: true, Verdict: node.FirewallAccepts}, {Verdict: node.FirewallDenies}}
	}
	return true
}

func (c Config) protocol(name string) node.Protocol {
	switch name = strings.ToLower(name); name {
	case "all", "0":
		return ""
	case "tcp", "udp":
		return node.Protocol(name)
	case "esp":
		return node.ESP
	}
	return node.ProtocolNumbered(cmp.Or(c.Number("/etc/protocols", name), name))
}
