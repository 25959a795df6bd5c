package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/engine"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
	"kube_netprep/modules/kube_netprep/internal/result"
	"kube_netprep/modules/kube_netprep/internal/step"
)

type (
	args   = pt.Args
	traits = []pt.Trait
	list   = []string
)

func decide(t *testing.T, given args, host ...pt.Trait) *plan.Plan {
	t.Helper()
	return plan.Make(pt.Options(t, given), pt.Host(host...))
}

// findingCase lists every finding that a host gets, as "severity code", and words that they must hold between them.
type findingCase struct {
	name     string
	args     args
	host     traits
	findings list
	words    list
}

func checkFindings(t *testing.T, cases []findingCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			var got list
			text := ""
			for _, f := range decide(t, c.args, c.host...).Findings {
				got = append(got, string(f.Severity)+" "+string(f.Code))
				text += f.Subject + " | " + f.Message + " | " + f.Fix + "\n"
				assert.NotContains(t, list{f.Subject, f.Message, f.Fix}, "")
			}
			assert.Equal(t, c.findings, got, text)
			for _, word := range c.words {
				assert.Contains(t, text, word)
			}
		})
	}
}

// outcome is what check mode would return for the plan.
func outcome(p *plan.Plan) *result.Outcome {
	return result.Of(result.Run{Run: &engine.Run{Last: p}, Check: true}, false).Outcome
}

func stepsOf(p *plan.Plan, resource step.Resource) (names list) {
	for _, s := range p.Steps {
		if s.Resource() == resource {
			names = append(names, s.Action().Name)
		}
	}
	return names
}

// finalRecord is the last that the plan saves.
func finalRecord(p *plan.Plan) (record node.Record) {
	for _, s := range p.Steps {
		if save, saves := s.(step.SaveRecord); saves {
			record = save.Record
		}
	}
	return record
}

func installs(p *plan.Plan) list { return stepsOf(p, step.Packages) }

func loads(p *plan.Plan) list { return stepsOf(p, step.Modules) }

func persisted(p *plan.Plan) list {
	return lists.Map(finalRecord(p).Owned.Of(node.KindModule), func(o node.Owned) string { return o.Name })
}

func objects(all ...node.Object) pt.Trait {
	return func(f *node.Facts) { f.Netfilter.Objects = append(f.Netfilter.Objects, all...) }
}

func prepared(mode node.Mode) pt.Trait { return func(f *node.Facts) { f.ModeAtStart = mode } }

func inContainer(f *node.Facts) { f.System.Container = "lxc" }

func withoutTree(f *node.Facts) { f.Kernels.Current.HasTree = false }

var (
	nftTable = node.Object{Kind: node.KindTable, Family: "ip", Name: "kube-proxy"}
	svcChain = node.Object{Kind: node.KindChain, Family: "ip", Table: "nat", Name: "KUBE-SVC-ABCDEFGHIJKLMNOP"}
	shared   = node.Object{Kind: node.KindChain, Family: "ip", Table: "nat", Name: "KUBE-SERVICES"}
)
