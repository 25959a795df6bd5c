// Package ruleset reads the rules of the host's firewall, as far as is needed to name one. It starts no program and
// loads no module.
package ruleset

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// ErrNoNFTables says that nf_tables is not loaded, so that there is no nft rule.
var ErrNoNFTables = errors.New("nf_tables is not loaded")

// The verdicts of linux/netfilter.h.
const (
	VerdictDrop   = 0
	verdictAccept = 1
	VerdictQueue  = 3
)

var (
	families = map[string]uint8{
		"ip": unix.NFPROTO_IPV4, "ip6": unix.NFPROTO_IPV6, "inet": unix.NFPROTO_INET,
		"arp": unix.NFPROTO_ARP, "bridge": unix.NFPROTO_BRIDGE, "netdev": unix.NFPROTO_NETDEV,
	}
	// harmlessTargets are those of iptables after which a packet goes on to the next rule.
	harmlessTargets = []string{"LOG", "NFLOG", "MARK", "CONNMARK", "TCPMSS", "CHECKSUM"}
)

// FamilyName is nft's word for the number of a family.
func FamilyName(number uint8) string {
	for name, known := range families {
		if known == number {
			return name
		}
	}
	return ""
}

// Reader reads nf_tables, in the network namespace of the thread that opened it.
type Reader struct{ conn *nfnl.Conn }

// Open returns ErrNoNFTables where asking would load the module.
func Open() (*Reader, error) {
	if !netfilter.NFTablesIsLive() {
		return nil, ErrNoNFTables
	}
	conn, err := nfnl.Open()
	if err != nil {
		return nil, err
	}
	if _, err = conn.Generation(); err != nil {
		conn.Close()
		if errors.Is(err, unix.EINVAL) {
			return nil, ErrNoNFTables
		}
		return nil, err
	}
	return &Reader{conn: conn}, nil
}

// Close releases the socket.
func (r *Reader) Close() { r.conn.Close() }

// BaseChains lists the chains that IP packets enter by a hook.
func (r *Reader) BaseChains() ([]node.FilterChain, error) { return netfilter.BaseChains(r.conn) }

// Beside returns the chain of that name that base, or a chain below it, jumps to.
func Beside(base node.FilterChain, name string) node.FilterChain {
	if name == base.Name {
		return base
	}
	return node.FilterChain{Family: base.Family, Table: base.Table, Name: name, Program: base.Program}
}

// Rule is what a rule does to the packets that it matches.
type Rule struct {
	Handle  uint64
	Comment string
	// Verdict is "drop", "reject" or "queue". It is empty for a rule that does none of them.
	Verdict string
	// Jump is the chain that it jumps or goes to.
	Jump string
	// Leaves says that the packet does not come back to the next rule, as with return and goto.
	Leaves bool
	// Accepts is also set for what may act like an accept, such as an address translation.
	Accepts bool
	// Mapped says that it takes its verdict from a map.
	Mapped bool
	// Native is the first of its expressions that iptables cannot read.
	Native string

	expressions nfnl.Attributes
}

// Rules lists the rules of a chain in order.
func (r *Reader) Rules(chain node.FilterChain) ([]Rule, error) {
	which := nfnl.Attributes{}.WithText(unix.NFTA_RULE_TABLE, chain.Table).WithText(unix.NFTA_RULE_CHAIN, chain.Name)
	return nfnl.Dump(r.conn, nfnl.NFTables(unix.NFT_MSG_GETRULE, families[chain.Family], which), func(m nfnl.Message) (Rule, bool) {
		return parseRule(m.Attributes), true
	})
}

// Number64 reads a value as a 64-bit number in network byte order. A missing one is 0.
func Number64(value nfnl.Attributes) uint64 {
	if len(value) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64(value)
}

func parseRule(attributes nfnl.Attributes) Rule {
	rule := Rule{Handle: Number64(attributes.Get(unix.NFTA_RULE_HANDLE))}
	// The library slices before it checks a length, and other programs store anything here.
	rule.Comment, _ = userdata.GetString(slices.Grow(attributes.Get(unix.NFTA_RULE_USERDATA), math.MaxUint8), userdata.TypeComment)
	rule.expressions = slices.Clone(attributes.Get(unix.NFTA_RULE_EXPRESSIONS))
	for _, expression := range rule.expressions.All() {
		name, data := expression.Get(unix.NFTA_EXPR_NAME).Text(), expression.Get(unix.NFTA_EXPR_DATA)
		if rule.Native == "" && !knownToIPTables(name, data) {
			rule.Native = name
		}
		switch name {
		case "reject", "queue":
			rule.Verdict = name
		case "target":
			target := data.Get(unix.NFTA_TARGET_NAME).Text()
			rule.Verdict = map[string]string{"REJECT": "reject", "NFQUEUE": "queue"}[target]
			rule.Accepts = rule.Verdict == "" && !slices.Contains(harmlessTargets, target)
		case "nat", "masq", "redir", "synproxy":
			rule.Accepts = true
		case "match":
			if data.Get(unix.NFTA_MATCH_NAME).Text() == "comment" {
				rule.Comment = unix.ByteSliceToString(data.Get(unix.NFTA_MATCH_INFO))
			}
		case "lookup":
			register := data.Get(unix.NFTA_LOOKUP_DREG)
			rule.Mapped = rule.Mapped || register != nil && register.Number() == unix.NFT_REG_VERDICT
		case "immediate":
			verdict := data.Get(unix.NFTA_IMMEDIATE_DATA).Get(unix.NFTA_DATA_VERDICT)
			rule.Jump = verdict.Get(unix.NFTA_VERDICT_CHAIN).Text()
			code := int32(verdict.Get(unix.NFTA_VERDICT_CODE).Number())
			rule.Accepts, rule.Leaves = code == verdictAccept, code == unix.NFT_RETURN || code == unix.NFT_GOTO
			if verdict != nil && code == VerdictDrop {
				rule.Verdict = "drop"
			}
		}
	}
	return rule
}
