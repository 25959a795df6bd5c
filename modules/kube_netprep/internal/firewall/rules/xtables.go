package rules

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"
)

// This file reads the matches and targets of iptables, which both of its back ends hand to the kernel as C structures.

// LegacyHeader is the name of a match that holds the fixed part of a legacy rule: struct ipt_ip, or its IPv6 twin.
const LegacyHeader = "legacy header"

var native = binary.NativeEndian

// longestOptions is more than any structure here is read to, so that a short one reads as zeros.
const longestOptions = 160

func padded(options []byte) []byte {
	return append(slices.Clip(options), make([]byte, max(0, longestOptions-len(options)))...)
}

func (c *compiler) match(name string, revision uint32, options []byte) []Condition {
	one := func(condition Condition, inverted bool) []Condition { return []Condition{condition.unless(inverted)} }
	raw := padded(options)
	switch {
	case name == "comment", name == "nfacct", name == "limit":
		return nil
	case name == LegacyHeader:
		return c.legacyHeader(raw)
	case name == "multiport" && revision == 1 && raw[0] <= 1:
		return one(multiport(raw), raw[47] != 0)
	case name == "mark" && revision == 1:
		return one(Bits(mark, int(native.Uint32(raw[4:])), int(native.Uint32(raw))), raw[8] != 0)
	case name == "connmark" && revision == 1:
		return one(Bits(connectionMark, int(native.Uint32(raw[4:])), int(native.Uint32(raw))), raw[8] != 0)
	case name == "state":
		return one(InState(int(native.Uint32(raw))&^Translated), false)
	case name == "set" && revision >= 1:
		return one(c.ipset(native.Uint16(raw), raw[2], raw[3]>>1), raw[3]&1 != 0)
	case name == "iprange" && revision == 1:
		return c.addressRanges(raw)
	case name == "icmp6":
		kind := int(raw[0]) << 8
		return one(OneOf(SourcePort, Numbers(kind|int(raw[1]), kind|int(raw[2]))), raw[3] != 0)
	case name == "hl" && raw[0] <= 1:
		return one(Is(HopLimit, int(raw[1])), raw[0] == 1)
	case name == "pkttype":
		return one(Is(packetType, int(native.Uint32(raw))), native.Uint32(raw[4:]) != 0)
	case name == "rpfilter":
		const loose, inverted = 1, 8
		if raw[0]&loose != 0 {
			return one(Always, raw[0]&inverted != 0)
		}
		return one(Is(ReversePath, 1), raw[0]&inverted != 0)
	case name == "rt":
		// Cluster traffic has no routing header.
		return one(Always, true)
	case name == "recent":
		// Noting an address always matches, and the traffic is taken to stay below a count of hits.
		const note = 2
		if notes := raw[8]&note != 0; notes || native.Uint32(raw[4:]) > 1 {
			return one(Always, notes == (raw[9] != 0))
		}
	}
	if conditions, followed := c.libraryMatch(name, revision, options); followed {
		return conditions
	}
	return one(Unknown("its match "+name), false)
}

func (c *compiler) libraryMatch(name string, revision uint32, options []byte) (_ []Condition, followed bool) {
	ports := func(source, destination [2]uint16, inverted uint8) []Condition {
		return []Condition{
			OneOf(DestinationPort, Numbers(int(destination[0]), int(destination[1]))).unless(inverted&2 != 0),
			OneOf(SourcePort, Numbers(int(source[0]), int(source[1]))).unless(inverted&1 != 0),
		}
	}
	switch info, _ := xt.Unmarshal(name, xt.TableFamily(c.family), revision, options); info := info.(type) {
	case *xt.Tcp:
		flags := Bits(TCPFlags, int(info.FlagsMask), int(info.FlagsCmp)).unless(info.InvFlags&xt.TcpInvFlags != 0)
		return append(ports(info.SrcPorts, info.DstPorts, uint8(info.InvFlags)), flags), info.Option == 0
	case *xt.Udp:
		return ports(info.SrcPorts, info.DstPorts, uint8(info.InvFlags)), true
	case *xt.ConntrackMtinfo3:
		// This match has another bit for an untracked packet, and that of nft for a changed source.
		const untracked = 1 << 8
		states := int(info.StateMask)&^(Untracked|untracked) | int(info.StateMask)&untracked>>2
		return []Condition{InState(states).unless(info.InvertFlags != 0)}, info.MatchFlags&^uint16(xt.ConntrackStateAlias) == uint16(xt.ConntrackState)
	case *xt.AddrTypeV1:
		return []Condition{
			addressTypes(SourceType, info.Source).unless(info.Flags&1 != 0), addressTypes(DestinationType, info.Dest).unless(info.Flags&2 != 0),
		}, true
	}
	return nil, false
}

