package ufw

import (
	"strings"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Missing returns those of our openings that the kernel lacks. It says nothing of a chain that is not loaded at all.
func Missing(ours []node.Opening, live []rules.Base) []node.Opening {
	if len(ours) == 0 {
		return nil
	}
	loaded := map[string]map[rules.Shape]bool{}
	for _, base := range live {
		base.Reaches(func(r *rules.Rule) bool {
			if r.Next != nil && strings.HasPrefix(r.Next.Name, "ufw") && len(loaded[r.Next.Name]) == 0 {
				loaded[r.Next.Name] = map[rules.Shape]bool{}
				for _, rule := range r.Next.Rules {
					loaded[r.Next.Name][rule.Shape(base.Family == "ip6")] = true
				}
			}
			return false
		})
	}
	reader := table{Config: Config{Number: func(string, string) string { return "" }}}
	return lists.Where(ours, func(o node.Opening) bool {
		shapes := loaded[ChainOf(o)]
		return shapes != nil && !shapes[reader.rule(splitQuoted(Rule(o))[2:]).Shape(o.IPv6)]
	})
}
