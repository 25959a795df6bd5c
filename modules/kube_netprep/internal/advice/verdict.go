package advice

import (
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// verdict is a check with the finding that it gives, so that the two cannot disagree.
type verdict struct {
	node.Check
	findings []node.Finding
}

// subject is the name of a check, and its topic in the last line of a report.
type subject struct{ name, topic string }

func (s subject) verdict(outcome node.CheckOutcome, reason string, findings ...node.Finding) verdict {
	return verdict{node.Check{Name: s.name, Outcome: outcome, Reason: reason, Topic: s.topic}, findings}
}

func (s subject) passed(reason string) verdict   { return s.verdict(node.Passed, reason) }
func (s subject) untested(reason string) verdict { return s.verdict(node.Untested, reason) }
func (s subject) failed(f node.Finding) verdict  { return s.verdict(node.Failed, f.Message, f) }

// judges are about the cluster that the installer will really build on this host.
var judges = []func(host) []verdict{kubeletAddress, tunnelAddress, steadyAddress, clientReplies, nameServers, searchDomains}

func verdicts(h host) (all []verdict) {
	switch {
	case h.EtcdOnly:
		return nil
	case h.facts.Image:
		return []verdict{subject{"host/addresses-and-resolver", "the addresses and the resolver"}.untested("an image gets them when it boots")}
	}
	for _, judge := range judges {
		all = append(all, judge(h)...)
	}
	return all
}

func findingsOfVerdicts(h host) (findings []node.Finding) {
	for _, v := range verdicts(h) {
		findings = append(findings, v.findings...)
	}
	return findings
}

func checksOfVerdicts(h host) []node.Check {
	return lists.Map(verdicts(h), func(v verdict) node.Check { return v.Check })
}
