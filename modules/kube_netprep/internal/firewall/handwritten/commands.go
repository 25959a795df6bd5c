// Package handwritten prints openings for rules that somebody wrote with nft or iptables. It touches no machine.
package handwritten

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Insertion is an opening that must come just before a rule.
type Insertion struct {
	Before  rules.Place
	Opening node.Opening
	// Answers says that the rule takes the later packets of the opening's connections, and not the first.
	Answers bool
}

// accept is one rule without its peers. A field that is left zero matches everything.
type accept struct {
	chain    rules.ChainName
	ipv6     bool
	link     string
	protocol node.Protocol
	ports    node.PortRange
	// toPeers says that the peers are the destination, and fromPorts that the ports are the source's.
	toPeers, fromPorts bool
	pods, state        string
}

// Commands returns one command for each rule to add. They go from the end of each chain to its start, so that the
// numbers of the rules still hold when their turn comes.
func Commands(insertions []Insertion) []string {
	type placed struct {
		accept
		before *rules.Label
		peers  []string
	}
	var all []placed
	for _, alike := range lists.GroupBy(insertions, acceptOf) {
		first := slices.MinFunc(alike, func(a, b Insertion) int { return positionOf(labelOf(a.Before)) - positionOf(labelOf(b.Before)) })
		rule := placed{accept: acceptOf(first), before: labelOf(first.Before)}
		if rule.state != established && !slices.ContainsFunc(alike, func(i Insertion) bool { return i.Opening.FromAnywhere() }) {
			// Each peer comes once.
			for _, same := range lists.GroupBy(alike, func(i Insertion) string { return i.Opening.SourceText() }) {
				rule.peers = append(rule.peers, same[0].Opening.SourceText())
			}
		}
		all = append(all, rule)
	}
	var commands []string
	for _, chain := range lists.GroupBy(all, func(p placed) rules.ChainName { return p.chain }) {
		slices.SortStableFunc(chain, func(a, b placed) int { return positionOf(b.before) - positionOf(a.before) })
		for _, rule := range chain {
			if rule.chain.OfIPTables() {
				commands = append(commands, rule.iptables(rule.before, rule.peers)...)
			} else {
				commands = append(commands, rule.nft(rule.before, rule.peers))
			}
		}
	}
	return commands
}

// labelOf is the rule to go before. It is nil for the end of the chain.
func labelOf(place rules.Place) *rules.Label {
	if place.IsPolicy() {
		return place.Exit
	}
	return &place.Label
}

func positionOf(label *rules.Label) int {
	if label == nil {
		return math.MaxInt32
	}
	return label.Position
}

const established, translated = "established,related", "dnat"

func acceptOf(i Insertion) accept {
	o, base := i.Opening, i.Before.Base
	a := accept{chain: i.Before.Chain, ipv6: o.IPv6, link: o.Link, protocol: o.Protocol, ports: o.Ports, toPeers: o.Kind == node.FromHost}
	switch {
	case o.Protocol == node.ICMPv6:
		return accept{chain: a.chain, ipv6: true, protocol: o.Protocol}
	case i.Answers && !base.IsBeforeTracking():
		// In a table for both IP stacks, one such rule serves both.
		return accept{chain: a.chain, protocol: node.AnyProtocol, state: established}
	case a.toPeers != (base.Hook == rules.Output || base.Hook == rules.Postrouting) && o.Kind != node.ThroughHost && o.Kind != node.ToPods && o.Kind != node.TranslatedToPods:
		// Without a state to go by, an answer is known by its port.
		a.toPeers, a.fromPorts, a.link = !a.toPeers, true, ""
	case o.Kind == node.TranslatedToPods:
		a.pods, a.state = o.PodsText(), translated
	case o.Kind == node.ToPods:
		a.pods = o.PodsText()
	}
	return a
}

func (a accept) portText(separator string) string {
	return strings.Replace(node.Ports{a.ports}.String(), "-", separator, 1)
}

func (a accept) iptables(before *rules.Label, peers []string) []string {
	argv := []string{"-A", a.chain.Name}
	if before != nil {
		argv = []string{"-I", a.chain.Name, strconv.Itoa(max(1, before.Position))}
	}
	add := func(applies bool, arguments ...string) {
		if applies {
			argv = append(argv, arguments...)
		}
	}
	add(a.link != "", "-i", a.link)
	add(len(peers) > 0, map[bool]string{false: "-s", true: "-d"}[a.toPeers], strings.Join(peers, ","))
	add(a.pods != "", "-d", a.pods)
	add(a.protocol != node.AnyProtocol, "-p", string(a.protocol))
	add(a.ports != node.PortRange{}, map[bool]string{false: "--dport", true: "--sport"}[a.fromPorts], a.portText(":"))
	add(a.state != "", "-m", "conntrack", "--ctstate", strings.ToUpper(a.state))
	command := func(more ...string) string {
		return words.Command(a.chain.IPTables(slices.Concat(argv, more, []string{"-j", "ACCEPT"})...)...)
	}
	if a.protocol == node.ICMPv6 {
		return []string{command("--icmpv6-type", "neighbour-solicitation"), command("--icmpv6-type", "neighbour-advertisement")}
	}
	return []string{command()}
}

func (a accept) nft(before *rules.Label, peers []string) string {
	argv := []string{"nft", "insert", "rule", a.chain.Family, a.chain.Table, a.chain.Name}
	add := func(applies bool, arguments ...string) {
		if applies {
			argv = append(argv, arguments...)
		}
	}
	if before == nil {
		argv[1] = "add"
	} else {
		add(before.Handle != 0, "position", strconv.FormatUint(before.Handle, 10))
	}
	family, addresses := map[bool]string{false: "ip", true: "ip6"}[a.ipv6], strings.Join(peers, ", ")
	if len(peers) > 1 {
		addresses = "{ " + addresses + " }"
	}
	limitsStack := a.chain.Family == "inet" && len(peers) == 0 && a.pods == "" && a.state == "" && a.protocol != node.ICMPv6
	add(limitsStack, "meta", "nfproto", map[bool]string{false: "ipv4", true: "ipv6"}[a.ipv6])
	add(a.link != "", "iifname", strconv.Quote(strings.Replace(a.link, "+", "*", 1)))
	add(len(peers) > 0, family, map[bool]string{false: "saddr", true: "daddr"}[a.toPeers], addresses)
	add(a.pods != "", family, "daddr", a.pods)
	add(a.state == established, "ct", "state", a.state)
	add(a.state == translated, "ct", "status", a.state)
	switch {
	case a.ports != node.PortRange{}:
		add(true, string(a.protocol), map[bool]string{false: "dport", true: "sport"}[a.fromPorts], a.portText("-"))
	case a.protocol == node.ICMPv6:
		add(true, "icmpv6", "type", "{ nd-neighbor-solicit, nd-neighbor-advert }")
	case a.protocol != node.AnyProtocol:
		add(true, "meta", "l4proto", string(a.protocol))
	}
	return words.Command(append(argv, "accept")...)
}
