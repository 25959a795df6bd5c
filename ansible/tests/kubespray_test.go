package tests_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const (
	kubesprayPlaybook = "kube_netprep.node.kubespray"
	kubesprayGroups   = "[kube_control_plane]\nmaster\n[kube_node]\nworker\n"
	standIn           = "ansible/tests/testdata/kubespray"
	renderTask        = "Render the mode"
	reservedPorts     = "net.ipv4.ip_local_reserved_ports"
)

// withGroupVars writes a file of group_vars beside the last inventory.
func (c controller) withGroupVars(group, text string) controller {
	c.write(filepath.Join(filepath.Dir(c.inventory[len(c.inventory)-1]), "group_vars", group+".yml"), text)
	return c
}

// inKubespray makes the controller's working directory a stand-in for kubespray's checkout, and adds the manual's playbook.
func (c controller) inKubespray() (site string) {
	sh(c.t, "cp", "-r", standIn+"/.", c.home)
	return c.write(filepath.Join(c.home, "site.yml"), firstExample(c.t, "docs/kubespray.md"))
}

func TestTheKubesprayPlaybookGivesKubesprayTheModeUnderAnyTags(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		c := installed(t, version, node(t, "master"), node(t, "worker")).grouped(unreachable+kubesprayGroups+"[etcd]\ngone\n").
			withGroupVars("k8s_cluster", "kube_netprep_options: {kube_proxy_mode: auto}\nkube_apiserver_node_port_range: 31000-31999")
		site := c.inKubespray()

		o := c.playbook(site, "--tags", "control-plane", "--limit", "worker").Succeeded()
		assert.Equal(t, map[string]string{"worker": "changed"}, o.Statuses(prepareTask))
		assert.Equal(t, "iptables", o.Result(renderTask, "worker").Msg)

		o = c.playbook(site).Succeeded()
		assert.Equal(t, map[string]string{"master": "changed", "worker": "ok", "gone": "skipped"}, o.Statuses(prepareTask))
		for _, host := range []string{"master", "worker"} {
			result := o.Result(prepareTask, host)
			assert.Equal(t, "iptables", o.Result(renderTask, host).Msg)
			assert.Equal(t, "31000-31999", result.Need(reservedPorts).Value)
			assert.Contains(t, result.Need("vxlan").NeededBy, "calico", "kubespray's defaults were not read")
			assert.Empty(t, result.Codes("warning"))
		}
	}, oldest)
}

func TestKubesprayIsFoundInADirectoryOrInItsCollection(t *testing.T) {
	t.Parallel()
	h := node(t, "worker")
	c := installed(t, newest, h).grouped("[kube_node]\nworker\n")
	before := h.Fingerprint()

	c.playbook(kubesprayPlaybook).Failed("kubespray_defaults was not found", "-e kube_netprep_kubespray=DIRECTORY")
	c.playbook(kubesprayPlaybook, "-e", "kube_netprep_kubespray=/nowhere").Failed("/nowhere/roles/kubespray_defaults does not exist")
	require.Equal(t, before, h.Fingerprint())

	audit := c.playbook(auditPlaybook, "-e", "kube_netprep_kubespray="+filepath.Join(repo, standIn)).Failed()
	assert.Contains(t, audit.Output, "kube-proxy mode ipvs\n")

	collection := filepath.Join(c.home, ".ansible/collections/ansible_collections/kubernetes_sigs/kubespray")
	sh(t, "sh", "-ec", `mkdir -p "$2" && cp -r "$1/." "$2"`, "sh", standIn, collection)
	o := c.playbook(kubesprayPlaybook, "--check", "-e", "kube_proxy_mode=nftables").Succeeded()
	assert.Contains(t, o.Result(prepareTask, "worker").Need("vxlan").NeededBy, "calico")
}

func TestTagsDoNotHideTheClustersVariables(t *testing.T) {
	t.Parallel()
	c := installed(t, stable, node(t, "worker")).grouped("[kube_node]\nworker\n").withGroupVars("k8s_cluster", "kube_proxy_mode: nftables")
	const play = "- {hosts: all, gather_facts: false, become: true, roles: [{role: " + module + ", tags: network}]}"

	without := c.playbook(c.write(filepath.Join(c.home, "alone.yml"), play), "--check").Succeeded()
	assert.Contains(t, without.Prose(), "[WARNING]: cluster_group_missing")

	site := c.write(filepath.Join(c.home, "site.yml"), "- import_playbook: kube_netprep.node.groups\n"+play)
	result := c.playbook(site, "--tags", "network").Succeeded().Result(prepareTask, "worker")
	assert.Equal(t, "nftables", result.ProxyMode)
	assert.Empty(t, result.Codes("warning"))
}

func TestGroupsPrintsNothingForEachHost(t *testing.T) {
	onVersions(t, func(t *testing.T, version string) {
		c := installed(t, version).grouped("[kube-master]\nm[1:3]\n[kube_node]\nw[001:297]\n[etcd]\ne1\n")
		site := c.write(filepath.Join(c.home, "site.yml"), `
- import_playbook: kube_netprep.node.groups
- hosts: w001
  gather_facts: false
  tasks:
    - meta: refresh_inventory
    - {name: sizes, debug: {msg: "{{ groups.k8s_cluster | length }} and {{ groups.kube_control_plane | length }}"}}`)
		for _, limit := range []string{"all", "w001"} {
			o := c.playbook(site, "--limit", limit).Succeeded()
			assert.Equal(t, "300 and 3", o.Result("sizes", "w001").Msg)
			assert.Less(t, strings.Count(o.Output, "\n"), 25, o.Output)
		}
	}, newest)
}

func TestAModeInTheOptionsThatKubesprayWouldNotSeeIsAFinding(t *testing.T) {
	t.Parallel()
	c := installed(t, stable, node(t, "node"))
	findings := func(variable, more string) []lab.Finding {
		play := fmt.Sprintf("vars: {kube_proxy_mode: %s, kube_netprep_options: {kube_proxy_mode: nftables, %s}}", variable, more)
		return c.play(play+roleAndMode, "--check").Succeeded().Result(prepareTask, "node").Findings
	}
	found := findings("ipvs", "")
	require.Len(t, found, 1)
	assert.Equal(t, []string{"mode_disagreement", "warning"}, []string{found[0].Code, found[0].Severity})
	assert.Equal(t, "info", findings("ipvs", "ignore_findings: [mode_disagreement]")[0].Severity)
	assert.Empty(t, findings("NFTables", ""))
}

func TestKubesprayDropsExtraReservedPortsAndTheFixBringsThemBack(t *testing.T) {
	t.Parallel()
	h := node(t, "worker")
	c := installed(t, stable, h).grouped("[kube_node]\nworker\n").withGroupVars("k8s_cluster",
		"kube_proxy_mode: iptables\nadditional_sysctl: [{name: "+reservedPorts+", value: '9100,32768'}]")
	c.inKubespray()

	finding := c.playbook(kubesprayPlaybook).Succeeded().Result(prepareTask, "worker").Finding("reserved_ports_dropped")
	assert.Contains(t, finding.Message, "drops 9100, 32768 until")
	assert.Contains(t, finding.Fix, "run "+kubesprayPlaybook+" after kubespray")

	h.Sh("sysctl -w " + reservedPorts + "=30000-32767")
	c.playbook(kubesprayPlaybook).Succeeded()
	assert.Equal(t, "9100,30000-32768", h.Sh("sysctl -n "+reservedPorts))
}
