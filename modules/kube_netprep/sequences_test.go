package main_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// sequenceHosts are commands, of which each host gets some.
var sequenceHosts = []string{
	"sysctl -w net.ipv4.ip_forward=1",
	"sysctl -w net.ipv6.conf.all.forwarding=1",
	"sysctl -w net.ipv6.conf.default.forwarding=1",
	"sysctl -w net.ipv4.conf.eth1.forwarding=1 net/ipv6/conf/eth0.100/forwarding=1",
	"sysctl -w net.ipv4.conf.all.accept_redirects=0",
	"sysctl -w net.ipv4.ip_local_reserved_ports=8080,30500-30600",
	"sysctl -w net.ipv4.ip_local_reserved_ports=30000-32767",
	"sysctl -w net.bridge.bridge-nf-call-iptables=0 net.bridge.bridge-nf-call-ip6tables=0",
	"sysctl -w net.core.somaxconn=5000",
	"echo net.ipv4.tcp_keepalive_time=900 >/etc/sysctl.d/50-site.conf; sysctl -p /etc/sysctl.d/50-site.conf",
	"ip link set eth1 up; ip link set eth0.100 up; ip route replace default via fe80::1 dev eth0.100 proto ra",
	"rm -r /etc/modules-load.d",
}

// sequenceOptions has the values of each option that work on a kernel without IPVS or the dummy driver.
var sequenceOptions = []struct {
	name   string
	values []any
}{
	{"kube_proxy_mode", []any{"auto", "iptables", "nftables"}},
	{"kube_proxy_remove", []any{false, false, true}},
	{"kube_network_plugin", []any{"calico", "canal", "cilium", "flannel", "macvlan", "bridge", "cni"}},
	{"kube_version", []any{"1.31", "1.34"}},
	{"kube_apiserver_node_port_range", []any{"30000-32767", "31000-33000", "8000-8100", "30550-30560"}},
	{"ipv6_stack", []any{true}},
	{"bridge_netfilter", []any{true, false}},
	{"remove_stale", []any{true}},
	{"verify", []any{"never", "always"}},
	{"additional_sysctl", []any{
		lab.Args{"net.core.somaxconn": 5000},
		lab.Args{"net.core.somaxconn": 6000, "net.ipv4.tcp_keepalive_time": 600},
		lab.Args{"net.ipv4.tcp_rmem": "4096  87380 8388608", "net/ipv4/conf/eth0.100/rp_filter": 2},
		lab.Args{"net.ipv4.ip_local_reserved_ports": "9100,8080"},
		lab.Args{"net.ipv4.conf.all.accept_redirects": 1, "net.ipv4.conf.eth1.forwarding": 0},
		lab.Args{"net.ipv4.no_such_key": 1},
	}},
}

func sequenceArgs(random *rand.Rand) lab.Args {
	args := lab.Args{}
	for _, option := range sequenceOptions {
		if random.IntN(2) == 0 {
			args[option.name] = option.values[random.IntN(len(option.values))]
		}
	}
	if args["ipv6_stack"] == true && random.IntN(3) == 0 {
		args["ipv4_stack"] = false
	}
	return args
}

// sequenceStep requires that check mode predicts a run and that a second run does nothing. It returns the host's new fingerprint.
func sequenceStep(t *testing.T, h *lab.Host, args lab.Args, before string) string {
	t.Helper()
	t.Logf("options: %v", args)
	predicted := h.Check(args)
	requireSameHost(t, before, h.Fingerprint(), "after check mode")

	result := h.Apply(args)
	after := h.Fingerprint()
	var refusals []string
	if strings.Contains(fmt.Sprint(args), "no_such_key") {
		refusals = []string{"sysctl_unknown"}
		requireSameHost(t, before, after, "after a refusal")
	}
	require.Equal(t, refusals, result.Codes("error"), result.Msg)
	require.Equal(t, refusals, predicted.Codes("error"), predicted.Msg)
	require.Equal(t, refusals != nil, result.Failed, result.Msg)
	if result.Failed {
		require.False(t, result.Changed)
		return after
	}
	require.Equal(t, predicted.Actions, result.Actions)
	require.Equal(t, predicted.Changed, result.Changed)
	require.Equal(t, predicted.ProxyMode, result.ProxyMode)
	if result.Changed {
		require.NotEqual(t, before, after, "a change was reported")
	} else {
		// Recording a pass of the packet test is not a change.
		requireSameHost(t, withoutStateFile(before), withoutStateFile(after), "no change was reported")
	}

	again := h.MustApply(args)
	require.Empty(t, again.Actions)
	require.False(t, again.Changed)
	require.Equal(t, result.ProxyMode, again.ProxyMode)
	requireSameHost(t, after, h.Fingerprint(), "after the second run")
	for _, need := range again.Sysctls {
		if need.Name != "net.ipv4.ip_local_reserved_ports" {
			path := strings.NewReplacer(".", "/", "/", ".").Replace(need.Name)
			require.Contains(t, strings.ReplaceAll(after, "\t", " "), "/proc/sys/"+path+":"+need.Value+"\n")
		}
	}
	return after
}

// refusesToRetire is for a node in use after a killed run, which may have left things that no recorded options account for.
func refusesToRetire(t *testing.T, h *lab.Host, args lab.Args, before string) bool {
	t.Helper()
	predicted := h.Check(args)
	if !strings.Contains(predicted.Msg, "are not on record") {
		return false
	}
	require.Equal(t, true, args["remove_stale"], predicted.Msg)
	result := h.Apply(args)
	require.Contains(t, result.Codes("error"), "would_disrupt", result.Msg)
	requireSameHost(t, before, h.Fingerprint(), "after a refusal")
	return true
}

func withoutStateFile(fingerprint string) string {
	return regexp.MustCompile(`(?m)^file /var/lib/kube_netprep/.*\n`).ReplaceAllString(fingerprint, "")
}

func runSequences(t *testing.T, firstSeed, lastSeed uint64) {
	for seed := firstSeed; seed <= lastSeed; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			h := lab.Node(t, lab.With("tools"))
			// Links that make no address of their own stay as they are while the test looks away.
			script := "sysctl -w net.ipv6.conf.default.addr_gen_mode=1; ip link add eth0.100 type veth peer name eth1"
			for _, command := range sequenceHosts {
				if random.IntN(3) == 0 {
					script += "\n" + command
				}
			}
			t.Logf("host:\n%s", script)
			h.Sh(script)

			original := h.Fingerprint()
			current, killed := original, false
			for range 3 + random.IntN(3) {
				switch args := sequenceArgs(random); random.IntN(5) {
				case 0:
					t.Logf("killed at the last of %q, options: %v", lab.KillAtStep(t, h.ModuleCommand(args), 1+random.IntN(25)), args)
					awaitTestPodsGone(h)
					current, killed = h.Fingerprint(), true
				case 1:
					t.Log("with a kubelet:")
					stop := inUseListen(t, h, "kubelet", "10250", "")
					if !killed || !refusesToRetire(t, h, args, current) {
						current = sequenceStep(t, h, args, current)
					}
					stop()
				default:
					current = sequenceStep(t, h, args, current)
				}
			}
			requireSameHost(t, original, sequenceStep(t, h, crashReset, current), "after the reset")
		})
	}
}

func TestSequencesOfOptions(t *testing.T) { runSequences(t, 1, 13) }
