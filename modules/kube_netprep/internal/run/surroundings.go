package run

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/engine"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/probe/search"
	"kube_netprep/modules/kube_netprep/internal/timeline"
)

// noteSurroundings records the node's addresses and what the resolver says, for later runs to judge by. Like the outcome
// of a test, that is no change to the host.
func (h *host) noteSurroundings(course *engine.Run) {
	p := course.Last
	facts, before := *p.Facts, p.Facts.Record
	if p.Refused() || !facts.Files[node.StateFile].Exists || facts.Image || facts.RecordError != "" || facts.Network.Unreadable != "" {
		return
	}
	facts.Record.Addresses = p.AddressesToRecord(p.Facts)
	if domains := p.SearchDomains(p.Facts); h.searchIsDue(domains, before.SearchAnswers, len(course.Done) > 0) {
		h.Log.Time(timeline.Test, "the search domains, at the host's resolver", func() { facts.Record.SearchAnswers = search.Ask(domains) })
	}
	if slices.Equal(facts.Record.Addresses, before.Addresses) && slices.Equal(facts.Record.SearchAnswers, before.SearchAnswers) {
		return
	}
	// What cannot be recorded is found out again by the next run.
	_ = state.Write(facts.Record)
	course.Last = plan.Make(h.Options, &facts)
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
