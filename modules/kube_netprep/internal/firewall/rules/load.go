package rules

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"math"
	"slices"

	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/format/nlattr"
)

// Query asks a kernel for one list.
type Query struct {
	What Listing
	// Chain holds the rules. For a set, it is one in the set's table.
	Chain ChainName
	// Set is the name of an nft set, or the number of an ipset.
	Set string
}

// Listing is a kind of list.
type Listing string

// The lists. Each is the attributes of the kernel's netlink messages. Legacy rules are written in the same way.
const (
	ChainRules  Listing = "rules"
	SetHeader   Listing = "set"
	SetElements Listing = "elements"
	IPSet       Listing = "ipset"
)

// Lister answers for a kernel, or from a dump of one.
type Lister func(Query) ([]nlattr.Attributes, error)

type loader struct {
	list    Lister
	chains  map[ChainName]*Chain
	sets    map[setUse]Condition
	digest  hash.Hash
	native  []NativeRule
	hasGaps bool
}

// Load reads the base chains and all that they lead to. The chains that translate addresses hold every Service of a
// cluster, and decide nothing here. So they are followed only with small, which also has further chains searched for
// native rules.
func Load(list Lister, bases []ChainName, small bool, further ...ChainName) Ruleset {
	l := loader{list: list, chains: map[ChainName]*Chain{}, sets: map[setUse]Condition{}, digest: sha256.New()}
	var loaded Ruleset
	for _, name := range bases {
		_, _ = fmt.Fprintf(l.digest, "%#v", name)
		if name.Translates && !small {
			l.read(name, func(*Label, nlattr.Attributes) {})
		} else {
			loaded.Bases = append(loaded.Bases, Base{ChainName: name, Rules: l.chain(name)})
		}
	}
	for _, name := range further {
		if small && l.chains[name] == nil {
			l.read(name, func(*Label, nlattr.Attributes) {})
		}
	}
	if loaded.Native = l.native; !l.hasGaps {
		loaded.Digest = fmt.Sprintf("%x", l.digest.Sum(nil))
	}
	return loaded
}

func (l *loader) ask(q Query) ([]nlattr.Attributes, bool) {
	messages, err := l.list(q)
	l.hasGaps = l.hasGaps || err != nil
	return messages, err == nil
}

func (l *loader) chain(name ChainName) *Chain {
	if chain := l.chains[name]; chain != nil {
		return chain
	}
	chain := &Chain{Name: name.Name}
	l.chains[name] = chain
	if !l.read(name, func(label *Label, expressions nlattr.Attributes) {
		chain.Rules = append(chain.Rules, l.compile(name, label, expressions))
	}) {
		chain.Rules = []*Rule{{Action: Anything, Label: &Label{Origin: name.String() + ", which could not be read"}}}
	}
	return chain
}

// read hands over each rule of a chain, and reports whether it could be listed.
func (l *loader) read(chain ChainName, visit func(*Label, nlattr.Attributes)) bool {
	messages, listed := l.ask(Query{What: ChainRules, Chain: chain})
	for i, message := range messages {
		label := LabelOf(message, i+1)
		expressions, native := message.Get(unix.NFTA_RULE_EXPRESSIONS), ""
		_, _ = l.digest.Write([]byte(chain.Name))
		for _, expression := range expressions.All() {
			name := expression.Get(unix.NFTA_EXPR_NAME).Text()
			if name != "counter" && name != "last" && name != "quota" {
				_, _ = l.digest.Write(expression)
			}
			if native == "" && chain.OfIPTables() && !knownToIPTables(name, expression.Get(unix.NFTA_EXPR_DATA)) {
				native = name
				l.native = append(l.native, NativeRule{Chain: chain, Handle: label.Handle, Expression: name})
			}
		}
		visit(label, expressions)
		// A long chain is not held twice.
		messages[i] = nil
	}
	return listed
}

// LabelOf names the rule in a message of the kernel.
func LabelOf(rule nlattr.Attributes, position int) *Label {
	label := &Label{Handle: rule.Get(unix.NFTA_RULE_HANDLE).Number64(), Position: position}
	if notes := rule.Get(unix.NFTA_RULE_USERDATA); notes != nil {
		// The library slices before it checks a length, and other programs store anything here.
		label.Comment, _ = userdata.GetString(slices.Grow(slices.Clip(notes), math.MaxUint8), userdata.TypeComment)
	}
	for _, expression := range rule.Get(unix.NFTA_RULE_EXPRESSIONS).All() {
		if data := expression.Get(unix.NFTA_EXPR_DATA); expression.Get(unix.NFTA_EXPR_NAME).Text() == "match" && data.Get(unix.NFTA_MATCH_NAME).Text() == "comment" {
			label.Comment = unix.ByteSliceToString(data.Get(unix.NFTA_MATCH_INFO))
		}
	}
	return label
}

// knownToIPTables reports whether iptables 1.8.11 accepts a table with such an expression.
func knownToIPTables(name string, data nlattr.Attributes) bool {
	switch name {
	case "match", "target", "payload", "meta", "cmp", "bitwise", "counter", "immediate", "lookup", "range":
		return true
	case "limit":
		return data.Get(unix.NFTA_LIMIT_TYPE).Number() == unix.NFT_LIMIT_PKTS && data.Get(unix.NFTA_LIMIT_FLAGS).Number() == 0
	case "log":
		return data.Get(unix.NFTA_LOG_GROUP) != nil
	}
	return false
}