func addressTypes(field Field, types uint16) Condition {
	var numbers []int
	for n := range 16 {
		if types&(1<<n) != 0 {
			numbers = append(numbers, n)
		}
	}
	if numbers == nil {
		return Always
	}
	return Is(field, numbers...)
}

func multiport(raw []byte) Condition {
	const most, portsAt, rangesAt = 15, 2, 32
	var spans []Span
	port := func(i int) int { return int(native.Uint16(raw[portsAt+2*i:])) }
	for i := 0; i < min(int(raw[1]), most); i++ {
		first := port(i)
		if raw[rangesAt+i] != 0 {
			i++
		}
		spans = append(spans, Numbers(first, port(i)))
	}
	return OneOf([]Field{SourcePort, DestinationPort}[raw[0]], spans...)
}

func (c *compiler) addressSize() int {
	if c.family == unix.NFPROTO_IPV6 {
		return 16
	}
	return 4
}

func (c *compiler) addressRanges(raw []byte) (conditions []Condition) {
	size, flags := c.addressSize(), raw[64]
	for i, field := range []Field{Source, Destination} {
		if flags&(1<<i) != 0 {
			within, _ := inNetworkOrder(field, size).between(raw[32*i:][:size], raw[32*i+16:][:size])
			conditions = append(conditions, within.unless(flags&(0x10<<i) != 0))
		}
	}
	return conditions
}

func (c *compiler) legacyHeader(raw []byte) (conditions []Condition) {
	const invertIn, invertOut, invertSource, invertDestination, invertFragment, invertProtocol = 1, 2, 8, 0x10, 0x20, 0x40
	size := c.addressSize()
	names, rest := raw[4*size:], raw[4*size+4*unix.IFNAMSIZ:]
	inverted, laterFragments := rest[3], rest[2]&1 != 0
	if c.family == unix.NFPROTO_IPV6 {
		inverted, laterFragments = rest[4], false
	}
	masked := func(field Field, value, mask []byte, inversion uint8) {
		if slices.Max(mask) == 0 && inverted&inversion == 0 {
			return
		}
		cells, wanted := inNetworkOrder(field, len(mask)), make([]byte, len(mask))
		for i := range cells {
			cells[i].mask, wanted[i] = mask[i], value[i]&mask[i]
		}
		equal, _ := cells.between(wanted, wanted)
		conditions = append(conditions, equal.unless(inverted&inversion != 0))
	}
	masked(Source, raw, raw[2*size:3*size], invertSource)
	masked(Destination, raw[size:], raw[3*size:4*size], invertDestination)
	masked(In, names, names[32:48], invertIn)
	masked(Out, names[16:], names[48:64], invertOut)
	if protocol := int(native.Uint16(rest)); protocol != 0 {
		conditions = append(conditions, Is(Protocol, protocol).unless(inverted&invertProtocol != 0))
	}
	if laterFragments {
		conditions = append(conditions, Always.unless(inverted&invertFragment == 0))
	}
	return conditions
}

// harmlessTargets are those of iptables that change nothing which decides a packet's fate here.
var harmlessTargets = []string{"LOG", "NFLOG", "TRACE", "AUDIT", "TCPMSS", "CHECKSUM", "DSCP", "TOS", "CLASSIFY", "SET", "SECMARK", "CONNSECMARK"}

func (c *compiler) target(name string, revision uint32, options []byte) {
	const restoresMark, doesNotTrack = 2, 1
	raw := padded(options)
	switch {
	case name == "REJECT":
		c.rule.Action = Reject
	case name == "MARK" && revision == 2:
		c.rule.Action, c.rule.flipped, c.rule.kept = setMark, native.Uint32(raw), ^native.Uint32(raw[4:])
	case name == "CONNMARK" && raw[map[uint32]int{1: 12, 2: 14}[revision]] == restoresMark:
		c.rule.Action, c.rule.kept, c.rule.unsure = setMark, math.MaxUint32, native.Uint32(raw[4:])|native.Uint32(raw[8:])
	case name == "CONNMARK":
		c.rule.Action = setConnectionMark
	case name == "NOTRACK", name == "CT" && native.Uint16(raw)&doesNotTrack != 0:
		c.rule.Action = untrack
	case name != "CT" && !slices.Contains(harmlessTargets, name):
		c.rule.Action = Anything
	}
}
