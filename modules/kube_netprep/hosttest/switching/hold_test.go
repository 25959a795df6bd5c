package switching_test

import (
	"encoding/json"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/modeswitch"
	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

func visit(t *testing.T, h *lab.Host, asked lab.Args) (result modeswitch.Result) {
	t.Helper()
	text, err := json.Marshal(asked)
	require.NoError(t, err)
	out, _ := h.ModuleCommand(lab.Args{modeswitch.Key: string(text)}).Output()
	require.NoError(t, json.Unmarshal(out, &result), string(out))
	return result
}

func TestTheHoldTakesOnlyNewConnectionsToServicesAndAlwaysEnds(t *testing.T) {
	files := kube.PeerFiles(t)
	h := lab.Node(t, lab.With("tools"), func(c *lab.Config) { c.Files = []string{files} })
	// The node answers at these addresses itself, as it does in ipvs mode.
	const service, nodePort, unheld = "8080", "30080", "8022"
	h.Sh("for port in " + lab.Quote(service, nodePort, unheld) + "; do /opt/lab/peer serve $port </dev/null >/dev/null 2>&1 & done\n" +
		lab.Until("[ $(ss -Hltun | wc -l) = 6 ]"))
	var held, free, services []string
	for _, address := range []string{lab.NodeIPv4, lab.NodeIPv6} {
		services = append(services, net.JoinHostPort(address, service))
		held = append(held, kube.TCP(address, service), kube.UDP(address, service), kube.TCP(address, nodePort))
		free = append(free, kube.TCP(address, unheld), kube.UDP(address, nodePort))
	}
	hold := func(seconds int) (holder string) {
		result := visit(t, h, lab.Args{"step": "hold", "mode": "nftables", "seconds": seconds,
			"services": lab.Args{"TCP": services, "UDP": services}, "node_ports": lab.Args{"TCP": []int{30080}}})
		require.Equal(t, modeswitch.Result{}, result)
		return h.Sh("nft list tables | sed -n s/.*kube_netprep_hold_//p")
	}
	callers := []kube.Place{kube.On(h), {Name: "outside", Host: h.Outside(), Namespace: "/proc/1/ns/net"}}
	assertFree := func() {
		for _, caller := range callers {
			assert.Empty(t, caller.Call(kube.Patiently, append(held, free...)...))
		}
	}

	open := callers[1].Steady(t, kube.Open(lab.NodeIPv4, service))
	h.Sh(lab.Until("ss -Htn state established | grep -q ."))
	holder := hold(600)
	for _, caller := range callers {
		failures := caller.Call(time.Second, held...)
		assert.Len(t, failures, len(held))
		for _, failure := range failures {
			// A kernel without nft_queue tells a sender on the node itself that its datagram was dropped.
			assert.Regexp(t, "timeout|^node to udp.*not permitted", failure)
		}
		assert.Empty(t, caller.Call(kube.Patiently, free...))
	}
	assert.Zero(t, open()[0].Failed)
	assert.Equal(t, "not_started", visit(t, h, lab.Args{"step": "wait", "seconds": 0.2}).Outcome.State)

	h.Sh("kill -KILL " + holder + "\n" + lab.Until("! nft list tables | grep -q hold"))
	assertFree()
	assert.Contains(t, visit(t, h, lab.Args{"step": "wait", "seconds": 1}).Msg, "the hold is gone")

	hold(600)
	hold(2)
	h.Sh(lab.Until("! nft list tables | grep -q hold"))

	// Even a holder that gets no CPU holds nothing past its deadline.
	h.Sh("kill -STOP " + hold(10))
	require.Empty(t, callers[1].Call(lab.Patience, held...))
	assertFree()
	assert.NotEmpty(t, holds(h))
}
