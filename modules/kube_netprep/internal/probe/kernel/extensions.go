package kernel

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
)

// extension is an iptables match or target with options under which the test's connection matches. The options follow
// the structures in linux/netfilter/xt_*.h, at revisions that every kernel since 4.18 has.
type extension struct {
	xtables.Extension
	module string
	// table is one that it may be used in.
	table string
}

// fields are the bytes of a C structure that are not zero, by offset.
type fields map[int][]byte

func match(module, name string, revision uint8, size int, set fields) extension {
	options := make([]byte, (size+7)&^7)
	for offset, value := range set {
		copy(options[offset:], value)
	}
	return extension{xtables.Extension{Name: name, Revision: revision, Options: options}, module, "filter"}
}

func target(module, name string, revision uint8, size int, set fields) extension {
	e := match(module, name, revision, size, set)
	e.Target = true
	return e
}

func (e extension) in(table string) extension {
	e.table = table
	return e
}

func short(number uint16) []byte { return binary.NativeEndian.AppendUint16(nil, number) }

const (
	stateNew      = 1 << 3
	always        = 1 << 31
	mapsAddress   = 1
	mapsPort      = 2
	fullyRandom   = 16
	oncePerSecond = 10000
)

var (
	comment   = match("xt_comment", "comment", 0, 256, fields{0: []byte("probe")})
	tcpPort   = match("xt_tcpudp", "tcp", 0, 12, fields{2: short(0xffff), 4: short(servicePort), 6: short(servicePort)})
	multiport = match("xt_multiport", "multiport", 1, 48, fields{0: {1, 1}, 2: short(servicePort)})
	conntrack = match("xt_conntrack", "conntrack", 3, 164, fields{146: short(1), 150: short(stateNew)})
	addrtype  = match("xt_addrtype", "addrtype", 1, 8, fields{2: short(1 << unix.RTN_LOCAL)})
	statistic = match("xt_statistic", "statistic", 0, 24, fields{4: hostOrder(always)})
	recent    = match("xt_recent", "recent", 1, 228, fields{8: {2}, 10: []byte("probe"), 212: slices.Repeat([]byte{0xff}, 16)})
	isMarked  = match("xt_mark", "mark", 1, 12, fields{0: hostOrder(masqueradeMark), 4: hostOrder(masqueradeMark)})
	setMark   = target("xt_mark", "MARK", 2, 8, fields{0: hostOrder(masqueradeMark), 4: hostOrder(masqueradeMark)})
	nfacct    = match("xt_nfacct", "nfacct", 1, 40, fields{0: []byte(counterName)})
	viaIPVS   = match("xt_ipvs", "ipvs", 0, 40, fields{39: {1}})
	physdev   = match("xt_physdev", "physdev", 0, 66, fields{65: {8}})
	state     = match("xt_state", "state", 0, 4, fields{0: hostOrder(stateNew)})
	limit     = match("xt_limit", "limit", 0, 40, fields{0: hostOrder(oncePerSecond), 4: hostOrder(1)})
	nflog     = target("xt_NFLOG", "NFLOG", 0, 76, fields{4: short(logGroup)})
	socket    = match("xt_socket", "socket", 3, 1, nil).in("mangle")
	tproxy    = target("xt_TPROXY", "TPROXY", 1, 28, fields{24: networkOrder(endpointPort)}).in("mangle")
	notrack   = target("xt_CT", "CT", 2, 72, fields{0: short(1)}).in("raw")
)

// inSet matches the destination's address and port against an ipset.
func inSet(index int) extension {
	return match("xt_set", "set", 4, 48, fields{0: short(uint16(index)), 2: {2}})
}

func (s stack) xtDNAT() extension {
	address, port := s.endpoint().AsSlice(), networkOrder(endpointPort)
	return target("xt_nat", "DNAT", 2, 44, fields{0: hostOrder(mapsAddress | mapsPort), 4: address, 20: address, 36: port, 38: port}).in("nat")
}

func (t *trial) xtMasquerade(s stack) extension {
	module := t.planned("xt_MASQUERADE", s.xtPrefix+"MASQUERADE")
	if s == ipv6 {
		return target(module, "MASQUERADE", 0, 40, fields{0: hostOrder(fullyRandom)}).in("nat")
	}
	return target(module, "MASQUERADE", 0, 20, fields{0: hostOrder(1), 4: hostOrder(fullyRandom)}).in("nat")
}

func (s stack) xtReject() extension {
	// For both families this is an ICMP message.
	const unreachable = 3
	return target(s.xtPrefix+"REJECT", "REJECT", 0, 4, fields{0: hostOrder(unreachable)})
}

func (s stack) xtRPFilter() extension {
	return match(s.xtPrefix+"rpfilter", "rpfilter", 0, 1, nil).in("raw")
}
