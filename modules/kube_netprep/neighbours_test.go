package main_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// neighbourStart starts a daemon and waits until the second script succeeds.
func neighbourStart(t *testing.T, h *lab.Host, daemon, ready string) {
	t.Helper()
	h.Sh(daemon + " >/dev/null 2>&1 &")
	require.Eventually(t, func() bool {
		_, err := h.Try(ready)
		return err == nil
	}, time.Minute, 50*time.Millisecond, daemon)
}

// neighbourWarning requires that a run succeeds with this warning and no other.
func neighbourWarning(t *testing.T, h *lab.Host, args lab.Args, code string) lab.Finding {
	t.Helper()
	result := h.MustApply(args)
	require.Equal(t, []string{code}, result.Codes("warning"), "%+v", result.Findings)
	require.Len(t, result.Warnings, 1)
	return result.Finding(code)
}

func neighbourQuiet(t *testing.T, h *lab.Host, args lab.Args) {
	t.Helper()
	require.Empty(t, h.MustApply(args).Warnings)
}

func TestSubnetOverlap(t *testing.T) {
	h := lab.Node(t, lab.With("tools"), lab.Addresses("192.168.1.10/24", "fd00:1::10/64"))
	// On a host in no cluster, the plugin's interfaces would be leftovers.
	h.WriteFile("/etc/kubernetes/kubelet.conf", "")
	h.Sh(`ip link add cni0 up type bridge; ip address add 10.244.1.1/24 dev cni0
ip route add 10.0.0.0/8 via 192.168.1.1; ip route add 172.20.5.0/24 via 192.168.1.1
ip route add blackhole 10.244.2.0/26`)
	args := lab.Args{"ipv6_stack": true, "kube_pods_subnet": "10.244.0.0/16,fd00:2::/48", "kube_service_addresses": "10.96.0.0/12,fd00:3::/112"}
	neighbourQuiet(t, h, args)
	for network, overlapping := range map[string]lab.Args{
		"192.168.1.0/24": {"kube_pods_subnet": "192.168.0.0/16,fd00:2::/48"},
		"fd00:1::/64":    {"kube_pods_subnet": "10.244.0.0/16,fd00:1::/48"},
		"172.20.5.0/24":  {"kube_service_addresses": "172.20.0.0/16,fd00:3::/112"},
	} {
		assert.Contains(t, neighbourWarning(t, h, args.With(overlapping), "subnet_overlap").Message, network+" on eth0")
	}
}
