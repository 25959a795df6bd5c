//go:build full

package firewall_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestKilledWhileChangingTheFirewall(t *testing.T) {
	forBoth(t, func(t *testing.T, p product) {
		h := lab.Node(t, withFirewalls)
		p.switchOn(h)
		unmanaged := known.With(lab.Args{
			"ipv6_stack": false, "cluster_nodes": "192.0.2.12", "cluster_clients": "203.0.113.0/24", "node_roles": "worker",
			"network_tunnels": "ipip", "verify": "never", "ignore_findings": "module_missing,container_host",
		})
		args := unmanaged.With(lab.Args{"manage_firewall": true})
		// The order of rules in the kernel depends on how they came there.
		state := func() string {
			return h.Sh(`{ nft --stateless list ruleset 2>&1; find /etc/firewalld /etc/ufw /etc/kube_netprep* /etc/systemd/system /run/kube_netprep-* -type f -exec md5sum {} + -o -type l -print 2>/dev/null || true; } | sort`)
		}
		before := state()
		h.MustApply(unmanaged)
		adding := lab.KillAtStep(t, h.ModuleCommand(args), 0)
		converged := state()
		removing := lab.KillAtStep(t, h.ModuleCommand(unmanaged), 0)
		require.Equal(t, before, state())

		for _, run := range []struct {
			from, killed lab.Args
			steps        []string
		}{{unmanaged, args, adding}, {args, unmanaged, removing}} {
			for n := 1; n <= len(run.steps); n++ {
				// The record has kill tests of its own. The step after its last write shows what follows the firewall's.
				if n > 1 && strings.Contains(run.steps[n-1], "state.json") && strings.Contains(run.steps[n-2], "state.json") {
					continue
				}
				t.Logf("killing before step %d of %d: %s", n, len(run.steps), run.steps[n-1])
				for i, next := range []struct {
					args lab.Args
					want string
				}{{reset, before}, {args, converged}} {
					h.MustApply(run.from)
					lab.KillAtStep(t, h.ModuleCommand(run.killed), n)
					if p.name == firewalld.name && i == 0 {
						h.Sh("firewall-offline-cmd --check-config")
					}
					h.MustApply(next.args)
					require.Equal(t, next.want, state(), "killed before: %s; then %v", run.steps[n-1], next.args)
				}
			}
		}
	})
}
