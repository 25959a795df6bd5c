package kernel

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
)

const (
	nftTable = "probe"
	register = unix.NFT_REG_1
)

// commit sends what build queues as one transaction.
func (t *trial) commit(build func(*nftables.Conn) error) (err error) {
	if t.nft == nil {
		// The library would wait for ever for answers that a kernel without nf_tables does not send.
		if err := t.withSocket(func(c *nfnl.Conn) error { _, err := c.Generation(); return err }); err != nil {
			return err
		}
		limited := func(c *netlink.Conn) error { return c.SetDeadline(time.Now().Add(time.Minute)) }
		if t.nft, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(limited)); err != nil {
			return err
		}
	}
	if err := build(t.nft); err != nil {
		return err
	}
	return t.nft.Flush()
}

// addChain queues a chain and its table. A chain at a hook is one for NAT.
func (t *trial) addChain(c *nftables.Conn, s stack, table, name string, hook int) *nftables.Chain {
	chain := &nftables.Chain{Name: name, Table: &nftables.Table{Family: nftables.TableFamily(s.family), Name: table}}
	// Adding a chain again counts as a change, after which the next rule waits for an RCU grace period.
	key := s.name + " " + table + " " + name
	if slices.Contains(t.chains, key) {
		return chain
	}
	t.chains = append(t.chains, key)
	c.AddTable(chain.Table)
	if hook != xtables.Unhooked {
		chain.Type, chain.Hooknum, chain.Priority = nftables.ChainTypeNAT, nftables.ChainHookRef(nftables.ChainHook(hook)), nftables.ChainPriorityNATDest
		if hook == unix.NF_INET_POST_ROUTING {
			chain.Priority = nftables.ChainPriorityNATSource
		}
	}
	return c.AddChain(chain)
}

func addRule(c *nftables.Conn, chain *nftables.Chain, parts ...[]expr.Any) {
	c.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: slices.Concat(parts...)})
}

func (t *trial) natChainModule(s stack) string {
	return t.planned("nft_chain_nat", "nft_chain_nat"+s.suffix)
}

func (t *trial) masqueradeModule(s stack) string { return t.planned("nft_masq", "nft_masq"+s.suffix) }

// tryNFT puts each expression that has a module of its own into a chain that no packet reaches.
func (t *trial) tryNFT() {
	if !t.has("nf_tables") {
		return
	}
	for _, s := range t.families() {
		try := func(what, module string, hook int, rule ...expr.Any) {
			t.try("add an "+s.name+" nft "+what, module, func() error {
				return t.commit(func(c *nftables.Conn) error {
					if chain := t.addChain(c, s, nftTable, module, hook); rule != nil {
						addRule(c, chain, rule)
					}
					return nil
				})
			})
		}
		if t.uses(s) {
			try("table", "nf_tables", xtables.Unhooked)
			try("NAT chain", t.natChainModule(s), unix.NF_INET_PRE_ROUTING)
			try("rule with ct state", "nft_ct", xtables.Unhooked, isNew()...)
			try("rule with dnat", "nft_nat", xtables.Unhooked, s.dnat()...)
			try("rule with masquerade", t.masqueradeModule(s), xtables.Unhooked, &expr.Masq{FullyRandom: true})
			try("rule with numgen", "nft_numgen", xtables.Unhooked, chooseEndpoint())
			try("rule with queue", "nft_queue", xtables.Unhooked, &expr.Queue{Total: 1, Flag: expr.QueueFlagBypass})
			try("rule with limit", "nft_limit", xtables.Unhooked, &expr.Limit{Type: expr.LimitTypePkts, Rate: 1, Unit: expr.LimitTimeSecond})
			if t.has("nfnetlink_log") {
				// Without a group it would log to the kernel's own log, which takes another module.
				try("rule with log", "nft_log", xtables.Unhooked, &expr.Log{Key: 1 << unix.NFTA_LOG_GROUP, Group: logGroup})
			}
		}
		try("rule with fib", "nft_fib"+s.suffix, xtables.Unhooked, isLocal()...)
		try("rule with reject", "nft_reject"+s.suffix, xtables.Unhooked, &expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: 3})
	}
	t.try("add an nft rule with fib for both families", "nft_fib_inet", func() error {
		return t.commit(func(c *nftables.Conn) error {
			addRule(c, t.addChain(c, stack{name: "inet", family: unix.NFPROTO_INET}, nftTable, "fib", xtables.Unhooked), isLocal())
			return nil
		})
	})
}

