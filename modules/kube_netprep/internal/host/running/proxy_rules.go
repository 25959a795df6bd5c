package running

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/live"
)

// family says where an IP version has its fields.
type family struct {
	number uint8
	legacy xtables.Family
	// size is that of an address. The places are in the IP header.
	size, protocolAt, destinationAt int
}

var families = []family{{unix.NFPROTO_IPV4, xtables.IPv4, 4, 9, 16}, {unix.NFPROTO_IPV6, xtables.IPv6, 16, 6, 24}}

// address reads one from the beginning of some bytes.
func (f family) address(data []byte) netip.Addr {
	address, _ := netip.AddrFromSlice(data[:min(f.size, len(data))])
	return address
}

func port(data []byte) uint16 {
	if len(data) < 2 {
		return 0
	}
	return binary.BigEndian.Uint16(data)
}

// dumpRules streams a table, or one chain of it. One that does not exist has no rule.
func dumpRules(conn *nfnl.Conn, f family, table, chain string, keep func(proxyRule) bool) ([]proxyRule, error) {
	which := nfnl.Attributes{}.WithText(unix.NFTA_RULE_TABLE, table)
	if chain != "" {
		which = which.WithText(unix.NFTA_RULE_CHAIN, chain)
	}
	rules, err := nfnl.Dump(conn, nfnl.NFTables(unix.NFT_MSG_GETRULE, f.number, which), func(m nfnl.Message) (proxyRule, bool) {
		rule := f.parseRule(m.Attributes)
		return rule, keep(rule)
	})
	return rules, unlessAbsent(err)
}

func unlessAbsent(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) {
		return nil
	}
	return err
}

func (f family) parseRule(attributes nfnl.Attributes) proxyRule {
	rule := proxyRule{chain: attributes.Get(unix.NFTA_RULE_CHAIN).Text(), name: serviceName(comment(attributes.Get(unix.NFTA_RULE_USERDATA)))}
	// compared takes the value against which the last load is compared.
	compared := func([]byte) {}
	registers := map[uint32][]byte{}
	for _, expression := range attributes.Get(unix.NFTA_RULE_EXPRESSIONS).All() {
		data := expression.Get(unix.NFTA_EXPR_DATA)
		switch expression.Get(unix.NFTA_EXPR_NAME).Text() {
		case "meta":
			if compared = func([]byte) {}; data.Get(unix.NFTA_META_KEY).Number() == unix.NFT_META_L4PROTO {
				compared = rule.setProtocol
			}
		case "payload":
			ofIP, at := data.Get(unix.NFTA_PAYLOAD_BASE).Number() == unix.NFT_PAYLOAD_NETWORK_HEADER, int(data.Get(unix.NFTA_PAYLOAD_OFFSET).Number())
			switch compared = func([]byte) {}; {
			case ofIP && at == f.protocolAt:
				compared = rule.setProtocol
			case ofIP && at == f.destinationAt:
				compared = func(value []byte) { rule.port.At = netip.AddrPortFrom(f.address(value), rule.port.At.Port()) }
			case !ofIP && at == 2:
				compared = func(value []byte) { rule.setPort(port(value)) }
			}
		case "cmp":
			compared(data.Get(unix.NFTA_CMP_DATA).Get(unix.NFTA_DATA_VALUE))
		case "match":
			f.noteExtension(&rule, data.Get(unix.NFTA_MATCH_NAME).Text(), 0, data.Get(unix.NFTA_MATCH_INFO))
		case "target":
			f.noteExtension(&rule, data.Get(unix.NFTA_TARGET_NAME).Text(), data.Get(unix.NFTA_TARGET_REV).Number(), data.Get(unix.NFTA_TARGET_INFO))
		case "immediate":
			value := data.Get(unix.NFTA_IMMEDIATE_DATA)
			registers[data.Get(unix.NFTA_IMMEDIATE_DREG).Number()] = value.Get(unix.NFTA_DATA_VALUE)
			rule.noteVerdict(value)
		case "lookup":
			if data.Get(unix.NFTA_LOOKUP_DREG) != nil {
				rule.set = data.Get(unix.NFTA_LOOKUP_SET).Text()
			}
		case "nat":
			address, number := registers[data.Get(unix.NFTA_NAT_REG_ADDR_MIN).Number()], registers[data.Get(unix.NFTA_NAT_REG_PROTO_MIN).Number()]
			rule.endpoint = netip.AddrPortFrom(f.address(address), port(number))
		}
	}
	return rule
}

