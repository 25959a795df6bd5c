package ufw

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// This file reads one rule in the words of iptables-restore.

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

// notes are the options that do not decide whether a new connection matches. The traffic is taken to stay below a rate.
var notes = strings.Fields("-m --match --comment --limit --limit-burst --set --seconds --name --rsource --mask")

func (t table) rule(fields []string) *rules.Rule {
	rule := &rules.Rule{}
	for i, option := range fields {
		value := ""
		if i+1 < len(fields) {
			value = fields[i+1]
		}
		switch {
		case option == "-j" || option == "--jump" || option == "-g" || option == "--goto":
			t.aim(rule, value, strings.Contains(option, "g"))
		case !strings.HasPrefix(option, "-") || slices.Contains(notes, option) || lists.HasAnyPrefix(option, "--log-", "--nflog-", "--reject-with"):
		case i > 0 && fields[i-1] == "--comment":
		case (option == "--update" || option == "--rcheck") && slices.Contains(fields, "--hitcount"):
		case i > 0 && fields[i-1] == "!":
			rule.When = append(rule.When, t.condition(option, value).Not())
		default:
			rule.When = append(rule.When, t.condition(option, value))
		}
	}
	return rule
}

func (t table) aim(rule *rules.Rule, target string, goes bool) {
	switch action, isVerdict := verdicts[target]; {
	case isVerdict:
		rule.Action = action
	case target == strings.ToUpper(target) && t.chains[target] == nil:
		rule.Action = rules.Anything
	case goes:
		rule.Action, rule.Next = rules.Goto, t.chain(target)
	default:
		rule.Action, rule.Next = rules.Jump, t.chain(target)
	}
}

var verdicts = map[string]rules.Action{"ACCEPT": rules.Accept, "DROP": rules.Drop, "REJECT": rules.Reject, "RETURN": rules.Return, "LOG": 0, "NFLOG": 0, "TCPMSS": 0}

var (
	states = map[string]int{
		"INVALID": rules.Invalid, "ESTABLISHED": rules.Established, "RELATED": rules.Related, "NEW": rules.New, "UNTRACKED": rules.Untracked, "DNAT": rules.Translated,
	}
	addressTypes = map[string]int{"UNICAST": unix.RTN_UNICAST, "LOCAL": unix.RTN_LOCAL, "BROADCAST": unix.RTN_BROADCAST, "MULTICAST": unix.RTN_MULTICAST}
)

func (t table) condition(option, value string) rules.Condition {
	items := strings.Split(value, ",")
	number, notNumber := strconv.Atoi(value)
	switch option {
	case "-s", "--source", "-d", "--destination":
		if networks := lists.Map(items, node.ParseNetwork); !slices.Contains(networks, netip.Prefix{}) {
			return rules.Networks(side(option, rules.Source, rules.Destination), networks...)
		}
	case "-i", "--in-interface":
		return rules.Links(rules.In, value)
	case "-o", "--out-interface":
		return rules.Links(rules.Out, value)
	case "-p", "--protocol":
		return node.ProtocolNamed(value, t.Number).Condition()
	case "--dport", "--dports", "--destination-port", "--destination-ports", "--sport", "--sports", "--source-port", "--source-ports":
		return node.PortCondition(side(option, rules.SourcePort, rules.DestinationPort), strings.ReplaceAll(value, ":", "-"), t.Number)
	case "--ctstate", "--state":
		mask := 0
		for _, state := range items {
			mask |= states[strings.ToUpper(state)]
		}
		return rules.InState(mask)
	case "--src-type", "--dst-type":
		return rules.Is(side(option, rules.SourceType, rules.DestinationType), lists.Map(items, func(name string) int { return addressTypes[name] })...)
	case "--syn":
		const syn, finSynRstAck = 0x02, 0x17
		return rules.Bits(rules.TCPFlags, finSynRstAck, syn)
	case "--icmpv6-type":
		// Neighbour discovery is all the ICMP that is asked about.
		switch {
		case strings.HasPrefix(value, "neighbo") && strings.HasSuffix(value, "solicitation"):
			number = rules.Solicitation
		case strings.HasPrefix(value, "neighbo"):
			number = rules.Advertisement
		}
		return rules.Bits(rules.SourcePort, 0xff00, number<<8)
	case "--hl-eq":
		if notNumber == nil {
			return rules.Is(rules.HopLimit, number)
		}
	case "--rt-type", "--hitcount":
		// Cluster traffic has no routing header, and stays below the count.
		return rules.Always.Not()
	}
	return rules.Unknown("its option " + strconv.Quote(option))
}

// side picks the field that an option such as -s or --dport is about.
func side(option string, source, destination rules.Field) rules.Field {
	if strings.HasPrefix(strings.TrimLeft(option, "-"), "s") {
		return source
	}
	return destination
}
