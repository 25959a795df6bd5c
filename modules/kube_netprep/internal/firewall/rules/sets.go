package rules

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/format/nlattr"
)

// What golang.org/x/sys lacks about the elements of a set.
const elementKeyEnd, elementCatchAll = 10, 2

// setUse is a set with the fields that are looked up in it. Rules with the same use share one condition.
type setUse struct{ family, table, set, fields string }

// element is one of an nft set. With open, last is the first value that it no longer holds.
type element struct {
	first, last    []byte
	open, catchAll bool
	verdict        nlattr.Attributes
}

func (c *compiler) lookup(data nlattr.Attributes) {
	name, to := data.Get(unix.NFTA_LOOKUP_SET).Text(), data.Get(unix.NFTA_LOOKUP_DREG)
	isVerdictMap := to != nil && to.Number() == unix.NFT_REG_VERDICT
	headers, listed := c.ask(Query{What: SetHeader, Chain: c.home.Beside(""), Set: name})
	if !listed || len(headers) == 0 {
		c.rule.Action = Anything
		return
	}
	cells := c.register(data.Get(unix.NFTA_LOOKUP_SREG), int(headers[0].Get(unix.NFTA_SET_KEY_LEN).Number()))
	intervals := headers[0].Get(unix.NFTA_SET_FLAGS).Number()&unix.NFT_SET_INTERVAL != 0
	use := setUse{c.home.Family, c.home.Table, name, fmt.Sprint(cells)}
	member, again := c.sets[use]
	if !again || isVerdictMap {
		elements, listed := c.elements(name, len(cells), intervals)
		holding := func(elements ...element) Condition {
			if !listed || cells.isOpaque() || len(cells.keys()) == 0 || intervals && !cells.isOrdered() {
				return Unknown("its expression " + c.loaded)
			}
			return cells.among(elements)
		}
		if isVerdictMap {
			c.branch(elements, holding, listed)
			return
		}
		member = holding(elements...)
		c.sets[use] = member
	}
	c.require(member.unless(data.Get(unix.NFTA_LOOKUP_FLAGS).Number()&unix.NFT_LOOKUP_F_INV != 0))
	if to != nil {
		c.loaded = "map"
		c.storeOpaque(to)
	}
}

// branch makes a rule of each element of a verdict map.
func (c *compiler) branch(elements []element, holding func(...element) Condition, listed bool) {
	if c.rule.Action, c.rule.Next = Try, (&Chain{}); !listed {
		c.rule.Action = Anything
	}
	for _, e := range elements {
		rule := &Rule{When: []Condition{holding(e)}, Label: c.rule.Label}
		c.decide(rule, e.verdict)
		c.rule.Next.Rules = append(c.rule.Next.Rules, rule)
	}
}

func (r register) among(elements []element) Condition {
	var rows []Span
	for _, e := range elements {
		if e.catchAll {
			return Always
		}
		if rows = r.appendRow(rows, e.first, e.last); e.open {
			rows[len(rows)-1].Last = rows[len(rows)-1].Last.previous()
		}
	}
	return inRows(r.keys(), rows)
}

// elements are in rising order, with the one that catches all the rest at the end.
func (c *compiler) elements(set string, size int, intervals bool) (elements []element, listed bool) {
	messages, listed := c.ask(Query{What: SetElements, Chain: c.home.Beside(""), Set: set})
	var edges, last []element
	for _, message := range messages {
		for _, raw := range message.Get(unix.NFTA_SET_ELEM_LIST_ELEMENTS).All() {
			flags := raw.Get(unix.NFTA_SET_ELEM_FLAGS).Number()
			e := element{
				first: dataOf(raw.Get(unix.NFTA_SET_ELEM_KEY)), last: dataOf(raw.Get(elementKeyEnd)), open: flags&unix.NFT_SET_ELEM_INTERVAL_END != 0,
				catchAll: flags&elementCatchAll != 0, verdict: raw.Get(unix.NFTA_SET_ELEM_DATA).Get(unix.NFTA_DATA_VERDICT),
			}
			if e.catchAll {
				last = append(last, e)
			} else if len(e.first) == size {
				edges = append(edges, e)
			}
		}
	}
	// An interval is listed as its start and its end. One may end where the next starts.
	rank := map[bool]int{true: 0, false: 1}
	slices.SortFunc(edges, func(a, b element) int { return cmp.Or(bytes.Compare(a.first, b.first), rank[a.open]-rank[b.open]) })
	for i, e := range edges {
		switch {
		case e.open:
			continue
		case len(e.last) == size:
		case !intervals || edges[max(i-1, 0)].last != nil:
			e.last = e.first
		case i+1 < len(edges):
			e.last, e.open = edges[i+1].first, true
		default:
			e.last = slices.Repeat([]byte{0xff}, size)
		}
		elements = append(elements, e)
	}
	elements = append(elements, last...)
	for _, e := range elements {
		_, _ = c.digest.Write(slices.Concat(e.first, e.last, e.verdict))
	}
	return elements, listed
}

