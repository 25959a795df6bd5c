package main_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/netfilter/netfiltertest"
	"kube_netprep/molecule/lab"
)

var (
	objectsReset         = lab.Args{"state": "absent"}
	objectsV4, objectsV6 = netfiltertest.IPv4, netfiltertest.IPv6
)

func objectsNode(t *testing.T, scripts ...string) *lab.Host {
	t.Parallel()
	h := lab.Node(t, lab.With("tools"))
	netfiltertest.Load(h, scripts...)
	return h
}

// objectsProxy starts a program named kube-proxy that answers with a mode, or with nothing.
func objectsProxy(h *lab.Host, mode string) {
	h.WriteFile("/run/answer", "HTTP/1.0 200 OK\r\n\r\n"+mode)
	h.Sh(`[ -e /run/kube-proxy ] && exit
		ln -s "$(command -v socat)" /run/kube-proxy
		/run/kube-proxy TCP4-LISTEN:10249,bind=127.0.0.1,fork,reuseaddr SYSTEM:'read -r request; cat /run/answer' >/dev/null 2>&1 &
		` + lab.Until("ss -Hltn sport 10249 | grep -q ."))
}

func TestResetRemovesKubeProxysObjectsAndNoOthers(t *testing.T) {
	for _, backend := range netfiltertest.Backends {
		t.Run(backend, func(t *testing.T) {
			h := objectsNode(t, objectsV4.Foreign(backend), objectsV6.Foreign(backend))
			foreign, files := h.Sh(netfiltertest.Snapshot), h.Fingerprint()
			for _, f := range netfiltertest.Families {
				netfiltertest.Load(h, f.IPTablesMode(backend, 3), f.IPVSModeRules(backend, 3), f.NFTablesMode(3))
			}
			used := h.Sh(netfiltertest.Snapshot)

			planned := h.Check(objectsReset.With(lab.Args{"_ansible_diff": true}))
			assert.True(t, planned.Changed)
			assert.Equal(t, used, h.Sh(netfiltertest.Snapshot), "check mode changed something")
			assert.Equal(t, []string{"ip kube-proxy", "ip6 kube-proxy"}, planned.Acted("nft_table"))
			assert.Contains(t, planned.Acted("ipset"), "KUBE-6-LOAD-BALANCER-SOURCE-CID")
			for _, action := range planned.Actions {
				assert.Contains(t, fmt.Sprint(planned.Diff), action.Name)
				assert.Nil(t, action.After, action.Name)
			}

			done := h.Apply(objectsReset, netfiltertest.WithoutTools...)
			require.False(t, done.Failed, done.Msg)
			assert.Equal(t, planned.Actions, done.Actions)
			assert.Empty(t, done.Warnings)
			assert.Equal(t, foreign, h.Sh(netfiltertest.Snapshot))
			assert.Equal(t, files, h.Fingerprint())
			assert.False(t, h.MustApply(objectsReset).Changed)
		})
	}
}

func TestResetReportsWhatAnotherOwnerStillUses(t *testing.T) {
	for _, backend := range netfiltertest.Backends {
		t.Run(backend, func(t *testing.T) {
			iptables := objectsV4.Program(backend)
			h := objectsNode(t)
			h.MustApply(lab.Args{"kube_proxy_mode": "iptables"})
			netfiltertest.Load(h, objectsV4.IPTablesMode(backend, 2), objectsV4.IPVSModeRules(backend, 2), objectsV6.NFTablesMode(2),
				iptables+" -t nat -N CNI-DN; "+iptables+" -t nat -A CNI-DN -j KUBE-MARK-MASQ",
				iptables+" -A OUTPUT -m set --match-set KUBE-CLUSTER-IP dst,dst -j ACCEPT")

			rules := h.Sh(netfiltertest.Snapshot)
			refused := refusedBeforehand(t, h, objectsReset)
			assert.Equal(t, []string{"removal_failed"}, refused.Codes("error"))
			for _, word := range []string{"KUBE-MARK-MASQ", "KUBE-CLUSTER-IP"} {
				assert.Contains(t, refused.Msg, word)
			}
			require.Equal(t, rules, h.Sh(netfiltertest.Snapshot))

			waived := objectsReset.With(lab.Args{"ignore_findings": "removal_failed"})
			planned, partial := h.Check(waived), h.MustApply(waived)
			assert.Equal(t, planned.Actions, partial.Actions)
			assert.Contains(t, partial.Msg, "Not fully reset")
			assert.NotContains(t, partial.Acted("ipset"), "KUBE-CLUSTER-IP")
			left := h.Sh("(" + netfiltertest.Snapshot + ") | grep -oiE 'kube-[a-z0-9-]+' | sort -u")
			assert.Equal(t, []string{"KUBE-CLUSTER-IP", "KUBE-MARK-MASQ"}, strings.Fields(left))
			assert.Contains(t, h.Sh(iptables+" -t nat -S KUBE-MARK-MASQ"), "-j MARK")
			assert.Equal(t, "0", h.Sh("sysctl -n net.ipv4.ip_forward"))

			again := h.Apply(objectsReset)
			assert.True(t, again.Failed && !again.Changed, again.Raw)

			h.Sh(iptables + " -F OUTPUT")
			assert.Contains(t, h.Apply(objectsReset).Finding("removal_failed").Message, "CNI-DN")

			h.Sh(iptables + " -t nat -F CNI-DN")
			assert.True(t, h.MustApply(objectsReset).Changed)
			assert.NotContains(t, h.Sh(netfiltertest.Snapshot), "KUBE-")
			h.Sh("test ! -e /var/lib/kube_netprep")
		})
	}
}

