package tests_test

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestVariablesAndDecisions(t *testing.T) {
	t.Parallel()
	sh(t, filepath.Join(lab.Tool(t, "dev"), "pytest"), "-q", "-p", "no:cacheprovider", "ansible/tests/unit")
}

func TestTheRoleReadsAKubesprayInventory(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		etcd := node(t, "etcd1")
		before := etcd.Fingerprint()
		master := node(t, "master")
		master.WriteFile("/etc/sysctl.d/zzz.conf", "net.ipv4.ip_forward = 0\n")
		c := installed(t, version, master, node(t, "worker"), etcd).
			grouped("[kube-master]\nmaster\n[kube-node]\nworker\n[etcd]\netcd1\n")
		c.write(filepath.Join(filepath.Dir(c.inventory[1]), "group_vars/k8s_cluster.yml"), `
wanted: NFTables
kube_proxy_mode: "{{ wanted }}"
kube_version: "1.{{ 30 + 3 }}.1"
kube_network_plugin: flannel
kube_proxy_scheduler: "{{ omit }}"
kube_proxy_remove: "false"
kube_apiserver_port: "6443"
kube_vip_enabled: true
kube_vip_lb_enable: true
kube_vip_address:
kubeadm_ignore_preflight_errors: [NumCPU]
kube_netprep_options:
  kube_apiserver_node_port_range: "{{ 31000 }}-31999"
`)
		c.playbook(auditPlaybook, "-e", "kube_netprep_hosts=k8s_cluster").
			Failed("2 hosts: 1 drifted, 1 blocked.", "warning ipvs_conflict (1 host)\n  On master: ")
		o := c.playbook("kube_netprep.node.prepare").Failed()

		assert.Equal(t, map[string]string{"master": "failed", "worker": "changed", "etcd1": "skipped"}, o.Statuses(prepareTask))
		assert.Equal(t, []string{"kube-vip"}, o.Result(prepareTask, "master").IPVSUsers)
		worker := o.Result(prepareTask, "worker")
		assert.Equal(t, "nftables", worker.ProxyMode)
		assert.Empty(t, worker.IPVSUsers)
		assert.Equal(t, []string{"NumCPU"}, worker.IgnorePreflightErrors)
		assert.Contains(t, worker.Need("net.ipv4.ip_local_reserved_ports").Value, "31000-31999")
		assert.Equal(t, before, etcd.Fingerprint())
	}, newest)
}

func TestTheRoleSetsFactsThatAreNotCached(t *testing.T) {
	t.Parallel()
	facts := t.TempDir()
	o := installed(t, newest, node(t, "node")).with("ANSIBLE_CACHE_PLUGIN=jsonfile", "ANSIBLE_CACHE_PLUGIN_CONNECTION="+facts).play(`
vars: {kube_proxy_mode: iptables, ipvs_required: stale}
tasks:
  - import_role: {name: `+module+`}
  - assert: {that: [kube_netprep_result.ready, ipvs_required is false]}
  - import_role: {name: `+module+`}
  - name: end
    set_fact: {witness: cached, cacheable: true}`, "-vvv").Succeeded()

	cached := sh(t, "grep", "-rh", "", facts)
	assert.Contains(t, cached, "witness")
	assert.NotContains(t, cached, "ipvs_required")

	_, second, _ := strings.Cut(o.Output, "All assertions passed")
	assert.Equal(t, 1, strings.Count(second, "SSH: EXEC"), "the whole role is one operation")
}