// ipset is iptables' match set. fromSource has a bit for each part of an entry, which says whether that is the source's.
func (c *compiler) ipset(index uint16, parts, fromSource uint8) Condition {
	use := setUse{set: strconv.Itoa(int(index)), fields: fmt.Sprint(parts, fromSource)}
	if member, again := c.sets[use]; again {
		return member
	}
	messages, listed := c.ask(Query{What: IPSet, Set: use.set})
	member := Unknown("an ipset that could not be read")
	if listed && len(messages) > 0 {
		member = c.ipsetMembers(messages, int(parts), fromSource)
	}
	c.sets[use] = member
	return member
}

func (c *compiler) ipsetMembers(messages []nlattr.Attributes, parts int, fromSource uint8) Condition {
	kind := messages[0].Get(nl.IPSET_ATTR_TYPENAME).Text()
	_, shape, _ := strings.Cut(kind, ":")
	side := func(part int, source, destination Field) key {
		if fromSource&(1<<part) != 0 {
			return key{source, allBits}
		}
		return key{destination, allBits}
	}
	keys := []key{side(0, Source, Destination)}
	followed := parts > strings.Count(shape, ",") && messages[0].Get(nl.IPSET_ATTR_DATA).Get(nl.IPSET_ATTR_NETMASK) == nil
	switch shape {
	case "ip", "net":
	case "port":
		keys = []key{side(0, SourcePort, DestinationPort)}
	case "ip,port", "net,port":
		keys = append(keys, key{Protocol, allBits}, side(1, SourcePort, DestinationPort))
	default:
		followed = false
	}
	var rows []Span
	for _, message := range messages {
		for _, entry := range message.Get(nl.IPSET_ATTR_ADT).All() {
			followed = followed && entry.Get(nl.IPSET_ATTR_CADT_FLAGS).Number()&nl.IPSET_FLAG_NOMATCH == 0
			rows = append(rows, ipsetRow(entry, keys)...)
		}
	}
	if !followed && len(rows) > 0 {
		// Its entries can change what packets do while the digest stays the same.
		c.hasGaps = true
		return Unknown("the ipset " + strconv.Quote(messages[0].Get(nl.IPSET_ATTR_SETNAME).Text()))
	}
	// A hash lists its entries in another order after each boot.
	var sum Value
	for _, span := range rows {
		sum = Value{sum.high + span.First.high*31 + span.Last.high, sum.low + span.First.low*31 + span.Last.low}
	}
	_, _ = fmt.Fprint(c.digest, sum)
	return inRows(keys, rows)
}

func ipsetRow(entry nlattr.Attributes, keys []key) (row []Span) {
	smallNumber := func(kind uint16) (n int) {
		for _, b := range entry.Get(kind) {
			n = n<<8 | int(b)
		}
		return n
	}
	for _, k := range keys {
		switch k.field {
		case Source, Destination:
			var network netip.Prefix
			for _, raw := range entry.Get(nl.IPSET_ATTR_IP).All() {
				address, _ := netip.AddrFromSlice(raw)
				network = netip.PrefixFrom(address, cmp.Or(smallNumber(nl.IPSET_ATTR_CIDR), address.BitLen()))
			}
			row = append(row, NetworkSpan(network))
		case Protocol:
			row = append(row, only(number(smallNumber(nl.IPSET_ATTR_PROTO))))
		default:
			row = append(row, only(number(smallNumber(nl.IPSET_ATTR_PORT))))
		}
	}
	return row
}