func TestResetLeavesTheObjectsOfANodeInUse(t *testing.T) {
	h := objectsNode(t, objectsV4.NFTablesMode(1))
	objectsProxy(h, "nftables")
	before := h.Sh(netfiltertest.Snapshot)
	assert.Equal(t, []string{"node_in_use"}, h.Apply(objectsReset).Codes("error"))
	assert.Equal(t, before, h.Sh(netfiltertest.Snapshot))

	h.MustApply(objectsReset.With(lab.Args{"force": true}))
	assert.Empty(t, h.Sh("nft list ruleset"))
}

func TestStaleObjectsGoOnlyBesideAConfirmedMode(t *testing.T) {
	for _, backend := range netfiltertest.Backends {
		t.Run(backend, func(t *testing.T) {
			// This is how kube-proxy leaves a node after a switch from ipvs to iptables: it has rewritten the shared chains.
			h := objectsNode(t, objectsV4.IPVSModeRules(backend, 2), objectsV4.IPTablesMode(backend, 2), objectsV6.NFTablesMode(2))
			args := lab.Args{"kube_proxy_mode": "iptables"}
			removing := args.With(lab.Args{"remove_stale": true})
			rules := objectsV4.Program(backend) + "-save 2>/dev/null | grep KUBE-"
			ofIPTables := h.Sh(rules + " | grep -vE 'KUBE-(NODE-PORT|LOAD-BALANCER|IPVS-FILTER|SOURCE-RANGES)'")
			// The question to kube-proxy moves the counters.
			const everything = "(" + netfiltertest.Snapshot + ") | sed 's/^[[0-9:]*] //'"
			before := h.Sh(everything)
			keeps := func(why string, args lab.Args) {
				stale := h.MustApply(args).Finding("stale_proxy_state")
				assert.Equal(t, "warning", stale.Severity, why)
				assert.Contains(t, stale.Message, "KUBE-", why)
				require.Equal(t, before, h.Sh(everything), why)
			}
			keeps("nothing runs", removing)
			objectsProxy(h, "")
			keeps("kube-proxy does not answer", removing)
			objectsProxy(h, "nftables")
			keeps("another mode runs", removing)
			objectsProxy(h, "iptables")
			keeps("removal was not asked for", args)

			cleaned := h.MustApply(removing)
			assert.Empty(t, cleaned.Finding("stale_proxy_state"))
			assert.Equal(t, []string{"ip6 kube-proxy"}, cleaned.Acted("nft_table"))
			assert.Len(t, cleaned.Acted("ipset"), 3)
			assert.Equal(t, ofIPTables, h.Sh(rules))
			assert.False(t, h.MustApply(removing).Changed)
		})
	}
}

func TestObjectsGoWhileAnotherProgramCommitsRules(t *testing.T) {
	for name, args := range map[string]lab.Args{
		"reset":        objectsReset,
		"remove_stale": {"kube_proxy_mode": "nftables", "remove_stale": true},
	} {
		t.Run(name, func(t *testing.T) {
			h := objectsNode(t, objectsV4.IPTablesMode("nft", 1500))
			if name == "remove_stale" {
				objectsProxy(h, "nftables")
			}
			stop := netfiltertest.Churn(t, h.PID, "other")
			result := h.MustApply(args)
			stop()
			assert.Empty(t, result.Warnings)
			assert.Equal(t, "0", h.Sh("iptables-nft-save | grep -c KUBE- || true"))
		})
	}
}

func TestRulesInBothBackEndsAreAWarning(t *testing.T) {
	h := objectsNode(t, "iptables-nft -A INPUT -p udp -j ACCEPT; iptables-legacy -L >/dev/null")
	assert.Empty(t, h.MustApply(nil).Warnings, "empty legacy tables hold no rules")
	h.Sh("ip6tables-legacy -A INPUT -p udp -j ACCEPT")
	assert.Equal(t, []string{"iptables_backends_mixed"}, h.MustApply(nil).Codes("warning"))
}

func TestLookingAndThePacketTestLeaveNoTrace(t *testing.T) {
	const traces = netfiltertest.Snapshot + "\nnft list ruleset; ip -o link; cat /proc/net/ip_tables_names /proc/net/ip6_tables_names /proc/net/nf_conntrack"
	for _, backend := range netfiltertest.Backends {
		t.Run(backend, func(t *testing.T) {
			h := objectsNode(t, "update-alternatives --quiet --set iptables /usr/sbin/iptables-"+backend)
			before := h.Sh(traces)
			for _, mode := range []string{"iptables", "nftables"} {
				args := lab.Args{"kube_proxy_mode": mode, "kube_network_plugin": "calico", "ipv6_stack": true, "verify": "always"}
				h.Check(args)
				assert.True(t, h.MustApply(args).Verified, mode)
				assert.True(t, h.Apply(args.With(lab.Args{"manage_packages": false}), netfiltertest.WithoutTools...).Verified, mode)
			}
			h.MustApply(objectsReset)
			assert.Equal(t, before, h.Sh(traces))
		})
	}
}
