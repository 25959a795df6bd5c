package main_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"kube_netprep/molecule/lab"
)

func TestAKilledHostPathTestLeavesNothing(t *testing.T) {
	for _, plugin := range []string{"flannel", "calico"} {
		t.Run(plugin, func(t *testing.T) {
			t.Parallel()
			h := lab.Node(t, lab.With("tools"))
			args := lab.Args{"kube_network_plugin": plugin, "ipv6_stack": true, "kube_pods_subnet": "10.244.0.0/16,fd00:244::/56", "node_roles": "worker"}
			// This rule makes the test trace. The kernel forgets the unanswered connections at its first timeout, and they hold no port.
			h.Sh("iptables -A OUTPUT -d 10.244.0.0/16 -j DROP")
			require.False(t, h.MustApply(args).Ready)
			network := func() string {
				return h.Sh("ip -o link; ip -o address; ip route show table all; ip neigh show nud permanent; nft -s list ruleset; ss -Htan | sed /^SYN-RECV/d")
			}
			before := network()

			steps := lab.KillAtStep(t, h.ModuleCommand(args), 0)
			for _, message := range []int{unix.RTM_NEWLINK, unix.RTM_NEWADDR, unix.RTM_NEWROUTE, unix.RTM_NEWNEIGH, unix.RTM_DELLINK} {
				require.Contains(t, steps, fmt.Sprintf("send netlink message %#x", message))
			}
			require.Equal(t, before, network(), "without any kill")
			for i, step := range steps {
				require.Len(t, lab.KillAtStep(t, h.ModuleCommand(args), i+1), i+1)
				// The kernel takes a namespace apart in the background.
				assert.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, before, network()) }, lab.Patience, 20*time.Millisecond, "killed before step %d: %s", i+1, step)
			}

			// The table for tracing lives between two such steps, so only a kill from outside can meet it.
			h.Sh("iptables -F; ip6tables -A INPUT -p ipv6-icmp -j DROP")
			before = network()
			run := h.ModuleCommand(args, "sh", "-c", `echo $$ >/run/module.pid; exec "$@"`, "sh")
			require.NoError(t, run.Start())
			h.Sh(lab.Until("nft list tables | grep -q kube_netprep_trace") + "; kill -KILL $(cat /run/module.pid)")
			require.Error(t, run.Wait())
			assert.EventuallyWithT(t, func(t *assert.CollectT) { assert.Equal(t, before, network()) }, lab.Patience, 20*time.Millisecond)
		})
	}
}
