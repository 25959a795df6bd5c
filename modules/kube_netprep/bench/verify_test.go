//go:build bench

package bench_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestCostOfThePacketTest(t *testing.T) {
	h := measuredNode(t)
	for _, mode := range []string{"iptables", "nftables"} {
		// The host path test has its own benchmark, and does not run with a pod subnet that overlaps the host's network.
		args := typical.With(lab.Args{"kube_proxy_mode": mode, "ipv6_stack": true, "kube_pods_subnet": "192.0.2.0/24"})
		with := converged(t, h, args.With(lab.Args{"verify": "always"}))
		require.True(t, lab.ParseResult(t, []byte(h.Sh(with.line))).Verified)
		h.Sh("sed s/always/never/ /run/args.json >/run/never.json")
		without := program{h, lab.ModulePath + " /run/never.json"}
		require.False(t, lab.ParseResult(t, []byte(h.Sh(without.line))).Verified)

		timeWith, timeWithout := inTurns(t, 21, with, without)
		atMost(t, "the packet test in "+mode+" mode with Calico and both stacks, ms", (timeWith-timeWithout).Seconds()*1000, 150)
	}
}
