package tests_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// roleAndMode runs the role, and shows what later tasks see in kube_proxy_mode.
const roleAndMode = `
roles: [{role: ` + module + `, tags: network}]
tasks: [{name: mode, debug: {msg: "{{ kube_proxy_mode }}"}, tags: network}]`

func imitateEnterpriseLinux(t *testing.T, h *lab.Host) {
	h.WriteFile("/etc/os-release", sh(t, "cat", "molecule/fleet/files/os-release")+"\n")
}

func runKubeProxy(t *testing.T, h *lab.Host, mode string) {
	h.Put(filepath.Join(repo, "molecule/fleet/files/run-kube-proxy.sh"), "/opt/lab/run-kube-proxy")
	h.Sh("/opt/lab/run-kube-proxy " + mode)
}

// withoutKernelOption shows the node a kernel configuration that lacks one option.
func withoutKernelOption(h *lab.Host, option string) {
	h.Sh("zcat /proc/config.gz | sed 's/^" + option + "=.*/# " + option + " is not set/' | gzip >/run/config.gz")
	h.Sh("mount --bind /run/config.gz /proc/config.gz")
}

// unreachable is a line of inventory for a host whose connection ends at once.
const unreachable = "gone ansible_ssh_common_args='-F /dev/null -o ProxyCommand=false'\n"

// lookedAt names a host for each time that the role looked at it.
func lookedAt(t *testing.T, o lab.Outcome) (hosts []string) {
	for _, e := range o.Of("Read the host's place in the cluster") {
		var survey struct{ Sighting struct{ Picks string } }
		require.NoError(t, json.Unmarshal(e.Result, &survey))
		if survey.Sighting.Picks != "" {
			hosts = append(hosts, e.Host)
		}
	}
	for _, e := range append(o.Of("Look at the play's hosts and the control plane"), o.Of("Look at the hosts outside the play")...) {
		var loop struct {
			Results []struct {
				Host string `json:"kube_netprep_host"`
			}
		}
		require.NoError(t, json.Unmarshal(e.Result, &loop))
		for _, look := range loop.Results {
			hosts = append(hosts, look.Host)
		}
	}
	return hosts
}

func requireMode(t *testing.T, o lab.Outcome, mode string, hosts ...string) {
	t.Helper()
	require.Len(t, o.Of(prepareTask), len(hosts), o.Output)
	for _, host := range hosts {
		require.Equal(t, mode, o.Result(prepareTask, host).ProxyMode, host)
		require.Equal(t, mode, o.Result("mode", host).Msg, host)
	}
}

// ansible-core 2.19.3 is left out: it can hang between batches, also in a play of debug tasks alone.
func TestAutoDecidesOnceUnderSerial(t *testing.T) {
	onExactly(t, func(t *testing.T, version string) {
		last := node(t, "a")
		imitateEnterpriseLinux(t, last)
		c := installed(t, version, last, node(t, "b"), node(t, "c"), node(t, "d"))

		o := c.play("serial: [2, 1]\norder: reverse_sorted"+roleAndMode, "--tags", "network").Succeeded()
		requireMode(t, o, "nftables", "a", "b", "c", "d")
		assert.ElementsMatch(t, []string{"a", "b", "c", "d"}, lookedAt(t, o))

		first := o.Result(prepareTask, "d")
		assert.Contains(t, first.ProxyModeReason, "and a would pick it alone")
		assert.Equal(t, []string{"mode_needs_config"}, first.Codes("warning"))
		assert.Contains(t, o.Prose(), "[WARNING]: mode_needs_config: auto chose nftables")
	}, oldest)
}

func TestAutoLooksBeyondTheLimit(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		master, fresh, enterprise := node(t, "master"), node(t, "fresh"), node(t, "enterprise")
		imitateEnterpriseLinux(t, enterprise)
		plain := installed(t, version, master, fresh, enterprise)
		c := plain.grouped("[kube_control_plane]\nmaster\n[kube_node]\nfresh\nenterprise\n")
		before := master.Fingerprint() + enterprise.Fingerprint()

		o := c.play(roleAndMode, "--limit", "fresh", "--check").Succeeded()
		requireMode(t, o, "nftables", "fresh")
		assert.Equal(t, before, master.Fingerprint()+enterprise.Fingerprint())

		runKubeProxy(t, master, "iptables")
		// As in kubespray, only the hosts within the limit join k8s_cluster, and its default is another mode.
		c.write(filepath.Join(filepath.Dir(c.inventory[1]), "group_vars/k8s_cluster.yml"), "kube_netprep_options: {kube_proxy_mode: auto}")
		o = c.play("vars: {kube_proxy_mode: ipvs}\npre_tasks: [group_by: key=k8s_cluster]"+roleAndMode, "--limit", "enterprise").Succeeded()
		requireMode(t, o, "iptables", "enterprise")
		assert.ElementsMatch(t, []string{"enterprise", "master"}, lookedAt(t, o))

		// Without kubespray's groups, the play's pattern is the cluster.
		imitateEnterpriseLinux(t, fresh)
		requireMode(t, plain.play(roleAndMode, "--limit", "fresh").Succeeded(), "iptables", "fresh")
	}, newest)
}

