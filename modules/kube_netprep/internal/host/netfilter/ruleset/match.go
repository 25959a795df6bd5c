package ruleset

import (
	"bytes"
	"encoding/binary"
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
	// The tools load one value, and test it at once. It is nil when it is not known.
	var value []byte
	for _, expression := range r.expressions.All() {
		data := expression.Get(unix.NFTA_EXPR_DATA)
		switch expression.Get(unix.NFTA_EXPR_NAME).Text() {
		case "meta":
			value = packet.meta(data.Get(unix.NFTA_META_KEY).Number())
		case "payload":
			value = packet.field(data.Get(unix.NFTA_PAYLOAD_BASE).Number(), data.Get(unix.NFTA_PAYLOAD_OFFSET).Number(), data.Get(unix.NFTA_PAYLOAD_LEN).Number())
		case "ct":
			if value = nil; data.Get(unix.NFTA_CT_KEY).Number() == unix.NFT_CT_STATE {
				value = binary.NativeEndian.AppendUint32(nil, stateNew)
			}
		case "bitwise":
			value = masked(value, data.Get(unix.NFTA_BITWISE_MASK).Get(unix.NFTA_DATA_VALUE), data.Get(unix.NFTA_BITWISE_XOR).Get(unix.NFTA_DATA_VALUE))
		case "cmp":
			all = min(all, compare(value, data.Get(unix.NFTA_CMP_OP).Number(), data.Get(unix.NFTA_CMP_DATA).Get(unix.NFTA_DATA_VALUE)))
		case "range":
			within := min(compare(value, unix.NFT_CMP_GTE, data.Get(unix.NFTA_RANGE_FROM_DATA).Get(unix.NFTA_DATA_VALUE)),
				compare(value, unix.NFT_CMP_LTE, data.Get(unix.NFTA_RANGE_TO_DATA).Get(unix.NFTA_DATA_VALUE)))
			all = min(all, within.unless(data.Get(unix.NFTA_RANGE_OP).Number() == unix.NFT_RANGE_NEQ))
		case "lookup":
			inverted := data.Get(unix.NFTA_LOOKUP_FLAGS).Number()&unix.NFT_LOOKUP_F_INV != 0
			all = min(all, w.inSet(value, data.Get(unix.NFTA_LOOKUP_SET).Text()).unless(inverted))
			if data.Get(unix.NFTA_LOOKUP_DREG) != nil {
				value = nil
			}
		case "match":
			all = min(all, packet.extension(data))
		case "counter", "log", "immediate", "reject", "target":
			value = nil
		default:
			all, value = min(all, maybe), nil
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
	case key == unix.NFT_META_NFPROTO:
		return []byte{p.family()}
	case key == unix.NFT_META_L4PROTO:
		return []byte{p.Protocol}
	}
	return nil
}

// field returns a field of a header, or its first bytes.
func (p Opening) field(header, offset, size uint32) []byte {
	fields := map[uint32][]byte{9: {p.Protocol}, 12: p.From.AsSlice(), 16: p.To.Addr().AsSlice()}
	switch {
	case header == unix.NFT_PAYLOAD_TRANSPORT_HEADER && p.To.Port() != 0:
		fields = map[uint32][]byte{2: binary.BigEndian.AppendUint16(nil, p.To.Port())}
	case header != unix.NFT_PAYLOAD_NETWORK_HEADER:
		return nil
	case p.IPv6:
		fields = map[uint32][]byte{6: {p.Protocol}, 8: p.From.AsSlice(), 24: p.To.Addr().AsSlice()}
	}
	if field := fields[offset]; int(size) <= len(field) {
		return field[:size]
	}
	return nil
}

func masked(value, mask, xor []byte) []byte {
	if len(mask) == 0 || len(value) < len(mask) || len(xor) != len(mask) {
		return nil
	}
	result := make([]byte, len(mask))
	for i := range result {
		result[i] = value[i]&mask[i] ^ xor[i]
	}
	return result
}

func compare(value []byte, operator uint32, with []byte) answer {
	if len(value) < len(with) {
		return maybe
	}
	order := bytes.Compare(value[:len(with)], with)
	return answerOf(map[uint32]bool{
		unix.NFT_CMP_EQ: order == 0, unix.NFT_CMP_NEQ: order != 0, unix.NFT_CMP_LT: order < 0,
		unix.NFT_CMP_LTE: order <= 0, unix.NFT_CMP_GT: order > 0, unix.NFT_CMP_GTE: order >= 0,
	}[operator])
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
