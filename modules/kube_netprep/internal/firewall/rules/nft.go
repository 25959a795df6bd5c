package rules

import (
	"slices"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/format/nlattr"
)

// The verdicts of linux/netfilter.h.
const (
	VerdictDrop   = 0
	VerdictAccept = 1
	VerdictQueue  = 3
)

// compiler turns the expressions of one rule into conditions and an action.
type compiler struct {
	*loader
	home ChainName
	rule *Rule
	// family is the one that the rule's table, or its conditions so far, limit it to.
	family    int
	registers [2 * registerSize]cell
	// loaded names what was last put into a register.
	loaded string
}

func (l *loader) compile(home ChainName, label *Label, expressions nlattr.Attributes) *Rule {
	whole := &Rule{Label: label}
	c := compiler{loader: l, home: home, rule: whole, family: map[string]int{"ip": unix.NFPROTO_IPV4, "ip6": unix.NFPROTO_IPV6}[home.Family]}
	for _, expression := range expressions.All() {
		c.expression(expression.Get(unix.NFTA_EXPR_NAME).Text(), expression.Get(unix.NFTA_EXPR_DATA))
	}
	return whole
}

func (c *compiler) require(conditions ...Condition) {
	for _, condition := range conditions {
		if condition != Always {
			c.rule.When = append(c.rule.When, condition)
		}
	}
}

func (c *compiler) requireKnown(condition Condition, isKnown bool) {
	if !isKnown {
		condition = Unknown("its expression " + c.loaded)
	} else if condition.field == Family && condition.set == nil && !condition.not {
		c.family = int(condition.span.First.low)
	}
	c.require(condition)
}

// change adds an action after which the rule goes on, and may have further conditions.
func (c *compiler) change(action Rule) {
	rest := &Rule{Label: c.rule.Label}
	c.rule.Action, c.rule.Next = Try, &Chain{Rules: []*Rule{&action, rest}}
	c.rule = rest
}

// register returns the cells that an attribute names. The first registers have 16 bytes, and their later names 4.
func (c *compiler) register(name nlattr.Attributes, size int) register {
	start := int(name.Number()) * unix.NFT_REG_SIZE
	if name.Number() >= unix.NFT_REG32_00 {
		start = unix.NFT_REG_SIZE + int(name.Number()-unix.NFT_REG32_00)*unix.NFT_REG32_SIZE
	}
	start = min(start, registerSize)
	return c.registers[start : start+min(size, registerSize)]
}

func (c *compiler) store(name nlattr.Attributes, value register) {
	padded := c.register(name, (len(value)+3)&^3)
	clear(padded[copy(padded, value):])
}

// storeOpaque is for a value of unknown size.
func (c *compiler) storeOpaque(name nlattr.Attributes) {
	c.store(name, inNetworkOrder(opaque, unix.NFT_REG_SIZE))
}

func dataOf(attribute nlattr.Attributes) []byte {
	data := attribute.Get(unix.NFTA_DATA_VALUE)
	return data[:min(len(data), registerSize)]
}