// buildNFTService follows kube-proxy: a verdict map from address, protocol and port to the Service's chain, which marks
// for masquerade and draws an endpoint's chain, which notes the client for affinity and translates.
func (t *trial) buildNFTService(s stack) (masquerades bool) {
	masquerades = t.has(t.masqueradeModule(s))
	var affinity *nftables.Set
	chain := func(c *nftables.Conn, name string) *nftables.Chain {
		return t.addChain(c, s, nftTable, name, xtables.Unhooked)
	}
	step := func(what string, build func(*nftables.Conn) error) {
		t.do("add an "+s.name+" nft "+what, "nf_tables", func() error { return t.commit(build) })
	}
	step("endpoint with a dynamic affinity set", func(c *nftables.Conn) error {
		endpoint := chain(c, "endpoint")
		affinity = &nftables.Set{Table: endpoint.Table, Name: "affinity", KeyType: s.addressType(), Dynamic: true, HasTimeout: true, Timeout: time.Minute}
		err := c.AddSet(affinity, nil)
		remember := &expr.Dynset{SrcRegKey: register, SetName: affinity.Name, SetID: affinity.ID, Operation: unix.NFT_DYNSET_OP_UPDATE}
		addRule(c, endpoint, []expr.Any{s.loadSource(), remember}, s.dnat())
		return err
	})
	step("choice of endpoints", func(c *nftables.Conn) error {
		service, toEndpoint := chain(c, "service"), &expr.Verdict{Kind: expr.VerdictGoto, Chain: "endpoint"}
		addRule(c, service, []expr.Any{&expr.Immediate{Register: register, Data: hostOrder(masqueradeMark)}, &expr.Meta{Key: expr.MetaKeyMARK, SourceRegister: true, Register: register}})
		addRule(c, service, []expr.Any{s.loadSource(), &expr.Lookup{SourceRegister: register, SetName: affinity.Name}, toEndpoint})
		if !t.has("nft_numgen") {
			addRule(c, service, []expr.Any{toEndpoint})
			return nil
		}
		endpoints := &nftables.Set{Table: service.Table, Anonymous: true, Constant: true, KeyType: nftables.TypeInteger}
		lookup, err := addVerdictMap(c, endpoints, hostOrder(0), toEndpoint.Chain)
		addRule(c, service, []expr.Any{chooseEndpoint(), lookup})
		return err
	})
	step("verdict map of concatenated address, protocol and port", func(c *nftables.Conn) error {
		output := t.addChain(c, s, nftTable, "output", unix.NF_INET_LOCAL_OUT)
		keyType, err := nftables.ConcatSetType(s.addressType(), nftables.TypeInetProto, nftables.TypeInetService)
		if err != nil {
			return err
		}
		key := slices.Concat(s.virtual().AsSlice(), []byte{unix.IPPROTO_TCP, 0, 0, 0}, networkOrder(servicePort), []byte{0, 0})
		lookup, err := addVerdictMap(c, &nftables.Set{Table: output.Table, Name: "service-ips", KeyType: keyType}, key, "service")
		addRule(c, output, when(t.has("nft_ct"), isNew()...), when(t.has("nft_fib"+s.suffix), isLocal()...), s.loadService(), []expr.Any{lookup})
		if masquerades {
			addRule(c, t.addChain(c, s, nftTable, "postrouting", unix.NF_INET_POST_ROUTING),
				metaIs(expr.MetaKeyMARK, hostOrder(masqueradeMark)), []expr.Any{&expr.Masq{FullyRandom: true}})
		}
		return err
	})
	return masquerades
}

// addVerdictMap queues a map from one key to a chain, and returns the expression that looks the register up in it.
func addVerdictMap(c *nftables.Conn, set *nftables.Set, key []byte, chain string) (expr.Any, error) {
	set.IsMap, set.DataType = true, nftables.TypeVerdict
	err := c.AddSet(set, []nftables.SetElement{{Key: key, VerdictData: &expr.Verdict{Kind: expr.VerdictGoto, Chain: chain}}})
	return &expr.Lookup{SourceRegister: register, SetName: set.Name, SetID: set.ID, IsDestRegSet: true}, err
}

func (s stack) addressType() nftables.SetDatatype {
	if s == ipv6 {
		return nftables.TypeIP6Addr
	}
	return nftables.TypeIPAddr
}

func (s stack) loadSource() *expr.Payload {
	if s == ipv6 {
		return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: 8, Len: 16}
	}
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: 12, Len: 4}
}

// loadService puts the destination's address, protocol and port side by side in the registers.
func (s stack) loadService() []expr.Any {
	address := s.loadSource()
	address.Offset += address.Len
	next := unix.NFT_REG32_00 + address.Len/4
	return []expr.Any{
		address,
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: next},
		&expr.Payload{DestRegister: next + 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
	}
}

func (s stack) dnat() []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: register, Data: s.endpoint().AsSlice()},
		&expr.Immediate{Register: register + 1, Data: networkOrder(endpointPort)},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(s.family), RegAddrMin: register, RegProtoMin: register + 1},
	}
}

func chooseEndpoint() expr.Any {
	return &expr.Numgen{Register: register, Modulus: 1, Type: unix.NFT_NG_RANDOM}
}

func isNew() []expr.Any {
	return []expr.Any{
		&expr.Ct{Register: register, Key: expr.CtKeySTATE},
		&expr.Bitwise{SourceRegister: register, DestRegister: register, Len: 4, Mask: hostOrder(expr.CtStateBitNEW), Xor: hostOrder(0)},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: register, Data: hostOrder(0)},
	}
}

func isLocal() []expr.Any {
	return []expr.Any{
		&expr.Fib{Register: register, FlagDADDR: true, ResultADDRTYPE: true},
		&expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: hostOrder(unix.RTN_LOCAL)},
	}
}

func metaIs(key expr.MetaKey, value []byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: register}, &expr.Cmp{Op: expr.CmpOpEq, Register: register, Data: value}}
}

func when[T any](condition bool, items ...T) []T {
	if condition {
		return items
	}
	return nil
}

func hostOrder(number uint32) []byte  { return binary.NativeEndian.AppendUint32(nil, number) }
func networkOrder(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }
