package node

import (
	"cmp"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
)

// NumberOf finds the number of a port or a protocol by its name in /etc/services or /etc/protocols.
type NumberOf func(database, name string) string

// ProtocolNumbered is the Protocol of an IP protocol's number.
func ProtocolNumbered(number string) Protocol {
	return cmp.Or(map[string]Protocol{"0": AnyProtocol, "6": TCP, "17": UDP}[number], Protocol(number))
}

// wellKnown are the names that iptables knows without /etc/protocols.
var wellKnown = map[string]string{"all": "0", "icmp": "1", "tcp": "6", "udp": "17", "esp": "50", "icmpv6": "58", "ipv6-icmp": "58"}

// ProtocolNamed reads a protocol as a firewall's files write it.
func ProtocolNamed(name string, lookup NumberOf) Protocol {
	name = strings.ToLower(name)
	if number, known := wellKnown[name]; known {
		return ProtocolNumbered(number)
	}
	return ProtocolNumbered(cmp.Or(lookup("/etc/protocols", name), name))
}

// Number is 0 for AnyProtocol, and for a name that nobody knows.
func (p Protocol) Number() uint8 {
	number, _ := strconv.ParseUint(cmp.Or(wellKnown[string(p)], string(p)), 10, 8)
	return uint8(number)
}

// Condition holds for the packets of the protocol.
func (p Protocol) Condition() rules.Condition {
	if p == AnyProtocol {
		return rules.Always
	}
	return rules.Is(rules.Protocol, int(p.Number()))
}

// PortCondition reads ports as a firewall's files write them: a list of ranges, or a name. Without any, it always holds.
func PortCondition(field rules.Field, text string, lookup NumberOf) rules.Condition {
	ports, err := ParsePorts(text)
	if err != nil {
		ports = PortsIn(lookup("/etc/services", text))
	}
	switch {
	case text == "":
		return rules.Always
	case len(ports) == 0:
		return rules.Unknown("the port " + strconv.Quote(text))
	}
	return rules.OneOf(field, lists.Map(ports, func(r PortRange) rules.Span { return rules.Numbers(r.First, r.Last) })...)
}
