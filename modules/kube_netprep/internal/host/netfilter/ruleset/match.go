package ruleset

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"strings"

	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
)

// answer is ordered so that the answer to "and" is the least of its parts.
type answer int

const (
	no answer = iota
	maybe
	yes
)

func answerOf(truth bool) answer {
	if truth {
		return yes
	}
	return no
}

func (a answer) unless(inverted bool) answer {
	if inverted {
		return yes - a
	}
	return a
}

// stateNew is the bit of a new connection, for nft and for iptables' conntrack and state matches.
const stateNew = 1 << 3

// matches understands interface names, addresses, protocols, ports and connection states. All else is maybe.
func (w *walk) matches(r Rule) answer {
	all, packet := yes, w.packet
	// The tools load one value, and test it at once.
	var value register
	for _, expression := range r.expressions.All() {
		data := expression.Get(unix.NFTA_EXPR_DATA)
		switch expression.Get(unix.NFTA_EXPR_NAME).Text() {
		case "meta":
			value = register{bytes: packet.meta(data.Get(unix.NFTA_META_KEY).Number())}
		case "payload":
			value = packet.field(data.Get(unix.NFTA_PAYLOAD_BASE).Number(), data.Get(unix.NFTA_PAYLOAD_OFFSET).Number(), data.Get(unix.NFTA_PAYLOAD_LEN).Number())
		case "ct":
			if value = (register{}); data.Get(unix.NFTA_CT_KEY).Number() == unix.NFT_CT_STATE {
				value.bytes = binary.NativeEndian.AppendUint32(nil, stateNew)
			}
		case "bitwise":
			value = value.masked(data.Get(unix.NFTA_BITWISE_MASK).Get(unix.NFTA_DATA_VALUE), data.Get(unix.NFTA_BITWISE_XOR).Get(unix.NFTA_DATA_VALUE))
		case "cmp":
			all = min(all, value.compare(data.Get(unix.NFTA_CMP_OP).Number(), data.Get(unix.NFTA_CMP_DATA).Get(unix.NFTA_DATA_VALUE)))
		case "range":
			within := min(value.compare(unix.NFT_CMP_GTE, data.Get(unix.NFTA_RANGE_FROM_DATA).Get(unix.NFTA_DATA_VALUE)),
				value.compare(unix.NFT_CMP_LTE, data.Get(unix.NFTA_RANGE_TO_DATA).Get(unix.NFTA_DATA_VALUE)))
			all = min(all, within.unless(data.Get(unix.NFTA_RANGE_OP).Number() == unix.NFT_RANGE_NEQ))
		case "lookup":
			inverted := data.Get(unix.NFTA_LOOKUP_FLAGS).Number()&unix.NFT_LOOKUP_F_INV != 0
			all = min(all, w.inSet(value.exact(), data.Get(unix.NFTA_LOOKUP_SET).Text()).unless(inverted))
			if data.Get(unix.NFTA_LOOKUP_DREG) != nil {
				value = register{}
			}
		case "match":
			all = min(all, packet.extension(data))
		case "counter", "log", "immediate", "reject", "target":
			value = register{}
		default:
			all, value = min(all, maybe), register{}
		}
	}
	return all
}

// inSet reads only the sets that are written into a rule. A named one may be huge, and change at any time.
func (w *walk) inSet(value []byte, set string) answer {
	if value == nil || !strings.HasPrefix(set, "__") {
		return maybe
	}
	c := copier{conn: w.reader.conn, family: families[w.base.Family], table: w.base.Table}
	elements := c.elements(set)
	isEnd := func(element nfnl.Attributes) bool {
		return element.Get(unix.NFTA_SET_ELEM_FLAGS).Number()&unix.NFT_SET_ELEM_INTERVAL_END != 0
	}
	intervals, found := slices.ContainsFunc(elements, isEnd), false
	for _, element := range elements {
		key := element.Get(unix.NFTA_SET_ELEM_KEY).Get(unix.NFTA_DATA_VALUE)
		if len(key) != len(value) {
			return maybe
		}
		if order := bytes.Compare(key, value); order == 0 || intervals && order < 0 {
			found = !isEnd(element)
		}
	}
	if c.err != nil {
		return maybe
	}
	return answerOf(found)
}

func (p Opening) family() byte {
	if p.IPv6 {
		return unix.NFPROTO_IPV6
	}
	return unix.NFPROTO_IPV4
}

func (p Opening) meta(key uint32) []byte {
	name := map[uint32]string{unix.NFT_META_IIFNAME: p.In, unix.NFT_META_OIFNAME: p.Out}[key]
	switch {
	case name != "":
		return append([]byte(name), make([]byte, unix.IFNAMSIZ)...)[:unix.IFNAMSIZ]
	case key == unix.NFT_META_IIF && p.InIndex != 0:
		return binary.NativeEndian.AppendUint32(nil, p.InIndex)
	case key == unix.NFT_META_NFPROTO:
		return []byte{p.family()}
	case key == unix.NFT_META_L4PROTO:
		return []byte{p.Protocol}
	}
	return nil
}

// field returns a field of a header, or its first bytes.
func (p Opening) field(header, offset, size uint32) register {
	protocol, destination := register{bytes: []byte{p.Protocol}}, register{bytes: p.To.Addr().AsSlice()}
	source := register{p.From.Addr().AsSlice(), net.CIDRMask(p.From.Bits(), p.From.Addr().BitLen())}
	fields := map[uint32]register{9: protocol, 12: source, 16: destination}
	switch {
	case header == unix.NFT_PAYLOAD_TRANSPORT_HEADER && p.To.Port() != 0:
		fields = map[uint32]register{2: {bytes: binary.BigEndian.AppendUint16(nil, p.To.Port())}}
	case header != unix.NFT_PAYLOAD_NETWORK_HEADER:
		return register{}
	case p.IPv6:
		fields = map[uint32]register{6: protocol, 8: source, 24: destination}
	}
	if field := fields[offset]; int(size) <= len(field.bytes) {
		return register{field.bytes[:size], field.known}
	}
	return register{}
}

// extension answers for one of iptables' matches.
func (p Opening) extension(match nfnl.Attributes) answer {
	name, raw := match.Get(unix.NFTA_MATCH_NAME).Text(), match.Get(unix.NFTA_MATCH_INFO)
	if name == "comment" {
		return yes
	}
	if name == "state" && len(raw) >= 4 {
		return answerOf(binary.NativeEndian.Uint32(raw)&stateNew != 0)
	}
	switch info, _ := xt.Unmarshal(name, xt.TableFamily(p.family()), match.Get(unix.NFTA_MATCH_REV).Number(), raw); info := info.(type) {
	case *xt.ConntrackMtinfo3:
		if info.MatchFlags&^uint16(xt.ConntrackStateAlias) == uint16(xt.ConntrackState) && info.InvertFlags == 0 {
			return answerOf(info.StateMask&stateNew != 0)
		}
	case *xt.Tcp:
		return p.toPorts(info.DstPorts, info.InvFlags != 0)
	case *xt.Udp:
		return p.toPorts(info.DstPorts, info.InvFlags != 0)
	}
	return maybe
}

// toPorts is never yes, as these matches also look at the source port and the flags.
func (p Opening) toPorts(ports [2]uint16, inverted bool) answer {
	if port := p.To.Port(); !inverted && (port < ports[0] || port > ports[1]) {
		return no
	}
	return maybe
}