func (c *compiler) expression(name string, data nlattr.Attributes) {
	switch name {
	case "meta", "ct", "fib", "payload":
		c.loaded = name
		c.access(name, data)
	case "bitwise":
		c.bitwise(data)
	case "byteorder":
		value := slices.Clone(c.register(data.Get(unix.NFTA_BYTEORDER_SREG), int(data.Get(unix.NFTA_BYTEORDER_LEN).Number())))
		if inHostOrder(mark)[0].place == 0 {
			for word := range slices.Chunk(value, max(1, int(data.Get(unix.NFTA_BYTEORDER_SIZE).Number()))) {
				slices.Reverse(word)
			}
		}
		c.store(data.Get(unix.NFTA_BYTEORDER_DREG), value)
	case "cmp":
		with := dataOf(data.Get(unix.NFTA_CMP_DATA))
		c.requireKnown(c.register(data.Get(unix.NFTA_CMP_SREG), len(with)).compare(data.Get(unix.NFTA_CMP_OP).Number(), with))
	case "range":
		first := dataOf(data.Get(unix.NFTA_RANGE_FROM_DATA))
		within, isKnown := c.register(data.Get(unix.NFTA_RANGE_SREG), len(first)).between(first, dataOf(data.Get(unix.NFTA_RANGE_TO_DATA)))
		c.requireKnown(within.unless(data.Get(unix.NFTA_RANGE_OP).Number() == unix.NFT_RANGE_NEQ), isKnown)
	case "lookup":
		c.lookup(data)
	case "immediate":
		value := data.Get(unix.NFTA_IMMEDIATE_DATA)
		if verdict := value.Get(unix.NFTA_DATA_VERDICT); verdict != nil {
			c.decide(c.rule, verdict)
		} else {
			c.store(data.Get(unix.NFTA_IMMEDIATE_DREG), constant(dataOf(value)))
		}
	case "match":
		c.require(c.match(data.Get(unix.NFTA_MATCH_NAME).Text(), data.Get(unix.NFTA_MATCH_REV).Number(), data.Get(unix.NFTA_MATCH_INFO))...)
	case "target":
		c.target(data.Get(unix.NFTA_TARGET_NAME).Text(), data.Get(unix.NFTA_TARGET_REV).Number(), data.Get(unix.NFTA_TARGET_INFO))
	default:
		c.statement(name, data)
	}
}

func (c *compiler) statement(name string, data nlattr.Attributes) {
	const counterObject = 1
	switch {
	case name == "reject":
		c.rule.Action = Reject
	case name == "notrack":
		c.change(Rule{Action: untrack})
	case name == "limit":
		// The traffic is taken to stay below the rate.
		c.require(Always.unless(data.Get(unix.NFTA_LIMIT_FLAGS).Number()&unix.NFT_LIMIT_F_INV != 0))
	case slices.Contains([]string{"queue", "nat", "masq", "redir", "tproxy", "synproxy", "fwd"}, name):
		c.rule.Action = Anything
	case slices.Contains([]string{"counter", "log", "last", "flow_offload", "dup"}, name):
	case name == "objref" && data.Get(unix.NFTA_OBJREF_IMM_TYPE).Number() == counterObject:
	default:
		c.loaded = name
		c.require(Unknown("its expression " + name))
		copy(c.registers[:], inNetworkOrder(opaque, registerSize))
	}
}

func (c *compiler) decide(rule *Rule, verdict nlattr.Attributes) {
	switch int32(verdict.Get(unix.NFTA_VERDICT_CODE).Number()) {
	case VerdictAccept:
		rule.Action = Accept
	case VerdictDrop:
		rule.Action = Drop
	case unix.NFT_RETURN:
		rule.Action = Return
	case unix.NFT_JUMP:
		rule.Action, rule.Next = Jump, c.chain(c.home.Beside(verdict.Get(unix.NFTA_VERDICT_CHAIN).Text()))
	case unix.NFT_GOTO:
		rule.Action, rule.Next = Goto, c.chain(c.home.Beside(verdict.Get(unix.NFTA_VERDICT_CHAIN).Text()))
	case unix.NFT_CONTINUE, unix.NFT_BREAK:
	default:
		rule.Action = Anything
	}
}

func (c *compiler) bitwise(data nlattr.Attributes) {
	mask, flip := dataOf(data.Get(unix.NFTA_BITWISE_MASK)), dataOf(data.Get(unix.NFTA_BITWISE_XOR))
	if len(mask) == 0 || len(mask) != len(flip) {
		c.storeOpaque(data.Get(unix.NFTA_BITWISE_DREG))
		return
	}
	value := slices.Clone(c.register(data.Get(unix.NFTA_BITWISE_SREG), len(mask)))
	for i := range value {
		value[i].mask &= mask[i]
		value[i].flip = value[i].flip&mask[i] ^ flip[i]
	}
	c.store(data.Get(unix.NFTA_BITWISE_DREG), value)
}

