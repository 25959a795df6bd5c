package modeswitch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
)

var protocols = map[string]byte{"TCP": unix.IPPROTO_TCP, "UDP": unix.IPPROTO_UDP, "SCTP": unix.IPPROTO_SCTP}

var (
	drop = &expr.Verdict{Kind: expr.VerdictDrop}
	// loseQuietly hands a packet to a queue that nobody reads. A drop would tell a sender on this host at once that its
	// datagram is not permitted, and a resolver then gives up instead of trying again.
	loseQuietly = &expr.Queue{Num: 0xfe6b}
)

// table drops the first packet of a connection to a Service that no rule has translated. Such a packet leaves no
// conntrack entry, so the one that its sender repeats finds the new rules.
type table struct {
	conn                            *nftables.Conn
	table                           *nftables.Table
	chains                          []*nftables.Chain
	services4, services6, nodePorts *nftables.Set
	canQueue                        bool
}

// newTable makes the table, which holds nothing yet. It belongs to its socket, and its elements expire, so that it
// outlives neither this process nor the deadline.
func newTable(visit Visit) (t *table, err error) {
	t = &table{table: &nftables.Table{Family: nftables.TableFamilyINet, Name: fmt.Sprintf("kube_netprep_hold_%d", os.Getpid())}}
	if t.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(t.own)); err != nil {
		return nil, err
	}
	// This comes after the translation, and before IPVS and every firewall's reject.
	priority := nftables.ChainPriorityRef(*nftables.ChainPriorityNATDest + 1)
	for name, hook := range map[string]*nftables.ChainHook{"input": nftables.ChainHookInput, "forward": nftables.ChainHookForward, "output": nftables.ChainHookOutput} {
		t.chains = append(t.chains, t.conn.AddChain(&nftables.Chain{Name: name, Table: t.table, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: priority}))
	}
	// The kernel stops translating open connections when the last NAT chain goes.
	t.conn.AddChain(&nftables.Chain{Name: "keep_nat", Table: t.table, Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookPostrouting, Priority: nftables.ChainPriorityNATSource})

	var ipv4, ipv6, nodePorts []nftables.SetElement
	for name, protocol := range protocols {
		// Each part of a key fills a multiple of four bytes.
		key := func(port uint16, address []byte) nftables.SetElement {
			return nftables.SetElement{Key: slices.Concat([]byte{protocol, 0, 0, 0}, binary.BigEndian.AppendUint16(nil, port), []byte{0, 0}, address)}
		}
		for _, service := range visit.Services[name] {
			if element := key(service.Port(), service.Addr().AsSlice()); service.Addr().Is4() {
				ipv4 = append(ipv4, element)
			} else {
				ipv6 = append(ipv6, element)
			}
		}
		for _, port := range visit.NodePorts[name] {
			nodePorts = append(nodePorts, key(port, nil))
		}
	}
	set := func(name string, elements []nftables.SetElement, address ...nftables.SetDatatype) *nftables.Set {
		kind := nftables.MustConcatSetType(append([]nftables.SetDatatype{nftables.TypeInetProto, nftables.TypeInetService}, address...)...)
		set := &nftables.Set{Table: t.table, Name: name, KeyType: kind, HasTimeout: true, Timeout: visit.limit()}
		err = errors.Join(err, t.conn.AddSet(set, nil), t.conn.Flush())
		// One message holds at most 64 kB.
		for some := range slices.Chunk(elements, 1000) {
			err = errors.Join(err, t.conn.SetAddElements(set, some), t.conn.Flush())
		}
		return set
	}
	t.services4, t.services6, t.nodePorts = set("services_ipv4", ipv4, nftables.TypeIPAddr), set("services_ipv6", ipv6, nftables.TypeIP6Addr), set("node_ports", nodePorts)

	// A chain that no packet enters shows whether this kernel takes the rules.
	trial := t.conn.AddChain(&nftables.Chain{Name: "trial", Table: t.table})
	t.addRules(trial, drop)
	if err = errors.Join(err, t.conn.Flush()); err != nil {
		return nil, errors.Join(err, t.conn.CloseLasting())
	}
	t.addRules(trial, loseQuietly)
	t.canQueue = t.conn.Flush() == nil
	return t, nil
}

// own adds the table with NFT_TABLE_F_OWNER, since google/nftables cannot set a table's flags.
func (t *table) own(conn *netlink.Conn) error {
	const owner = 2
	frame := func(kind netlink.HeaderType) netlink.Message {
		return netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request}, Data: []byte{0, 0, 0, unix.NFNL_SUBSYS_NFTABLES}}
	}
	create := netlink.Message{
		Header: netlink.Header{Type: unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_NEWTABLE, Flags: netlink.Request | netlink.Acknowledge | netlink.Create},
		Data:   append([]byte{unix.NFPROTO_INET, 0, 0, 0}, nfnl.Attributes{}.WithText(unix.NFTA_TABLE_NAME, t.table.Name).WithNumber(unix.NFTA_TABLE_FLAGS, owner)...),
	}
	_, err := conn.SendMessages([]netlink.Message{frame(unix.NFNL_MSG_BATCH_BEGIN), create, frame(unix.NFNL_MSG_BATCH_END)})
	if err == nil {
		_, err = conn.Receive()
	}
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP) {
		return errors.New("a table that ends with its process needs Linux 5.12")
	}
	return err
}

// hold puts the rules in place. With besideIPVS, the host's own calls go on while it still has the Services' addresses:
// such a call has one of them as its source, and could not be repeated once that is gone.
func (t *table) hold(besideIPVS bool) error {
	for _, chain := range t.chains {
		if chain.Name == "output" && besideIPVS {
			t.conn.AddRule(&nftables.Rule{Table: t.table, Chain: chain, Exprs: []expr.Any{
				&expr.Meta{Key: expr.MetaKeyOIFTYPE, Register: 1},
				&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binaryutil.NativeEndian.PutUint16(unix.ARPHRD_LOOPBACK)},
				&expr.Verdict{Kind: expr.VerdictAccept},
			}})
		}
		if chain.Name == "output" && t.canQueue {
			t.addRules(chain, loseQuietly)
		} else {
			t.addRules(chain, drop)
		}
	}
	return t.conn.Flush()
}

func (t *table) addRules(chain *nftables.Chain, verdict expr.Any) {
	const scratch, first = 1, unix.NFT_REG32_00
	// translated is IPS_DST_NAT.
	const translated = 1 << 5
	bit := func(key expr.CtKey, mask uint32, op expr.CmpOp) []expr.Any {
		return []expr.Any{
			&expr.Ct{Key: key, Register: scratch},
			&expr.Bitwise{SourceRegister: scratch, DestRegister: scratch, Len: 4, Mask: binaryutil.NativeEndian.PutUint32(mask), Xor: make([]byte, 4)},
			&expr.Cmp{Op: op, Register: scratch, Data: make([]byte, 4)},
		}
	}
	add := func(set *nftables.Set, address ...expr.Any) {
		t.conn.AddRule(&nftables.Rule{Table: t.table, Chain: chain, Exprs: slices.Concat(
			bit(expr.CtKeySTATE, expr.CtStateBitNEW, expr.CmpOpNeq), bit(expr.CtKeySTATUS, translated, expr.CmpOpEq), address,
			[]expr.Any{
				&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: first},
				&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2, DestRegister: first + 1},
				&expr.Lookup{SourceRegister: first, SetName: set.Name, SetID: set.ID},
				&expr.Counter{},
				verdict,
			})})
	}
	destination := func(family byte, offset, length uint32) []expr.Any {
		return []expr.Any{
			&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: scratch},
			&expr.Cmp{Op: expr.CmpOpEq, Register: scratch, Data: []byte{family}},
			&expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: length, DestRegister: first + 2},
		}
	}
	add(t.services4, destination(unix.NFPROTO_IPV4, 16, 4)...)
	add(t.services6, destination(unix.NFPROTO_IPV6, 24, 16)...)
	// Only what is addressed to this host can be for its NodePorts.
	if chain.Hooknum == nil || *chain.Hooknum == *nftables.ChainHookInput {
		add(t.nodePorts)
	}
}

// close removes the table, and returns how many packets it has dropped.
func (t *table) close() (held uint64) {
	for _, chain := range t.chains {
		rules, _ := t.conn.GetRules(t.table, chain) // The count is only for the report.
		for _, rule := range rules {
			for _, expression := range rule.Exprs {
				if counter, is := expression.(*expr.Counter); is {
					held += counter.Packets
				}
			}
		}
	}
	_ = t.conn.CloseLasting()
	return held
}
