package plan_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
	"kube_netprep/modules/kube_netprep/internal/profile"
)

// Two hosts are built alike, and only one is planned for.
func TestNoPlannerChangesItsInputs(t *testing.T) {
	ports := record{Name: sysctlconf.ReservedPorts, Value: "30000-32767", Original: new("22")}
	forwarding := record{Name: sysctlconf.ForwardIPv4, Value: "1", Original: new("0"), SideEffects: map[string]string{redirects: "0"}}
	modules := func(f *node.Facts) {
		f.Record.Owned = append(f.Record.Owned, node.Owned{Kind: node.KindModule, Name: "veth", NeededBy: append(make(list, 0, 4), "earlier")})
		f.Record.KubeVIPs, f.Files[node.StateFile] = []node.KubeVIP{{Port: 1}}, node.File{Exists: true}
	}
	pool := traits{
		pt.EnterpriseLinux10, pt.Running(node.IPTables), pt.Running(""), pt.Newer(pt.Kernel("6.13.0")), ipvsRan, objects(svcChain, nftTable), inContainer,
		held("22,30000-32767", ports), held("1", forwarding), held("3", record{Name: retries, Value: "3", Pending: true, Original: new("6")}), modules,
		otherFile(retries + "=5\nnet.ipv4.ip_forward=0"), extraGone, pt.Modules(pt.NotBuilt, "xt_nat"), pt.Sysctl(redirects, "0"),
		pt.Failed(node.KindSysctl, retries, node.Failure{Reason: "no", Refused: list{"5"}}),
	}
	variations := []args{{}, {"state": "absent", "force": true}, {"remove_stale": true, "additional_sysctl": args{retries: 4}}, {"kube_installer": "k3s", "node_roles": "etcd"}}
	catalogBefore, cases := fmt.Sprintf("%v", catalog.Rows()), goldenCases(t)
	for seed, name := range slices.Sorted(maps.Keys(cases)) {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		for _, variation := range variations {
			given := maps.Clone(variation)
			maps.Copy(given, cases[name].args)
			host := lists.Where(pool, func(pt.Trait) bool { return random.IntN(2) == 0 })
			opts, facts := pt.Options(t, given), pt.Host(host...)
			first := plan.Make(opts, facts)
			require.Equal(t, pt.Options(t, given), opts, "%s %v", name, given)
			require.Equal(t, pt.Host(host...), facts, "%s %v", name, given)
			require.Equal(t, profile.Make(opts, facts).Options, first.Options, "%s %v", name, given)
			require.Equal(t, outcome(first), outcome(plan.Make(opts, facts)), "%s %v", name, given)
		}
	}
	assert.Equal(t, catalogBefore, fmt.Sprintf("%v", catalog.Rows()))
}
