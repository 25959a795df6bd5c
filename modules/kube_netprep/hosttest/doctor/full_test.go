//go:build full

package doctor

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

const full = true

func TestFaultsAreNamedWithTheAPIServerStopped(t *testing.T) {
	for _, f := range commonFaults {
		t.Run(f.name, func(t *testing.T) {
			s := newScene(t)
			f.plant(s)
			s.StopAPIServer()
			// A new kubelet has forgotten the earlier kills, after each of which it waits twice as long.
			s.undo(s.one, "systemctl restart kubelet")
			alarms := consult(t, s.Cluster).alarms()
			require.Len(t, alarms, 2)
			stopped, planted := alarms[0], alarms[1]
			if stopped.Code != finding.APIUnreachable {
				stopped, planted = planted, stopped
			}
			assert.Equal(t, []node.Code{finding.APIUnreachable, f.code}, []node.Code{stopped.Code, planted.Code})
			assert.Contains(t, planted.Message, f.says)
			if f.hosts == "" {
				assert.Equal(t, []string{"node2"}, planted.Hosts)
			}
		})
	}
	neverPrepared(t).AwaitWatchers()
}

func TestARollingRestartIsNoFault(t *testing.T) {
	c := neverPrepared(t)
	for _, restarted := range [][]string{{"default", "daemonset/web"}, {"kube-system", "deployment/coredns"}, {"kube-system", "daemonset/kube-proxy"}} {
		// Each restart begins as the last has ended, for as long as the doctor runs.
		c.Nodes[0].Sh("touch /run/restarting; (while [ -e /run/restarting ]; do kubectl -n " + restarted[0] + " rollout restart " + restarted[1] +
			"; kubectl -n " + restarted[0] + " rollout status " + restarted[1] + "; done; touch /run/restarted) </dev/null >/dev/null 2>&1 &")
		for range 3 {
			consult(t, c).isQuiet()
		}
		c.Nodes[0].Sh("rm /run/restarting; " + lab.Until("rm /run/restarted 2>/dev/null"))
	}
	c.Works()
}

func TestBridgedPacketsThatSkipNetfilterAreNamed(t *testing.T) {
	s := newScene(t)
	s.two.Sh("sysctl -w net.bridge.bridge-nf-call-iptables=0")
	found := consultAlone(t, s.two).alarms()
	if assert.Len(t, found, 1) {
		assert.Equal(t, finding.SysctlConflict, found[0].Code)
		paste(t, s.Cluster, found[0])
		consultAlone(t, s.two).isQuiet()
	}
}

func TestWithIPTablesModeIPv6AndAManagedFirewall(t *testing.T) {
	c := kube.Shared(t, kube.Options{Mode: "iptables", DualStack: true, Firewall: kube.Firewalld})
	t.Cleanup(c.Mend)
	c.Apply(`{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "unserved"}, "spec": {"selector": {"app": "none"}, "ports": [{"port": 80}]}}`)
	two, three := c.Nodes[1], c.Nodes[2]
	healthy := consult(t, c).isQuiet()
	assert.Equal(t, []any{"iptables", node.Passed, 2}, []any{healthy.Judged.Mode, healthy.outcome("services/rules"), len(healthy.Judged.PodSubnets)})
	assert.Empty(t, healthy.Untested)

	subnet := strings.Fields(three.Sh("ip -6 route show dev cni0 | grep ^fd00"))[0]
	two.Sh("ip -6 route delete " + subnet)
	lost := consult(t, c).only(finding.PodRouteBroken, "node2")
	assert.Contains(t, lost.Message, subnet)
	paste(t, c, lost)
	c.Works()

	two.Sh("iptables -I FORWARD $(($(iptables -S FORWARD | wc -l) - 1)) -j REJECT")
	paste(t, c, consult(t, c).only(finding.FirewallBlocks, "node2"))
	consult(t, c).isQuiet()

	c.StopProxy(two)
	replacePod(c, three)
	assert.Contains(t, consult(t, c).only(finding.ComponentDown, "node2").Message, "the Service default/web")
}
