package ruleset

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// fewObjects is more than a host has before it holds a cluster's Services.
const fewObjects = 200

// Snapshot reads the rules that packets can meet, of nft and of both back ends of iptables. seen names the base chains
// of nf_tables. kube-proxy's own table is left out: it holds every Service, and refuses only those without an endpoint.
func Snapshot(seen node.Netfilter) rules.Ruleset {
	return Capture(seen, func(list rules.Lister, _ []rules.ChainName) rules.Lister { return list })
}

// Capture is Snapshot with a witness to all that the kernel answers, from which a test can make a dump.
func Capture(seen node.Netfilter, witness func(rules.Lister, []rules.ChainName) rules.Lister) (loaded rules.Ruleset) {
	k := kernel{objects: seen.Objects, legacy: legacyTables{}}
	defer k.legacy.close()
	small := len(seen.Objects) > 0 && len(seen.Objects) <= fewObjects
	legacy, unread := k.legacy.read(small)
	bases := slices.Concat(lists.Where(seen.BaseChains, func(c rules.ChainName) bool { return c.Table != "kube-proxy" }), legacy)
	if len(seen.BaseChains) > 0 || slices.ContainsFunc(seen.Objects, func(o node.Object) bool { return o.Kind == node.KindIPSet }) {
		if k.conn, k.unopened = nfnl.Open(); k.unopened == nil {
			defer k.conn.Close()
		}
	}
	// Chains that are read before and after somebody's commit may together be a ruleset that never was.
	const attempts = 3
	for range attempts {
		before := k.generation(seen)
		if loaded = rules.Load(witness(k.list, bases), bases, small, plainChains(seen, small)...); k.generation(seen) == before {
			break
		}
	}
	if unread != nil {
		loaded.Digest = ""
	}
	return loaded
}

// plainChains are the chains of iptables' tables that no packet enters by a hook.
func plainChains(seen node.Netfilter, small bool) (chains []rules.ChainName) {
	for _, o := range seen.Objects {
		if small && o.Kind == node.KindChain && !o.Legacy && !slices.ContainsFunc(seen.BaseChains, func(b rules.ChainName) bool {
			return b.Family == o.Family && b.Table == o.Table && b.Name == o.Name
		}) {
			chains = append(chains, rules.ChainName{Family: o.Family, Table: o.Table, Name: o.Name, Program: o.Family + "tables"})
		}
	}
	return chains
}

// kernel answers the queries of one snapshot.
type kernel struct {
	conn     *nfnl.Conn
	unopened error
	objects  []node.Object
	legacy   legacyTables
	// ipsets holds their names by the numbers that rules use.
	ipsets map[string]string
}

func (k *kernel) generation(seen node.Netfilter) (generation uint32) {
	if k.conn != nil && len(seen.BaseChains) > 0 {
		generation, _ = k.conn.Generation()
	}
	return generation
}

func (k *kernel) list(q rules.Query) ([]nfnl.Attributes, error) {
	// Every kind of message names the table by the same attribute, and the chain or the set by the next.
	request := nfnl.NFTables(unix.NFT_MSG_GETRULE, families[q.Chain.Family],
		nfnl.Attributes{}.WithText(unix.NFTA_RULE_TABLE, q.Chain.Table).WithText(unix.NFTA_RULE_CHAIN, cmp.Or(q.Set, q.Chain.Name)))
	switch {
	case q.Chain.IsLegacy():
		return k.legacy.list(q.Chain), nil
	case k.conn == nil:
		return nil, cmp.Or(k.unopened, ErrNoNFTables)
	case q.What == rules.SetHeader:
		request.Command = unix.NFT_MSG_GETSET
		header, err := k.conn.Ask(request)
		return []nfnl.Attributes{header}, err
	case q.What == rules.SetElements:
		request.Command = unix.NFT_MSG_GETSETELEM
	case q.What == rules.IPSet:
		request = nfnl.Message{Subsystem: unix.NFNL_SUBSYS_IPSET, Command: nl.IPSET_CMD_LIST, Family: unix.AF_INET}
		request.Attributes = nfnl.Attributes{}.With(nl.IPSET_ATTR_PROTOCOL, []byte{nl.IPSET_PROTOCOL}).WithText(nl.IPSET_ATTR_SETNAME, k.ipsetName(q.Set))
	}
	return nfnl.Dump(k.conn, request, func(m nfnl.Message) (nfnl.Attributes, bool) { return slices.Clone(m.Attributes), true })
}

func (k *kernel) ipsetName(number string) string {
	if k.ipsets == nil {
		k.ipsets = map[string]string{}
		for _, o := range k.objects {
			if o.Kind != node.KindIPSet {
				continue
			}
			if n, err := xtables.SetNumber(o.Name); err == nil {
				k.ipsets[strconv.Itoa(int(n))] = o.Name
			}
		}
	}
	return k.ipsets[number]
}
