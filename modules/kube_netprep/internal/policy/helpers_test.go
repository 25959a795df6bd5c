package policy_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/policy"
	pt "kube_netprep/modules/kube_netprep/internal/policy/policytest"
)

type (
	args   = pt.Args
	traits = []pt.Trait
	list   = []string
)

func decide(t *testing.T, given args, host ...pt.Trait) *policy.Decision {
	t.Helper()
	return policy.Decide(pt.Options(t, given), pt.Host(host...))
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

func installs(d *policy.Decision) (names list) {
	for _, p := range d.Packages {
		if p.Install {
			names = append(names, p.Name)
		}
	}
	return names
}

func persisted(d *policy.Decision) (names list) {
	for _, m := range d.Modules {
		if m.Persist {
			names = append(names, m.Name)
		}
	}
	return names
}

func loads(d *policy.Decision) (names list) {
	for _, m := range d.Modules {
		if m.Load {
			names = append(names, m.Name)
		}
	}
	return names
}

func objects(all ...node.Object) pt.Trait {
	return func(f *node.Facts) { f.Netfilter.Objects = append(f.Netfilter.Objects, all...) }
}

func prepared(mode node.Mode) pt.Trait { return func(f *node.Facts) { f.State.Mode = mode } }

func inContainer(f *node.Facts) { f.System.Container = "lxc" }

func withoutTree(f *node.Facts) { f.Kernels.Current.HasTree = false }

var (
	nftTable = node.Object{Kind: node.KindTable, Family: "ip", Name: "kube-proxy"}
	svcChain = node.Object{Kind: node.KindChain, Family: "ip", Table: "nat", Name: "KUBE-SVC-ABCDEFGHIJKLMNOP"}
	shared   = node.Object{Kind: node.KindChain, Family: "ip", Table: "nat", Name: "KUBE-SERVICES"}
)
