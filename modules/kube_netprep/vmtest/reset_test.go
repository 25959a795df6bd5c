//go:build vm

package vmtest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/cluster"
)

const virtualAPIServer = "192.168.50.100"

var kubeVIP = lab.Args{"kube_vip_enabled": true, "kube_vip_lb_enable": true, "kube_vip_address": virtualAPIServer}

// foreignRules are a default-drop firewall that lets SSH in, and chains of kubelet and kube-router.
const foreignRules = `*filter
:INPUT DROP
:FORWARD DROP
:foreign -
:KUBE-ROUTER-INPUT -
-A INPUT -j KUBE-ROUTER-INPUT
-A INPUT -j foreign
-A foreign -i lo -j ACCEPT
-A foreign -p tcp --dport 22 -j ACCEPT
COMMIT
*nat
-A POSTROUTING -o elsewhere -j MASQUERADE
COMMIT
*mangle
:KUBE-IPTABLES-HINT -
:KUBE-KUBELET-CANARY -
COMMIT
`

const foreignService = "ipvsadm -A -t 198.51.100.1:80 -s rr; ipvsadm -a -t 198.51.100.1:80 -r 198.51.100.2:80 -m"

func addForeignObjects(h *lab.Host) {
	h.WriteFile("/run/rules", foreignRules)
	h.Sh(`iptables-restore /run/rules; ip6tables-restore /run/rules
		ipset create admins hash:ip; ipset add admins 10.0.2.2; ipset create KUBE-SRC-ABCDEF hash:ip
		nft 'table inet foreign { chain input { type filter hook input priority 10; tcp dport 23 drop; }; }'
		` + foreignService)
}

// withoutTools runs the module where it finds no ipvsadm, nft, ipset or iptables.
var withoutTools = []string{"unshare", "--mount", "sh", "-ec", `mount -t tmpfs tmpfs /usr/sbin; exec "$@"`, "sh"}

var reset = lab.Args{"state": "absent"}

func TestResetAfterKubeProxy(t *testing.T) {
	t.Parallel()
	for _, mode := range modes {
		// The objects of the other modes are also removed on a node.
		if !full && mode != "ipvs" {
			continue
		}
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			h := lab.VM(t, withTools)
			stockFiles := fileLines(h)
			prepared := h.MustApply(clusterArgs(mode, dualStack).With(kubeVIP).With(lab.Args{
				"enable_nodelocaldns": true, "additional_sysctl": map[string]int{"net.core.somaxconn": 5000},
			}))
			node := cluster.Start(t, dualStack...).Join(h)
			addForeignObjects(h)
			foreign, foreignTable := networkState(h), h.Sh("nft list table inet foreign")

			node.StartProxy(prepared.KubeProxyConfig)
			assertLiveNodeIsSafe(t, h, mode)
			node.StopProxy()
			assert.Equal(t, []string{"node_in_use"}, h.Check(reset).Codes("error"), "the pods are still there")
			h.Sh("for pod in a b client; do ip link set to-$pod nomaster; done")
			// In two modes kube-proxy has deleted the foreign service itself.
			h.Sh("ipvsadm -D -t 198.51.100.1:80 || true; " + foreignService + "; ipvsadm -A -t " + virtualAPIServer + ":6443 -s rr")

			const guard = "KUBE-FIREWALL"
			left := networkState(h)
			guardBefore, _ := partition(left, guard)
			if mode == "iptables" {
				require.NotEmpty(t, guardBefore)
			}
			planned := h.Check(reset)
			require.ElementsMatch(t, left, networkState(h), "check mode removed something")

			done := h.Apply(reset, withoutTools...)
			require.False(t, done.Failed, done.Msg)
			assert.Equal(t, planned.Actions, done.Actions)
			assert.NotEmpty(t, done.Acted(map[string]string{"nftables": "nft_table", "iptables": "chain", "ipvs": "ipset"}[mode]))
			guardAfter, rest := partition(networkState(h), guard)
			assert.Equal(t, guardBefore, guardAfter)
			assert.ElementsMatch(t, foreign, rest)
			assert.Equal(t, foreignTable, h.Sh("nft list table inet foreign"))
			assert.Equal(t, stockFiles, fileLines(h))
			assert.Equal(t, "0\n0\n4096", h.Sh("sysctl -n net.ipv4.ip_forward net.ipv6.conf.all.forwarding net.core.somaxconn"))

			login := h.SSH("-S", "none")
			login.Args = append(login.Args, "true")
			assert.NoError(t, login.Run(), "a new SSH connection")
			assertUnchanged(t, h.Apply(reset))
		})
	}
}

func assertLiveNodeIsSafe(t *testing.T, h *lab.Host, mode string) {
	t.Helper()
	// The state file may note another packet test.
	observe := func() []string {
		_, lines := partition(strings.Split(h.Fingerprint(), "\n"), "^file /var/lib/kube_netprep/")
		return append(lines, networkState(h)...)
	}
	before := observe()

	refused := h.Apply(reset)
	assert.Equal(t, []string{"node_in_use"}, refused.Codes("error"))
	assert.True(t, refused.Failed && !refused.Changed)
	assert.Contains(t, refused.Finding("node_in_use").Message, "kube-proxy")

	hasty := h.Apply(lab.Args{})
	assertUnchanged(t, hasty)
	assert.Equal(t, mode, hasty.ProxyMode)
	assert.ElementsMatch(t, before, observe())
}

func fileLines(h *lab.Host) []string {
	files, _ := partition(strings.Split(h.Fingerprint(), "\n"), "^file ")
	return files
}
