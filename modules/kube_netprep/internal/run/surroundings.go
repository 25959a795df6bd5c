package run

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/probe/search"
	"kube_netprep/modules/kube_netprep/internal/timeline"
)

// withSurroundings returns the record with the node's addresses and what the resolver says, for later runs to judge by.
// Like the outcome of a test, that is no change to the host.
func (h *host) withSurroundings(p *plan.Plan, changed bool) node.Record {
	facts, record := p.Facts, p.Facts.Record
	if h.Check || h.Options.Resets() || p.Refused() || !facts.Files[node.StateFile].Exists || facts.Image || facts.RecordError != "" || facts.Network.Unreadable != "" {
		return record
	}
	record.Addresses = p.AddressesToRecord(facts)
	if domains := p.SearchDomains(facts); h.searchIsDue(domains, record.SearchAnswers, changed) {
		h.Log.Time(timeline.Test, "the search domains, at the host's resolver", func() { record.SearchAnswers = search.Ask(p.PodResolver(p.Facts).Servers, domains) })
	}
	return record
}

// searchIsDue asks again after a wildcard, since that can be mended on the name server with no trace on the host.
func (h *host) searchIsDue(domains []string, known []node.SearchAnswer, changed bool) bool {
	if len(domains) == 0 || h.Options.Verify == "never" {
		return false
	}
	wildcard := slices.ContainsFunc(known, func(a node.SearchAnswer) bool { return a.Address.IsValid() })
	return h.Options.Verify == "always" || changed || wildcard && !slices.Contains(h.Options.IgnoreFindings, finding.ResolverUnusable) ||
		!slices.Equal(domains, lists.Map(known, func(a node.SearchAnswer) string { return a.Domain }))
}