// access reads something about the packet into a register, or writes it from one. All four kinds number the attribute
// of the register that they fill alike.
func (c *compiler) access(name string, data nlattr.Attributes) {
	var value register
	switch name {
	case "meta":
		value = c.meta(data.Get(unix.NFTA_META_KEY).Number())
	case "ct":
		value = tracking(data.Get(unix.NFTA_CT_KEY).Number())
	case "fib":
		value = route(data.Get(unix.NFTA_FIB_RESULT).Number(), data.Get(unix.NFTA_FIB_FLAGS).Number())
	case "payload":
		var fields header
		switch data.Get(unix.NFTA_PAYLOAD_BASE).Number() {
		case unix.NFT_PAYLOAD_TRANSPORT_HEADER:
			fields = transportHeader
		case unix.NFT_PAYLOAD_NETWORK_HEADER:
			fields = map[int]header{unix.NFPROTO_IPV4: ipv4Header, unix.NFPROTO_IPV6: ipv6Header}[c.family]
		}
		value = fields.load(int(data.Get(unix.NFTA_PAYLOAD_OFFSET).Number()), int(min(data.Get(unix.NFTA_PAYLOAD_LEN).Number(), registerSize)))
	}
	switch to := data.Get(unix.NFTA_META_DREG); {
	case to != nil && len(value) == 0:
		c.storeOpaque(to)
	case to != nil:
		c.store(to, value)
	case len(value) == 0 || value[0].field == opaque || value[0].field == HopLimit:
	case value[0].field == mark:
		c.change(c.register(data.Get(unix.NFTA_META_SREG), 4).asMark())
	case value[0].field == connectionMark:
		c.change(Rule{Action: setConnectionMark})
	default:
		c.change(Rule{Action: Anything, Label: c.rule.Label})
	}
}

func (c *compiler) meta(name uint32) register {
	switch name {
	case unix.NFT_META_NFPROTO:
		return inNetworkOrder(Family, 1)
	case unix.NFT_META_L4PROTO:
		return inNetworkOrder(Protocol, 1)
	case unix.NFT_META_PKTTYPE:
		return inNetworkOrder(packetType, 1)
	case unix.NFT_META_IIFNAME:
		return inNetworkOrder(In, unix.IFNAMSIZ)
	case unix.NFT_META_OIFNAME:
		return inNetworkOrder(Out, unix.IFNAMSIZ)
	case unix.NFT_META_IIF:
		return inHostOrder(inIndex)
	case unix.NFT_META_OIF:
		return inHostOrder(outIndex)
	case unix.NFT_META_MARK:
		return inHostOrder(mark)
	}
	return nil
}

func tracking(name uint32) register {
	switch name {
	case unix.NFT_CT_STATE:
		// To nft, a translation is no state.
		value := inHostOrder(State)
		for i := range value {
			value[i].mask &^= Translated
		}
		return value
	case unix.NFT_CT_STATUS:
		return inHostOrder(status)
	case unix.NFT_CT_MARK:
		return inHostOrder(connectionMark)
	}
	return nil
}

func route(result, flags uint32) register {
	bySource := flags&unix.NFTA_FIB_F_SADDR != 0
	switch {
	case result == unix.NFT_FIB_RESULT_ADDRTYPE && bySource:
		return inHostOrder(SourceType)
	case result == unix.NFT_FIB_RESULT_ADDRTYPE:
		return inHostOrder(DestinationType)
	case result != unix.NFT_FIB_RESULT_OIF || !bySource:
		return nil
	case flags&unix.NFTA_FIB_F_IIF != 0:
		// That is 0 or the packet's own interface, and rules ask only which.
		return inHostOrder(ReversePath)
	}
	return inHostOrder(routable)
}
