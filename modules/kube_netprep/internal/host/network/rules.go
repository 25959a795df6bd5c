package network

import (
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
)

var ruleKinds = map[uint8]node.RouteKind{
	unix.FR_ACT_TO_TBL: node.Lookup, unix.FR_ACT_GOTO: node.Goto, unix.FR_ACT_NOP: node.Nop,
	unix.FR_ACT_BLACKHOLE: "blackhole", unix.FR_ACT_UNREACHABLE: "unreachable", unix.FR_ACT_PROHIBIT: "prohibit",
}

// listRules parses the messages itself, because the library's RuleList drops a rule's action and some of its selectors.
func listRules() ([]node.RoutingRule, error) {
	request := nl.NewNetlinkRequest(unix.RTM_GETRULE, unix.NLM_F_DUMP)
	request.AddData(&nl.RtMsg{})
	messages, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWRULE)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil, nil
	}
	var rules []node.RoutingRule
	for _, message := range messages {
		header := nl.DeserializeRtMsg(message)
		if header.Family != unix.AF_INET && header.Family != unix.AF_INET6 {
			continue
		}
		rule, err := parseRule(header, message[header.Len():])
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, err
}

func parseRule(header *nl.RtMsg, body []byte) (node.RoutingRule, error) {
	rule := node.RoutingRule{
		IPv6: header.Family == unix.AF_INET6, Kind: ruleKinds[header.Type],
		Inverted: header.Flags&unix.FIB_RULE_INVERT != 0, Selective: header.Tos != 0,
	}
	attributes, err := nl.ParseRouteAttr(body)
	for _, attribute := range attributes {
		address, _ := netip.AddrFromSlice(attribute.Value)
		var number uint32
		if len(attribute.Value) == 4 {
			number = binary.NativeEndian.Uint32(attribute.Value)
		}
		switch attribute.Attr.Type {
		case unix.FRA_PRIORITY:
			rule.Priority = number
		case unix.FRA_SRC:
			rule.From = netip.PrefixFrom(address, int(header.Src_len))
		case unix.FRA_DST:
			rule.To = netip.PrefixFrom(address, int(header.Dst_len))
		case unix.FRA_FWMARK:
			rule.Mark = number
		case unix.FRA_FWMASK:
			rule.MarkMask = number
		case unix.FRA_IIFNAME:
			rule.Incoming = unix.ByteSliceToString(attribute.Value)
		case unix.FRA_TABLE:
			rule.Table = number
		case unix.FRA_GOTO:
			rule.Target = number
		case unix.FRA_SUPPRESS_PREFIXLEN:
			rule.ShortestPrefix = int(int32(number)) + 1
		case unix.FRA_PROTOCOL, unix.FRA_PAD, unix.FRA_FLOW:
		default:
			rule.Selective = true
		}
	}
	return rule, err
}