func comment(data nfnl.Attributes) string {
	// The library slices before it checks a length.
	text, _ := userdata.GetString(slices.Grow(slices.Clip(data), 255), userdata.TypeComment)
	return text
}

func (r *proxyRule) setProtocol(value []byte) {
	if len(value) > 0 {
		r.port.Protocol = value[0]
	}
}

func (r *proxyRule) setPort(number uint16) { r.port.At = netip.AddrPortFrom(r.port.At.Addr(), number) }

func (r *proxyRule) noteVerdict(data nfnl.Attributes) {
	if verdict := data.Get(unix.NFTA_DATA_VERDICT); verdict != nil {
		r.jump, r.drops = verdict.Get(unix.NFTA_VERDICT_CHAIN).Text(), verdict.Get(unix.NFTA_VERDICT_CODE).Number() == 0
	}
}

// noteExtension reads a match or a target of iptables, which both back ends keep as the same C structure.
func (f family) noteExtension(rule *proxyRule, name string, revision uint32, options []byte) {
	switch {
	case name == "comment":
		rule.name = serviceName(unix.ByteSliceToString(options))
	case (name == "tcp" || name == "udp" || name == "sctp") && len(options) >= 8:
		// xt_sctp_info has the destination ports first, and the other two have them second.
		rule.setPort(binary.NativeEndian.Uint16(options[map[bool]int{true: 0, false: 4}[name == "sctp"]:]))
	case name == "DNAT" && revision == 0 && len(options) >= 20:
		rule.endpoint = netip.AddrPortFrom(f.address(options[8:]), port(options[16:]))
	case name == "DNAT" && len(options) >= 40:
		rule.endpoint = netip.AddrPortFrom(f.address(options[4:]), port(options[36:]))
	}
}

// iptablesServices asks for one chain at a time. For each part of a whole table's dump the kernel counts from the first
// rule again, which takes seconds with 10,000 Services.
func iptablesServices(conn *nfnl.Conn, f family) (services []live.Service, err error) {
	services = followIPTables(func(table, chain string) (rules []proxyRule) {
		if err == nil {
			rules, err = dumpRules(conn, f, table, chain, proxyRule.matters)
		}
		return rules
	})
	return services, err
}

func legacyServices(f family) ([]live.Service, error) {
	// Reading a table that does not exist would create it.
	existing, read := strings.Fields(files.Text(f.legacy.TablesFile)), map[[2]string][]proxyRule{}
	for _, name := range lists.Where([]string{"nat", "filter"}, func(name string) bool { return slices.Contains(existing, name) }) {
		table, err := f.legacy.Read(name)
		if err != nil {
			return nil, err
		}
		for _, chain := range table.Chains {
			for entry := range table.Rules(chain) {
				// The header has both addresses and their masks, and then four names of interfaces before the protocol.
				rule := proxyRule{chain: chain.Name, jump: entry.Jump, drops: entry.Verdict == "DROP"}
				rule.port = live.Port{Protocol: uint8(binary.NativeEndian.Uint16(entry.Header[4*f.size+4*unix.IFNAMSIZ:]))}
				if address := f.address(entry.Header[f.size:]); !address.IsUnspecified() {
					rule.port.At = netip.AddrPortFrom(address, 0)
				}
				for _, use := range entry.Extensions {
					f.noteExtension(&rule, use.Name, uint32(use.Revision), use.Options)
				}
				if key := [2]string{name, chain.Name}; rule.matters() {
					read[key] = append(read[key], rule)
				}
			}
		}
		table.Close()
	}
	return followIPTables(func(table, chain string) []proxyRule { return read[[2]string{table, chain}] }), nil
}

