package hostpath

import (
	"net/netip"
	"strconv"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// newInterface is an index that no rule can name, like that of an interface which is yet to be made.
const newInterface = 1 << 30

// Foresee stands in for Run where nothing may be sent or added. It reads the input and forward chains of nf_tables, and
// returns only the losses that are certain. So the lack of one proves nothing.
func Foresee(test node.HostPathTest, bases []node.FilterChain) (losses []node.Loss) {
	rules, err := ruleset.Open()
	if err != nil {
		return nil
	}
	defer rules.Close()
	link := test.PodLink
	if !test.Bridged && link != "" {
		link = uniqueName(link)
	}
	for _, s := range test.Stacks {
		first := firstCandidate(s.Pods)
		foresee := func(leg node.Leg, hook node.Hook, to netip.AddrPort) {
			packet := ruleset.Opening{Protocol: unix.IPPROTO_TCP, IPv6: first.Is6(), From: netip.PrefixFrom(first, first.BitLen()), To: to, In: link, InIndex: newInterface}
			if leg == node.PodToPod {
				packet.Out = link
			}
			if s.StandIn {
				packet.From, packet.To = netip.Prefix{}, netip.AddrPortFrom(netip.Addr{}, to.Port())
			}
			for _, rule := range rules.Foresee(bases, hook, packet) {
				if !overridden(test, rule) && !rule.IsOneOf(test.PluginRules) {
					losses = append(losses, node.Loss{Leg: leg, From: first, To: to, Rule: &rule})
				}
			}
		}
		foresee(node.PodToPod, node.Forward, netip.AddrPortFrom(first.Next(), podPort))
		for _, port := range test.NodePorts {
			foresee(node.PodToNode, node.Input, netip.AddrPortFrom(s.Node, port))
		}
	}
	return losses
}

// ClosedFlows reads the input chains of nf_tables for the flows from other nodes that are sure to be taken. Of a range
// of ports it looks at the first.
func ClosedFlows(test node.HostPathTest, bases []node.FilterChain) (closed []node.ClosedFlow) {
	rules, err := ruleset.Open()
	if err != nil {
		return nil
	}
	defer rules.Close()
	for _, s := range test.Stacks {
		if !s.Node.IsValid() {
			continue
		}
		var index uint32
		if link, err := netlink.LinkByName(s.Uplink); err == nil {
			index = uint32(link.Attrs().Index)
		}
		for _, flow := range test.FromNodes {
			number, _ := strconv.ParseUint(string(flow.Protocol), 10, 8)
			packet := ruleset.Opening{Protocol: uint8(number), IPv6: s.Node.Is6(), From: s.Peers, To: netip.AddrPortFrom(s.Node, 0), In: s.Uplink, InIndex: index}
			if len(flow.Ports) > 0 {
				packet.Protocol = map[node.Protocol]uint8{node.TCP: unix.IPPROTO_TCP, node.UDP: unix.IPPROTO_UDP}[flow.Protocol]
				packet.To = netip.AddrPortFrom(s.Node, uint16(flow.Ports[0].First))
			}
			for _, rule := range rules.Foresee(bases, node.Input, packet) {
				if !rule.IsOneOf(test.PluginRules) {
					closed = append(closed, node.ClosedFlow{Flow: flow, IPv6: s.Node.Is6(), Rule: rule})
				}
			}
		}
	}
	return closed
}
