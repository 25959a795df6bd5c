package trace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
)

const (
	// tableOwner is NFT_TABLE_F_OWNER. google/nftables cannot set a table's flags.
	tableOwner = 2
	// firstPriority comes before every chain that people write. iptables' raw table has -300.
	firstPriority int32 = -10_000
)

// addTable adds the table, which lasts as long as the socket. It uses only what is part of nf_tables itself.
func addTable(owner *nfnl.Conn, matches []Match) error {
	// Two tests may trace at once.
	table := fmt.Sprintf("kube_netprep_trace_%08x", rand.Uint32())
	create := func(command uint8, attributes nfnl.Attributes) nfnl.Message {
		message := nfnl.NFTables(command, unix.NFPROTO_INET, attributes)
		message.Flags = unix.NLM_F_CREATE | unix.NLM_F_APPEND
		return message
	}
	messages := []nfnl.Message{
		create(unix.NFT_MSG_NEWTABLE, nfnl.Attributes{}.WithText(unix.NFTA_TABLE_NAME, table).WithNumber(unix.NFTA_TABLE_FLAGS, tableOwner)),
	}
	priority := firstPriority
	for chain, hook := range map[string]uint32{"received": unix.NF_INET_PRE_ROUTING, "sent": unix.NF_INET_LOCAL_OUT} {
		place := nfnl.Attributes{}.WithNumber(unix.NFTA_HOOK_HOOKNUM, hook).WithNumber(unix.NFTA_HOOK_PRIORITY, uint32(priority))
		messages = append(messages, create(unix.NFT_MSG_NEWCHAIN, nfnl.Attributes{}.
			WithText(unix.NFTA_CHAIN_TABLE, table).WithText(unix.NFTA_CHAIN_NAME, chain).
			WithText(unix.NFTA_CHAIN_TYPE, "filter").With(unix.NFTA_CHAIN_HOOK|unix.NLA_F_NESTED, place)))
		for _, match := range matches {
			var list nfnl.Attributes
			for _, expression := range match.rule() {
				encoded, err := expr.Marshal(unix.NFPROTO_INET, expression)
				if err != nil {
					return err
				}
				list = list.With(unix.NFTA_LIST_ELEM|unix.NLA_F_NESTED, encoded)
			}
			messages = append(messages, create(unix.NFT_MSG_NEWRULE, nfnl.Attributes{}.
				WithText(unix.NFTA_RULE_TABLE, table).WithText(unix.NFTA_RULE_CHAIN, chain).
				With(unix.NFTA_RULE_EXPRESSIONS|unix.NLA_F_NESTED, list)))
		}
	}
	err := owner.Commit(0, messages...)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP) {
		return errors.New("that needs Linux 5.12")
	}
	return err
}

// rule marks the packets of the match for tracing.
func (m Match) rule() (rule []expr.Any) {
	const register = 1
	expect := func(load expr.Any, value ...byte) {
		rule = append(rule, load, &expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value})
	}
	address := func(address netip.Addr, offset func(layout) uint32) {
		if !address.IsValid() {
			return
		}
		header := ipv4Header
		if address.Is6() {
			header = ipv6Header
		}
		expect(&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: register}, header.family)
		expect(&expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: offset(header), Len: header.addressLen, DestRegister: register}, address.AsSlice()...)
	}
	port := func(port uint16, offset uint32) {
		if port != 0 {
			expect(&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: 2, DestRegister: register}, binary.BigEndian.AppendUint16(nil, port)...)
		}
	}
	if m.Protocol != 0 {
		expect(&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: register}, m.Protocol)
	}
	address(m.Source, func(l layout) uint32 { return l.sourceAt })
	address(m.Destination, layout.destinationAt)
	port(m.SourcePort, 0)
	port(m.DestinationPort, 2)
	return append(rule,
		&expr.Immediate{Register: register, Data: []byte{1}},
		&expr.Meta{Key: expr.MetaKeyNFTRACE, Register: register, SourceRegister: true})
}
