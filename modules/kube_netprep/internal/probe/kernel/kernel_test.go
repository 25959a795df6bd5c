package kernel

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

// The modules that every kernel has on which the tests run without a VM.
var (
	nftModules = strings.Fields(`nf_conntrack nf_conntrack_netlink nf_tables nft_chain_nat nft_ct nft_fib_ipv4 nft_fib_ipv6
		nft_masq nft_nat nft_numgen nft_reject_ipv4 nft_reject_ipv6 nft_fib_inet nft_limit nft_log nfnetlink_log`)
	xtModules = strings.Fields(`xt_comment xt_conntrack xt_addrtype xt_mark xt_MASQUERADE ipt_REJECT ip6t_REJECT xt_statistic
		xt_tcpudp xt_nat xt_recent nfnetlink_acct xt_nfacct xt_set xt_physdev xt_multiport ipt_rpfilter ip6t_rpfilter xt_CT
		xt_socket xt_TPROXY ip_set ip_set_hash_ip ip_set_hash_net ip_set_hash_ipport ip_set_hash_ipportip
		ip_set_hash_ipportnet ip_set_bitmap_port xt_state xt_limit xt_NFLOG`)
	legacyModules = strings.Fields(`ip_tables iptable_filter iptable_nat iptable_mangle iptable_raw
		ip6_tables ip6table_filter ip6table_nat ip6table_mangle ip6table_raw`)
	linkModules = strings.Fields("veth bridge br_netfilter macvlan vxlan sch_ingress cls_bpf nfnetlink_queue sch_tbf cls_u32 act_mirred ifb xfrm_user")
)

func fullProbe(datapath node.Mode, legacy bool) node.Probe {
	backend := []string{"nft_compat"}
	if legacy {
		backend = legacyModules
	}
	return node.Probe{
		Datapath: datapath, IPv4: true, IPv6: true, Legacy: legacy,
		Modules: slices.Concat(nftModules, xtModules, linkModules, backend),
	}
}

// sh runs a script in the network namespace of the calling thread.
func sh(t *testing.T, script string) string {
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	assert.NoError(t, err, "%s", out)
	return string(out)
}

// runWith runs a script inside the test's namespace, ahead of the first step that begins with the words.
func runWith(t *testing.T, p node.Probe, words, script string) (out string, err error) {
	ran := false
	err = run(p, func(step, _ string) {
		if !ran && strings.HasPrefix(step, words) {
			ran, out = true, sh(t, script)
		}
	})
	require.True(t, ran, "no step began with %q: %v", words, err)
	return out, err
}

func onNode(t *testing.T) bool { return lab.InNode(t, lab.With("tools")) }

func TestEachDatapathCarriesEachStackAndTheHostSeesNothing(t *testing.T) {
	if !onNode(t) {
		return
	}
	const host = "nft list ruleset; ipset list; ip address; cat /proc/net/ip_tables_names /proc/net/ip6_tables_names /proc/net/nf_conntrack"
	before := sh(t, host)
	namespace, err := os.Readlink("/proc/self/ns/net")
	require.NoError(t, err)
	for _, datapath := range []node.Mode{node.NoProxy, node.NFTables, node.IPTables} {
		for _, legacy := range []bool{false, true} {
			for _, stacks := range [][2]bool{{true, false}, {false, true}, {true, true}} {
				p := fullProbe(datapath, legacy)
				p.IPv4, p.IPv6 = stacks[0], stacks[1]
				assert.NoError(t, Run(p), "%s, legacy %v, stacks %v", datapath, legacy, stacks)
			}
		}
	}
	assert.Equal(t, before, sh(t, host))
	after, err := os.Readlink("/proc/self/ns/net")
	require.NoError(t, err)
	assert.Equal(t, namespace, after)
}

// stepModules returns the module of each step.
func stepModules(t *testing.T, p node.Probe) []string {
	var modules []string
	require.NoError(t, run(p, func(_, module string) { modules = append(modules, module) }), "%v", p)
	slices.Sort(modules)
	return slices.DeleteFunc(slices.Compact(modules), func(module string) bool { return module == "" })
}

func TestEachPlannedModuleHasAStepAndNoOtherHas(t *testing.T) {
	if !onNode(t) {
		return
	}
	for _, legacy := range []bool{false, true} {
		full := fullProbe(node.NoProxy, legacy)
		assert.ElementsMatch(t, full.Modules, stepModules(t, full))
		for i := range full.Modules {
			p := full
			p.IPv6 = false
			p.Modules = append(slices.Delete(slices.Clone(full.Modules), i, i+1), "unheard_of")
			assert.Subset(t, p.Modules[:len(p.Modules)-1], stepModules(t, p))
		}
	}
}

