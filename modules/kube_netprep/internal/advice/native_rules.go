package advice

import (
	"fmt"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// nativeRules names the rules that make iptables fail on its own tables.
func nativeRules(h host) (found []node.Finding) {
	native := lists.Where(h.facts.Rules.Native, func(r rules.NativeRule) bool {
		return r.Chain.Family == "ip" && h.Options.IPv4 || r.Chain.Family == "ip6" && h.Options.IPv6
	})
	for _, group := range lists.GroupBy(native, func(r rules.NativeRule) string { return r.Chain.Family + " " + r.Chain.Table }) {
		chain := group[0].Chain
		var users []string
		required := false
		for _, row := range h.Components {
			if slices.Contains(row.IPTables, chain.Table) {
				users, required = lists.Union(users, row.Name), required || row.Loses == ""
			}
		}
		if len(users) == 0 || h.Supply.LegacyIPTables() {
			continue
		}
		f := finding.New(finding.IPTablesIncompatible, chain.Family+" "+chain.Table,
			fmt.Sprintf("%s cannot list its table %s, which %s: it holds %s, written with nft. See: %s",
				chain.Program, chain.Table, words.WhoNeeds(users), words.AFew(group), words.Command("nft", "-a", "list", "table", chain.Family, chain.Table)),
			"write such rules with "+chain.Program+", or move them to a table of your own such as inet firewall. "+
				"Do that in the file that loads them at boot too, and then delete them here by their handles.")
		// iptables can pass over some of them while it looks for one rule in a chain, but not over these.
		if required && slices.ContainsFunc(group, func(r rules.NativeRule) bool {
			return r.Chain.Hook != "" && (r.Expression == "ct" || r.Expression == "fib")
		}) {
			f = f.Blocking()
		}
		found = append(found, f)
	}
	return found
}