func TestAutoRefusesBeforeAnyChange(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		healthy, noXtables, noFIB := node(t, "a-healthy"), node(t, "b-no-xtables"), node(t, "c-no-fib")
		withoutKernelOption(noXtables, "CONFIG_NETFILTER_XT_MATCH_COMMENT")
		withoutKernelOption(noFIB, "CONFIG_NFT_FIB_IPV4")
		fingerprints := func() string { return healthy.Fingerprint() + noXtables.Fingerprint() + noFIB.Fingerprint() }
		before := fingerprints()

		o := installed(t, version, healthy, noXtables, noFIB).play("serial: 1"+roleAndMode).
			Failed("iptables on b-no-xtables", "xt_comment", "nftables on c-no-fib", "nft_fib_ipv4")
		assert.Empty(t, o.Of(prepareTask))
		assert.Equal(t, before, fingerprints())
	}, oldest)
}

func TestAutoAndUnreachableHosts(t *testing.T) {
	t.Parallel()
	c := installed(t, newest, node(t, "a"))

	blind := c.grouped(unreachable+"[kube_control_plane]\ngone\n[kube_node]\na\n").play(roleAndMode, "--limit", "a")
	assert.Empty(t, blind.Failed("auto cannot tell", "gone: ").Of(prepareTask))

	o := c.grouped(unreachable).play(roleAndMode)
	assert.Equal(t, map[string]string{"a": "changed", "gone": "unreachable"}, o.Statuses(prepareTask))
	assert.Contains(t, o.Prose(), "auto chose iptables without seeing gone")
}

func TestAutoInTheOptionsAndKubespraysVariable(t *testing.T) {
	t.Parallel()
	const auto = "vars: {kube_proxy_mode: ipvs, kube_netprep_options: {kube_proxy_mode: auto}}"
	h := node(t, "node")
	c := installed(t, newest, h)
	before := h.Fingerprint()

	c.play(auto+roleAndMode, "-e", "kube_proxy_mode=nftables").Failed("auto chose iptables", "keeps kube_proxy_mode at nftables")
	c.play("strategy: free\n" + auto + roleAndMode).Failed("linear strategy")
	assert.Equal(t, before, h.Fingerprint())

	requireMode(t, c.play(auto+roleAndMode).Succeeded(), "iptables", "node")
}

func TestAHostThatLosesSSHWhileItIsLookedAtIsAWarning(t *testing.T) {
	t.Parallel()
	c := installed(t, stable, node(t, "good"), node(t, "flaky"), node(t, "witness"))
	// This ssh works until the module has been uploaded, and never again.
	ssh := c.write(filepath.Join(c.home, "ssh"), `#!/bin/sh
case $* in *"m=/home"*) touch "$0.lost" ;; esac
[ ! -e "$0.lost" ] || { echo Connection closed >&2; exit 255; }
exec ssh "$@"`)
	sh(t, "chmod", "+x", ssh)

	o := c.grouped("flaky ansible_ssh_executable="+ssh).play(roleAndMode, "--limit", "good").Succeeded()
	assert.FileExists(t, ssh+".lost")
	requireMode(t, o, "iptables", "good")
	assert.Contains(t, o.Prose(), "auto chose iptables without seeing flaky")
	assert.NotContains(t, o.Output, "UNREACHABLE")
}

func TestTheModuleAloneDecidesWhetherKubeProxyIsReplaced(t *testing.T) {
	t.Parallel()
	h := node(t, "node")
	h.MustApply(lab.Args{"kube_network_plugin": "cilium", "cilium_kube_proxy_replacement": true, "ignore_findings": "module_missing"})
	const tasks = `
roles: [` + module + `]
tasks: [{name: mode, debug: {msg: "{{ kube_proxy_mode | default('unset') }}"}}]`
	c := installed(t, stable, h)

	const replaced = "cilium_kube_proxy_replacement: true, kube_netprep_options: {ignore_findings: [module_missing]}"
	o := c.play("vars: {" + replaced + "}" + tasks).Succeeded()
	assert.Equal(t, "none", o.Result(prepareTask, "node").ProxyMode)
	assert.Contains(t, o.Result(prepareTask, "node").ProxyModeReason, "replaces kube-proxy")
	assert.Equal(t, "unset", o.Result("mode", "node").Msg)

	// kubespray's list of IPVS modules counts only where the module finds that kube-proxy runs.
	const ipvs = "vars: {kube_proxy_mode: ipvs, kube_proxy_ipvs_modules: [ip_vs_sh], " + replaced
	assert.NotContains(t, string(c.play(ipvs+"}"+tasks, "--check").Of(prepareTask)[0].Result), `"name": "ip_vs_sh"`)
	assert.Contains(t, string(c.play(ipvs+", kube_network_plugin: flannel}"+tasks, "--check").Of(prepareTask)[0].Result), `"name": "ip_vs_sh"`)
}

func TestAutoFollowsAHostOfTheBatchThatHasItsOwnMode(t *testing.T) {
	t.Parallel()
	c := installed(t, newest, node(t, "a"), node(t, "b")).grouped("a wanted=nftables")
	o := c.play(`vars: {kube_netprep_options: {kube_proxy_mode: "{{ wanted | default('auto') }}"}}` + roleAndMode).Succeeded()
	requireMode(t, o, "nftables", "a", "b")
	assert.Contains(t, o.Result(prepareTask, "b").ProxyModeReason, "nftables is set for a")
}