func TestTheRealToolsReadTheRulesAsMeant(t *testing.T) {
	if !onNode(t) {
		return
	}
	out, err := runWith(t, fullProbe(node.NFTables, false), "connect to an IPv6", "nft list table ip probe; nft list table ip6 probe")
	require.NoError(t, err)
	for _, rule := range []string{
		"ct state new fib daddr type local ip daddr . meta l4proto . th dport vmap @service-ips",
		"ip6 daddr . meta l4proto . th dport vmap @service-ips", "2001:db8::3 . tcp . 80 : goto service",
		"numgen random mod 1 vmap", "update @affinity { ip saddr }", "dnat to 192.0.2.2:8080", "masquerade fully-random",
		"limit rate 1/second", "log group 1",
	} {
		assert.Contains(t, out, rule)
	}
	for backend, legacy := range map[string]bool{"nft": false, "legacy": true} {
		out, err := runWith(t, fullProbe(node.IPTables, legacy), "connect to an IPv6", "iptables-"+backend+"-save; ip6tables-"+backend+"-save")
		require.NoError(t, err)
		for _, rule := range []string{
			"-m comment --comment probe -m conntrack --ctstate NEW -m addrtype --dst-type LOCAL -j MARK --set-xmark 0x4000/0x4000",
			"--dport 80 -m statistic --mode random --probability 1.00000000000 -m recent --set --name probe",
			"-j DNAT --to-destination [2001:db8::2]:8080", "--mark 0x4000/0x4000 -j MASQUERADE --random-fully",
			"--match-set IPv4hash:ip dst,dst", "--dports 80", "--physdev-is-in", "-j CT --notrack", "-j TPROXY --on-port 8080",
			"-m state", "--limit 1/sec", "-j NFLOG --nflog-group 1",
		} {
			assert.True(t, strings.Contains(out, rule), "%s lacks %s:\n%s", backend, rule, out)
		}
	}
}

func TestABrokenDatapathFailsAtItsStep(t *testing.T) {
	if !onNode(t) {
		return
	}
	for _, c := range []struct {
		probe                 node.Probe
		step, script, message string
	}{
		{fullProbe(node.NFTables, false), "connect to an IPv6", "nft flush chain ip6 probe output",
			"could not connect to an IPv6 Service through nftables: connection refused"},
		{fullProbe(node.NFTables, false), "connect", "nft flush chain ip probe postrouting",
			"could not connect to an IPv4 Service through nftables: the connection was not masqueraded"},
		{fullProbe(node.IPTables, false), "connect", "nft flush chain ip nat OUTPUT",
			"could not connect to an IPv4 Service through iptables: connection refused"},
		{fullProbe(node.IPTables, true), "connect to an IPv6", "ip6tables-legacy -t nat -F POSTROUTING",
			"could not connect to an IPv6 Service through iptables: the connection was not masqueraded"},
		{fullProbe(node.NoProxy, false), "create a link of type vxlan", "ip link add try-vxlan type bridge",
			"could not create a link of type vxlan (module vxlan): file exists"},
	} {
		_, err := runWith(t, c.probe, c.step, c.script)
		var failed *StepError
		require.ErrorAs(t, err, &failed)
		assert.EqualError(t, failed, c.message)
	}
}

func TestANewNamespaceMayStartWithIPv6Off(t *testing.T) {
	if !onNode(t) {
		return
	}
	_, err := runWith(t, fullProbe(node.NFTables, false), "bring up", "sysctl -q net.ipv6.conf.all.disable_ipv6=1")
	assert.NoError(t, err)
}

// Only the caller can turn a panic into a result that Ansible understands.
func TestAPanicReachesTheCaller(t *testing.T) {
	if !onNode(t) {
		return
	}
	defer func() {
		cause := recover()
		assert.Contains(t, cause, "a bug in a step")
		assert.Contains(t, cause, "prepareNamespace", "the stack must show where it happened")
	}()
	_ = run(fullProbe(node.NFTables, false), func(_, _ string) { panic("a bug in a step") })
}

func TestWithoutTheRightToMakeANamespace(t *testing.T) {
	if !onNode(t) {
		return
	}
	require.NoError(t, unix.Setuid(65534))
	assert.ErrorIs(t, Run(fullProbe(node.NFTables, false)), ErrNoNamespace)
}
