//go:build bench

package bench_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// TestCostOfTheHostPathTest holds a run that tests against one that does not. The packet test is part of the difference.
func TestCostOfTheHostPathTest(t *testing.T) {
	h := measuredNode(t)
	for _, plugin := range []string{"calico", "flannel"} {
		with := converged(t, h, typical.With(lab.Args{
			"kube_network_plugin": plugin, "ipv6_stack": true, "kube_pods_subnet": "10.244.0.0/16,fd00:244::/56", "verify": "always",
		}))
		h.Sh("sed s/always/never/ /run/args.json >/run/never.json")
		without := program{h, lab.ModulePath + " /run/never.json"}
		cost := func(rounds int) float64 {
			timeWith, timeWithout := inTurns(t, rounds, with, without)
			return (timeWith - timeWithout).Seconds() * 1000
		}
		atMost(t, "both tests with "+plugin+" and both stacks, when they pass, ms", cost(21), 200)

		for name, rules := range map[string]string{
			"a rule drops":              "iptables -A FORWARD -j DROP; ip6tables -A FORWARD -j DROP",
			"neighbour discovery fails": "ip6tables -A INPUT -j DROP",
			"a legacy rule drops":       "iptables-legacy -A FORWARD -j DROP",
		} {
			h.Sh(rules)
			require.False(t, lab.ParseResult(t, []byte(h.Sh(with.line))).Ready)
			atMost(t, "the same when "+name+", ms", cost(3), 3000)
			h.Sh("nft flush ruleset; iptables-legacy -F")
		}
	}
}
