// Package verdict sums up a report about several hosts: it applies the waivers, and says whether all is well.
package verdict

import (
	"cmp"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/advice"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/result"
)

// Finding is one cause, on any number of hosts.
type Finding struct {
	Code node.Code `json:"code"`
	// Severity is the usual one of the code, where it is left empty.
	Severity node.Severity `json:"severity"`
	Message  string        `json:"message"`
	Fix      string        `json:"fix"`
	Hosts    []string      `json:"hosts"`
}

// Draft is a report that is yet to be judged.
type Draft struct {
	Findings []Finding    `json:"findings"`
	Checks   []node.Check `json:"checks"`
	// Topics holds the topic of each untested check by its name, since JSON does not carry it in the check.
	Topics map[string]string `json:"topics"`
	// InUse says that a cluster runs on the hosts, whose pods the draft does not cover.
	InUse bool `json:"in_use"`
	// Waivers holds each host's ignore_findings.
	Waivers map[string][]node.Code `json:"waivers"`
}

// Verdict is the judged report.
type Verdict struct {
	OK       bool         `json:"ok"`
	Findings []Finding    `json:"findings"`
	Checks   []node.Check `json:"checks"`
	// Untested is the report's last line. It is empty when nothing was left out.
	Untested string `json:"untested"`
}

// Of judges a draft. A finding is waived when each of its hosts waives it. Errors come first, and keep their order.
func Of(draft Draft) Verdict {
	v := Verdict{OK: true, Findings: []Finding{}, Checks: append([]node.Check{}, draft.Checks...)}
	for _, f := range draft.Findings {
		f.Severity, f.Hosts = cmp.Or(f.Severity, finding.Of(f.Code).Severity, node.Error), append([]string{}, f.Hosts...)
		if len(f.Hosts) > 0 && !slices.ContainsFunc(f.Hosts, func(host string) bool { return !slices.Contains(draft.Waivers[host], f.Code) }) {
			f.Severity = node.Info
		}
		v.OK, v.Findings = v.OK && f.Severity != node.Error, append(v.Findings, f)
	}
	ranks := []node.Severity{node.Error, node.Warning, node.Info}
	slices.SortStableFunc(v.Findings, func(a, b Finding) int { return slices.Index(ranks, a.Severity) - slices.Index(ranks, b.Severity) })
	if draft.InUse {
		v.Checks = append(v.Checks, node.Check{Name: "cluster/pods", Outcome: node.Untested, Topic: advice.DoctorsTopic, Reason: "only the doctor tests the pods and Services that run"})
	}
	v.Untested = result.Untested(lists.Map(v.Checks, func(c node.Check) node.Check {
		c.Topic = cmp.Or(c.Topic, draft.Topics[c.Name])
		return c
	}))
	return v
}
