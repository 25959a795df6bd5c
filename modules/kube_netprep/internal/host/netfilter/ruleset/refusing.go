package ruleset

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/nfnl"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/xtables"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Path is the way of some packets through the host.
type Path struct {
	IPv6  bool
	Hooks []node.Hook
}

func (p Path) family() xtables.Family {
	if p.IPv6 {
		return xtables.IPv6
	}
	return xtables.IPv4
}

// Refusing lists the base chains on a path that can drop or reject a packet, by their policy or by a rule in or below them.
func (r *Reader) Refusing(path Path) ([]node.FilterChain, error) {
	chains, err := r.BaseChains()
	return slices.DeleteFunc(chains, func(base node.FilterChain) bool {
		if !slices.Contains(path.Hooks, base.Hook) || base.Family != "inet" && base.Family != path.family().Name {
			return true
		}
		return !base.DropPolicy && !reaches(base.Name, func(name string) (refuses bool, jumps []string) {
			rules, unread := r.Rules(Beside(base, name))
			for _, rule := range rules {
				refuses = refuses || rule.Verdict != "" || rule.Mapped
				if rule.Jump != "" {
					jumps = append(jumps, rule.Jump)
				}
			}
			return refuses || unread != nil, jumps
		})
	}), err
}

// RefusingLegacy is Refusing for the legacy iptables back end. It leaves out a table that cannot be read.
func RefusingLegacy(path Path) []node.FilterChain {
	var chains []node.FilterChain
	family := path.family()
	for _, name := range legacyTables(family) {
		table, err := family.Read(name)
		if err != nil {
			continue
		}
		byName := map[string]xtables.Chain{}
		for _, c := range table.Chains {
			byName[c.Name] = c
		}
		inspect := func(name string) (bool, []string) { return table.Refuses(byName[name]), table.Jumps(byName[name]) }
		for _, c := range table.Chains {
			if hook := node.Hook(strings.ToLower(c.Name)); c.BuiltIn && slices.Contains(path.Hooks, hook) && reaches(c.Name, inspect) {
				chains = append(chains, node.FilterChain{
					Family: family.Name, Table: name, Name: c.Name, Program: family.Name + "tables-legacy", Hook: hook, DropPolicy: c.Drops,
				})
			}
		}
		table.Close()
	}
	return chains
}

// PolicyPackets is how many packets have reached the policy of a built-in chain of iptables, if that is counted.
func PolicyPackets(chain node.FilterChain) (packets uint64, counted bool) {
	if strings.HasSuffix(chain.Program, "-legacy") {
		table, err := Path{IPv6: chain.Family == "ip6"}.family().Read(chain.Table)
		if err != nil {
			return 0, false
		}
		defer table.Close()
		i := slices.IndexFunc(table.Chains, func(c xtables.Chain) bool { return c.Name == chain.Name })
		return table.PolicyPackets(table.Chains[max(i, 0)]), i >= 0
	}
	r, err := Open()
	if err != nil {
		return 0, false
	}
	defer r.Close()
	answer, _ := r.conn.Ask(nfnl.NFTables(unix.NFT_MSG_GETCHAIN, families[chain.Family],
		nfnl.Attributes{}.WithText(unix.NFTA_CHAIN_TABLE, chain.Table).WithText(unix.NFTA_CHAIN_NAME, chain.Name)))
	counter := answer.Get(unix.NFTA_CHAIN_COUNTERS).Get(unix.NFTA_COUNTER_PACKETS)
	return Number64(counter), counter != nil
}

// legacyTables lists those that exist. Reading any other would create it.
func legacyTables(family xtables.Family) []string {
	names, _ := os.ReadFile(strings.Replace(family.TablesFile, "/proc/", "/proc/thread-self/", 1))
	return slices.Sorted(strings.FieldsSeq(string(names)))
}

// reaches reports whether inspect finds something in a chain or in one that it leads to.
func reaches(start string, inspect func(chain string) (found bool, jumps []string)) bool {
	seen := map[string]bool{start: true}
	for queue := []string{start}; len(queue) > 0; queue = queue[1:] {
		found, jumps := inspect(queue[0])
		if found {
			return true
		}
		for _, next := range jumps {
			if !seen[next] {
				seen[next], queue = true, append(queue, next)
			}
		}
	}
	return false
}