// elements returns those of a map in kube-proxy's table, as rules.
func (f family) elements(conn *nfnl.Conn, set string) ([]proxyRule, error) {
	which := nfnl.Attributes{}.WithText(unix.NFTA_SET_ELEM_LIST_TABLE, catalog.KubeProxy).WithText(unix.NFTA_SET_ELEM_LIST_SET, set)
	parts, err := nfnl.Dump(conn, nfnl.NFTables(unix.NFT_MSG_GETSETELEM, f.number, which), func(m nfnl.Message) (rules []proxyRule, _ bool) {
		for _, element := range m.Attributes.Get(unix.NFTA_SET_ELEM_LIST_ELEMENTS).All() {
			rule := proxyRule{name: serviceName(comment(element.Get(unix.NFTA_SET_ELEM_USERDATA)))}
			// Each part of a concatenation takes a multiple of four bytes.
			if key := element.Get(unix.NFTA_SET_ELEM_KEY).Get(unix.NFTA_DATA_VALUE); len(key) == f.size+8 {
				rule.port = live.Port{Protocol: key[f.size], At: netip.AddrPortFrom(f.address(key), port(key[f.size+4:]))}
			}
			if value := element.Get(unix.NFTA_SET_ELEM_DATA).Get(unix.NFTA_DATA_VALUE); len(value) == f.size+4 {
				rule.endpoint = netip.AddrPortFrom(f.address(value), port(value[f.size:]))
			}
			rule.noteVerdict(element.Get(unix.NFTA_SET_ELEM_DATA))
			rules = append(rules, rule)
		}
		return rules, true
	})
	return slices.Concat(parts...), unlessAbsent(err)
}

// portName is the NAMESPACE/NAME/PROTOCOL/PORT in the name of a chain of nftables mode, which follows its kind and a hash.
func portName(chain string) string {
	if parts := strings.SplitN(chain, "-", 3); len(parts) == 3 {
		name, _, _ := strings.Cut(parts[2], "__")
		return name
	}
	return ""
}

// nftablesServices follows the map of Services to every address that is translated to, since the shape of the rules
// between the two differs from release to release.
func nftablesServices(conn *nfnl.Conn, f family) (services []live.Service, err error) {
	served, errServed := f.elements(conn, "service-ips")
	unserved, errUnserved := f.elements(conn, "no-endpoint-services")
	rules, errRules := dumpRules(conn, f, catalog.KubeProxy, "", func(r proxyRule) bool { return r.jump != "" || r.set != "" || r.endpoint.IsValid() })
	byChain, byName := map[string][]proxyRule{}, map[string][]netip.AddrPort{}
	for _, rule := range rules {
		if byChain[rule.chain] = append(byChain[rule.chain], rule); rule.endpoint.IsValid() && strings.HasPrefix(rule.chain, "endpoint-") {
			byName[portName(rule.chain)] = append(byName[portName(rule.chain)], rule.endpoint)
		}
	}
	var follow func(rules []proxyRule, depth int) []netip.AddrPort
	follow = func(rules []proxyRule, depth int) (endpoints []netip.AddrPort) {
		for _, rule := range rules {
			switch {
			case rule.endpoint.IsValid():
				endpoints = append(endpoints, rule.endpoint)
			case depth == 0:
			case rule.set != "":
				elements, _ := f.elements(conn, rule.set) // A map that has gone leaves the shape unknown.
				endpoints = append(endpoints, follow(elements, depth-1)...)
			default:
				endpoints = append(endpoints, follow(byChain[rule.jump], depth-1)...)
			}
		}
		return endpoints
	}
	for _, entry := range served {
		// The others lead from external and load balancer addresses.
		if lists.HasAnyPrefix(entry.jump, "external-", "firewall-") {
			continue
		}
		name := portName(entry.jump)
		service := live.Service{Port: entry.port, Name: serviceName(name), Local: strings.HasPrefix(entry.jump, "local-")}
		// The kernel searches all maps for each that it is asked for, so the names of the chains are the quicker way.
		if service.Endpoints = slices.Clone(byName[name]); name == "" || len(service.Endpoints) == 0 {
			service.Endpoints = follow([]proxyRule{entry}, 4)
		}
		service.Unknown = len(service.Endpoints) == 0
		services = append(services, service)
	}
	for _, entry := range unserved {
		services = append(services, live.Service{Port: entry.port, Name: entry.name, Local: entry.drops})
	}
	return services, errors.Join(errServed, errUnserved, errRules)
}
