//go:build bench

package bench_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

// callsDuring calls the Service from a pod on each node, and each NodePort from outside.
func callsDuring(t *testing.T, c *kube.Cluster, do func()) (calls, failed int, slowest time.Duration) {
	var stops []func() []kube.Tally
	for _, h := range c.Nodes {
		stops = append(stops, c.Pod(h).Steady(t, kube.TCP(kube.WebIPv4, "80")), kube.On(c.Client).Steady(t, kube.TCP(h.IPv4(), kube.NodePort)))
	}
	do()
	for _, stop := range stops {
		tally := stop()[0]
		calls, failed, slowest = calls+tally.Calls, failed+tally.Failed, max(slowest, tally.Slowest)
	}
	return calls, failed, slowest
}

func TestASwitchOfModesBesideAPlainRestart(t *testing.T) {
	c := kube.Start(t, kube.Options{Firewall: kube.UFW, Mode: "iptables"})
	for _, mode := range []string{"nftables", "iptables"} {
		var fact struct {
			Nodes map[string]struct{ Restart float64 }
		}
		calls, failed, slowest := callsDuring(t, c, func() {
			c.With(lab.Args{"kube_proxy_mode": mode}).Playbook("kube_netprep.node.switch_mode").Succeeded().Fact("kube_netprep_switch", &fact)
		})
		var restart float64
		for _, node := range fact.Nodes {
			restart = max(restart, node.Restart)
		}
		t.Logf("switch_mode to %s: %d of %d calls failed, and kube-proxy's restart took at most %.1f s", mode, failed, calls, restart)
		assert.Zero(t, failed)
		atMost(t, "seconds that the slowest call took", slowest.Seconds(), 2*restart+2)
	}

	for _, mode := range []string{"nftables", "iptables"} {
		calls, failed, slowest := callsDuring(t, c, func() {
			c.Nodes[0].Sh(`kubectl -n kube-system get configmap kube-proxy -o yaml | sed 's/^    mode: .*/    mode: ` + mode + `/' | kubectl replace -f -
				kubectl -n kube-system rollout restart daemonset kube-proxy
				kubectl -n kube-system rollout status daemonset kube-proxy --timeout=5m`)
			c.Works()
		})
		assert.Equal(t, mode, c.ProxyMode(c.Nodes[1]))
		t.Logf("kubectl rollout restart to %s: %d of %d calls failed, and the slowest other took %.1f s", mode, failed, calls, slowest.Seconds())
	}
}
