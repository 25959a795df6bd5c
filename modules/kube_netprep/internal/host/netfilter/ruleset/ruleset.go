// Package ruleset reads the rules of the host's firewall from the kernel. It starts no program and loads no module.
package ruleset

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
)

// ErrNoNFTables says that nf_tables is not loaded, so that there is no nft rule.
var ErrNoNFTables = errors.New("nf_tables is not loaded")

var families = map[string]uint8{
	"ip": unix.NFPROTO_IPV4, "ip6": unix.NFPROTO_IPV6, "inet": unix.NFPROTO_INET,
	"arp": unix.NFPROTO_ARP, "bridge": unix.NFPROTO_BRIDGE, "netdev": unix.NFPROTO_NETDEV,
}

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
func (r *Reader) BaseChains() ([]rules.ChainName, error) { return netfilter.BaseChains(r.conn) }

// Rule is a rule as a trace names it.
type Rule struct {
	rules.Label
	// Verdict is "reject" or "queue". It is empty for a rule that does neither.
	Verdict string
}

// Rules lists the rules of a chain in order.
func (r *Reader) Rules(chain rules.ChainName) ([]Rule, error) {
	messages, err := (&kernel{conn: r.conn}).list(rules.Query{What: rules.ChainRules, Chain: chain})
	listed := make([]Rule, len(messages))
	for i, message := range messages {
		listed[i].Label = *rules.LabelOf(message, i+1)
		for _, expression := range message.Get(unix.NFTA_RULE_EXPRESSIONS).All() {
			name := expression.Get(unix.NFTA_EXPR_NAME).Text()
			if name == "target" {
				name = expression.Get(unix.NFTA_EXPR_DATA).Get(unix.NFTA_TARGET_NAME).Text()
			}
			listed[i].Verdict = cmp.Or(refusals[name], listed[i].Verdict)
		}
	}
	return listed, err
}

var refusals = map[string]string{"reject": "reject", "REJECT": "reject", "queue": "queue", "NFQUEUE": "queue"}
