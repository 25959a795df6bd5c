//go:build vm && full

package vmtest

import (
	"encoding/json"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/modeswitch"
	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
	"kube_netprep/molecule/lab/kube"
)

func TestOneNodeLeavesIPVSAndComesBackWithoutALostCall(t *testing.T) {
	t.Parallel()
	const service, external, nodeAddress, nodePort = "10.96.0.11", "192.168.60.1", "192.168.50.1", "30011"
	h, ipv4 := lab.VM(t, withTools), []cluster.Family{cluster.IPv4}
	visit := func(asked lab.Args) (result modeswitch.Result) {
		text, err := json.Marshal(asked)
		require.NoError(t, err)
		out, _ := h.ModuleCommand(lab.Args{modeswitch.Key: string(text)}).Output()
		require.NoError(t, json.Unmarshal(out, &result), string(out))
		require.False(t, result.Failed, result.Msg)
		require.Empty(t, result.Unheld)
		return result
	}
	hold := func(mode string) {
		visit(lab.Args{"step": "hold", "mode": mode, "seconds": 900, "node_ports": lab.Args{"TCP": []int{30010, 30011, 30012, 30013}},
			"services": lab.Args{"TCP": []string{service + ":80", external + ":80"}, "UDP": []string{service + ":53"}}})
	}
	configs := map[string]map[string]any{}
	for _, mode := range []string{"iptables", "nftables", "ipvs"} {
		configs[mode] = h.MustApply(clusterArgs(mode, ipv4)).KubeProxyConfig
	}
	node := cluster.Start(t, ipv4...).Join(h)
	// These servers keep a connection open.
	h.Put(filepath.Join(kube.PeerFiles(t), "root/opt/lab/peer"), "/opt/lab/peer")
	h.Sh(`for pod in a b; do kill $(ip netns pids $pod); ` + lab.Until(`! ss -N "$0" -Hltn | grep -q .`) + ` $pod
		NODE=$pod ip netns exec $pod /opt/lab/peer serve 8080 </dev/null >/dev/null 2>&1 &
		` + lab.Until(`ss -N "$0" -Hltn | grep -q .`) + ` $pod; done`)
	// An emulated kube-proxy can take minutes to start, so the callers try for longer than usual.
	place := func(name, namespace string) kube.Place {
		h.Sh("nsenter --net=" + namespace + " sysctl net.ipv4.tcp_syn_retries=12")
		return kube.Place{Name: name, Host: h, Namespace: namespace, Patience: 8 * time.Minute, Period: 2 * time.Second}
	}
	pod, outside, host := place("pod", "/run/netns/client"), place("outside", "/run/netns/outside"), place("host", "/proc/1/ns/net")

	hold("ipvs")
	assert.Regexp(t, "timeout", host.Call(time.Second, kube.UDP(service, "53")), "the node's own datagram must be lost quietly")
	node.StartProxy(configs["ipvs"])
	require.Equal(t, "serving", visit(lab.Args{"step": "wait", "seconds": 300}).Outcome.State)

	for _, mode := range []string{"nftables", "ipvs", "iptables"} {
		open := []func() []kube.Tally{
			pod.Steady(t, kube.Open(service, "80"), kube.Open(service, "80")), outside.Steady(t, kube.Open(nodeAddress, nodePort)),
		}
		h.Sh(lab.Until("[ $({ ss -N a -Htn state established; ss -N b -Htn state established; } | wc -l) = 3 ]"))
		evidence := visit(lab.Args{"step": "look"}).Evidence
		calls := []func() []kube.Tally{
			pod.Steady(t, kube.TCP(service, "80")), host.Steady(t, kube.TCP(service, "80")),
			outside.Steady(t, kube.TCP(nodeAddress, nodePort), kube.TCP(external, "80")),
		}

		hold(mode)
		node.StopProxy()
		node.StartProxy(configs[mode])
		outcome := visit(lab.Args{"step": "wait", "seconds": 300}).Outcome
		t.Logf("to %s: %+v", mode, *outcome)
		assert.Equal(t, "serving", outcome.State)
		assert.NotContains(t, h.Sh("nft list tables"), "hold")

		for _, stop := range calls {
			for _, tally := range stop() {
				t.Logf("%+v", tally)
				assert.Zero(t, tally.Failed, "%+v", tally)
			}
		}
		broken := 0
		for _, stop := range open {
			for _, tally := range stop() {
				broken += min(tally.Failed, 1)
			}
		}
		t.Logf("%d of 3 open connections broke, and %d were foreseen", broken, evidence.OpenConnections)
		assert.Equal(t, broken, evidence.OpenConnections)
		assert.Equal(t, broken, outcome.Reset)
		if mode != "ipvs" {
			assert.Equal(t, 3, broken)
			assert.NotContains(t, h.Sh("ipvsadm --save --numeric"), "-A")
		}
		if mode == "nftables" {
			assert.Contains(t, evidence.Uses, modeswitch.Use{Address: netip.MustParseAddr(nodeAddress), Port: 30011, Connections: 1})
		}
	}
}