func TestPreflightSeesAKubeletThatStartedLater(t *testing.T) {
	t.Parallel()
	const task = "Look at the host as kubeadm will find it"
	const preflight = `
vars: {kubeadm_ignore_preflight_errors: [NumCPU], flannel_interface: "{{ a_fact_that_was_not_gathered }}"}
tasks:
  - import_role: {name: ` + module + `, tasks_from: preflight}
  - {name: list, debug: {msg: "{{ kube_netprep_result.ignore_preflight_errors | join(',') }}"}}`
	h := node(t, "node")
	c := installed(t, newest, h)

	before := h.Fingerprint()
	o := c.play(preflight, "--diff").Succeeded()
	assert.Equal(t, "NumCPU", o.Result("list", "node").Msg)
	assert.False(t, o.Result(task, "node").Ready)
	assert.Empty(t, o.Changes())
	assert.Equal(t, before, h.Fingerprint())

	h.MustApply(nil)
	h.Sh(`cp /usr/bin/socat /opt/lab/kubelet; /opt/lab/kubelet TCP-LISTEN:10250,fork /dev/null >/dev/null 2>&1 &
		` + lab.Until("ss -Hltn sport 10250 | grep -q ."))
	before = h.Fingerprint()
	o = c.play(preflight).Succeeded()
	assert.Equal(t, "NumCPU,Port-10250", o.Result("list", "node").Msg)
	assert.True(t, o.Result(task, "node").Ready)
	assert.Empty(t, o.Changes())
	assert.Equal(t, before, h.Fingerprint())

	h.Sh(`sed -i 's/"digest"/"failed_step": "xt_nat target", &/' /var/lib/kube_netprep/state.json`)
	c.play(preflight).Failed("xt_nat target")
}

// corpusHost is a line of the corpus, and the options that the role makes of it.
type corpusHost struct {
	Source    string
	Options   lab.Args
	IPVSUsers []string `json:"ipvs_users"`
	Kubespray struct {
		Mode     string `json:"kube_proxy_mode"`
		Deployed bool   `json:"kube_proxy_deployed"`
	}
}

func TestModesAgreeWithTheCorpusOfKubesprayInventories(t *testing.T) {
	t.Parallel()
	corpus := filepath.Join(repo, "../shared/data/kubespray-inventories.jsonl")
	if _, err := try("test", "-f", corpus); err != nil {
		t.Skip("the corpus is not part of the project")
	}
	h := node(t, "node")
	mapped := sh(t, filepath.Join(lab.Tool(t, "ansible-"+newest), "python"), "-B", "ansible/tests/testdata/map_inventories.py", corpus)
	require.Len(t, strings.Split(mapped, "\n"), len(strings.Split(sh(t, "cat", corpus), "\n")))

	for line := range strings.Lines(mapped) {
		var host corpusHost
		require.NoError(t, json.Unmarshal([]byte(line), &host))
		if host.Options == nil {
			assert.Empty(t, host.IPVSUsers, host.Source)
			continue
		}
		want := "none"
		if host.Kubespray.Deployed {
			want = host.Kubespray.Mode
		}
		result := h.Check(host.Options)
		assert.Equal(t, want, result.ProxyMode, "%s: %s", host.Source, result.Msg)
		assert.ElementsMatch(t, host.IPVSUsers, result.IPVSUsers, host.Source)
	}
}

func TestWithAnExplicitModeTheRoleRunsOnlyWhatItNeeds(t *testing.T) {
	t.Parallel()
	c := installed(t, newest, node(t, "master"), node(t, "worker")).grouped(kubesprayGroups + "[k8s_cluster]\nmaster\nworker\n")
	const play = `
vars: {kube_proxy_mode: nftables, kube_netprep_proxy_config_file: "out/{{ inventory_hostname }}.yml"}
roles: [` + module + `]`
	c.play(play, "--check").Succeeded()
	assert.NoDirExists(t, filepath.Join(c.home, "out"))

	var ran []string
	for _, e := range c.play(play).Succeeded().Events {
		if e.Host == "worker" && e.Status != "skipped" {
			ran = append(ran, e.Task)
		}
	}
	assert.Equal(t, []string{prepareTask, "Set ipvs_required"}, ran)

	assert.Equal(t, "master.yml", sh(t, "ls", filepath.Join(c.home, "out")))
	saved := sh(t, "cat", filepath.Join(c.home, "out/master.yml"))
	assert.Contains(t, saved, "\nkind: KubeProxyConfiguration\n")
	assert.Contains(t, saved, "\nmode: nftables")
}
