package verdicts_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/format/nlattr"
	"kube_netprep/modules/kube_netprep/internal/host/firewalld"
	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter"
	"kube_netprep/modules/kube_netprep/internal/host/netfilter/ruleset"
	"kube_netprep/modules/kube_netprep/internal/host/ufw"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	"kube_netprep/modules/kube_netprep/internal/plan/plantest"
	"kube_netprep/molecule/lab"
)

var update = flag.Bool("update", false, "capture the rulesets in testdata again, as root")

const (
	capturedFile  = "testdata/captured.json.gz"
	capturedSeeds = 6
)

// capture is one policy: what a kernel listed for it in each of its dialects, and the outcomes that real connections confirmed.
type capture struct {
	Outcomes map[string]node.CheckOutcome
	Dumps    map[string]*dump
}

type dump struct {
	Bases   []rules.ChainName
	Answers map[string][]nlattr.Attributes
}

func (d *dump) load() rules.Ruleset {
	return rules.Load(func(q rules.Query) ([]nlattr.Attributes, error) { return slices.Clone(d.Answers[fmt.Sprint(q)]), nil }, d.Bases, true)
}

// This needs no root: the kernel's dialects come from dumps, and the other two from their files.
func TestEveryDialectAgreesWithTheCapturedOutcomes(t *testing.T) {
	file, err := os.Open(capturedFile)
	require.NoError(t, err)
	defer func() { _ = file.Close() }()
	unpacked, err := gzip.NewReader(file)
	require.NoError(t, err)
	var captures []capture
	require.NoError(t, json.NewDecoder(unpacked).Decode(&captures))
	require.Len(t, captures, capturedSeeds)

	for seed, captured := range captures {
		for _, d := range dialects {
			facts := plantest.Host()
			facts.Neighbours.Systemd = true
			facts.Network.Links = []node.Link{{Name: "lan0", Index: 5, Addresses: fixture.Prefixes(hostAddress + "/24")}}
			if d.files == nil {
				facts.Rules = captured.Dumps[d.name].load()
			} else if root := fixture.Root(t, d.files(randomPolicy(seed))); d.name == node.UFW {
				facts.Neighbours.Firewalls = []node.HostFirewall{*ufw.Observe(root, node.Netfilter{})}
			} else {
				root = fixture.Root(t, d.files(randomPolicy(seed)), fixture.Files{"/etc/systemd/system/multi-user.target.wants/firewalld.service": "-> /usr/lib/systemd/system/firewalld.service", "/usr/lib/systemd/system/firewalld.service": "[Service]"})
				facts.Neighbours.Firewalls = []node.HostFirewall{*firewalld.Observe(root, false, false)}
			}
			assert.Equal(t, captured.Outcomes, outcomesOf(plan.Make(plantest.Options(t, cluster), facts).Checks), "seed %d in %s", seed, d.name)
		}
	}
}

// TestCapture shows that a dump gives the same rules as the kernel. With -update it keeps the dumps.
func TestCapture(t *testing.T) {
	const packed = "/tmp/captured.json.gz"
	if !lab.Inside() {
		h := lab.Node(t, lab.With("firewalld", "tools", "ufw"))
		if h.RunTestBinary("^TestCapture$"); *update {
			require.NoError(t, os.WriteFile(capturedFile, []byte(h.ReadFile(packed)), 0o644))
		}
		return
	}
	network, captures := newNetwork(t), make([]capture, capturedSeeds)
	for seed := range captures {
		captures[seed].Dumps = map[string]*dump{}
		for _, d := range lists.Where(dialects, func(d dialect) bool { return d.files == nil }) {
			d.loadAll(t, randomPolicy(seed))
			kept := &dump{Answers: map[string][]nlattr.Attributes{}}
			live := ruleset.Capture(netfilter.Observe(), func(list rules.Lister, bases []rules.ChainName) rules.Lister {
				kept.Bases = bases
				return func(q rules.Query) ([]nlattr.Attributes, error) {
					answer, err := list(q)
					kept.Answers[fmt.Sprint(q)] = slices.Clone(answer)
					return answer, err
				}
			})
			assert.Equal(t, live.Bases, kept.load().Bases)
			if captures[seed].Dumps[d.name] = kept; captures[seed].Outcomes == nil {
				captures[seed].Outcomes = checkMode(t)
				network.confirm(t, captures[seed].Outcomes, fmt.Sprint("seed ", seed))
			}
			sh(t, removeRules)
		}
	}
	var content bytes.Buffer
	packer := gzip.NewWriter(&content)
	require.NoError(t, errors.Join(json.NewEncoder(packer).Encode(captures), packer.Close()))
	require.NoError(t, os.WriteFile(packed, content.Bytes(), 0o644))
}
