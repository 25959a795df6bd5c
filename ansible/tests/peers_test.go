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

const onlyUFW = "systemctl disable firewalld; ufw --force enable\n"

// reaches reports whether a real connection from one host gets to a port of another.
func reaches(from, to *lab.Host, port string) bool {
	_, err := from.Try("socat -u /dev/null TCP:" + to.IPv4() + ":" + port + ",connect-timeout=3")
	return err == nil
}

func TestTheRoleGivesAManagedFirewallTheClustersNodes(t *testing.T) {
	t.Parallel()
	network := lab.NewSwitch(t, lab.With("firewalld", "tools", "ufw"))
	hosts := network.Nodes("master", "etcd1", "new")
	master, etcd, added := hosts[0], hosts[1], hosts[2]
	for _, h := range []*lab.Host{master, etcd} {
		h.Sh(onlyUFW + "cp /usr/bin/socat /opt/lab/etcd\n/opt/lab/etcd TCP-LISTEN:2379,fork,reuseaddr /dev/null >/dev/null 2>&1 &\n" + lab.Until("ss -Hltn sport 2379 | grep -q ."))
	}
	const groups = "[kube_control_plane]\nmaster\n[etcd]\netcd1\n[all:vars]\nkube_proxy_mode=nftables\nkube_pods_subnet=10.244.0.0/16\n"
	base := installed(t, stable, hosts...)
	cluster := func(workers string) controller {
		return base.grouped(groups+"[kube_node]\n"+workers).withGroupVars("all", examples(t, "docs/fleets.md", "yaml")[1])
	}

	// No host has an address in the inventory, and each batch has one host.
	o := cluster("").play("serial: 1\nroles: [" + module + "]").Succeeded()
	assert.Equal(t, map[string]string{"master": "changed", "etcd1": "changed", "new": "skipped"}, o.Statuses(prepareTask))
	assert.Equal(t, []string{"2379-2380/tcp"}, judgementOf(o, "etcd1").ports())
	assert.True(t, reaches(master, etcd, "2379"))
	assert.False(t, reaches(etcd, master, "2379"), "the control plane runs no etcd")
	require.False(t, reaches(added, etcd, "2379"))

	// Calico keeps its data in etcd here, so etcd must admit a new worker.
	grown := cluster("new ip=" + added.IPv4() + "\n[all:vars]\ncalico_datastore=etcd\n")
	result := grown.playbook("kube_netprep.node.prepare", "--limit", "new").Failed("node_not_admitted").Result(prepareTask, "new")
	assert.False(t, result.Ready)
	assert.True(t, strings.HasPrefix(result.Msg, "Not ready"), result.Msg)
	assert.Contains(t, result.Finding("node_not_admitted").Message, "master does not admit new")

	// The control plane is down, and has no address in the inventory.
	o = grown.grouped("master ansible_ssh_executable=false").
		playbook("kube_netprep.node.prepare", "--limit", "etcd1").Succeeded()
	assert.Contains(t, o.Result(prepareTask, "etcd1").Finding("peer_not_seen").Message, "master")
	assert.True(t, reaches(added, etcd, "2379"))
	assert.True(t, reaches(master, etcd, "2379"), "a peer that was not looked at was removed")

	grown.playbook(auditPlaybook).Failed("3 hosts: 2 ready, 1 drifted.", "Drifted\n  On master: firewall rule ufw: ", " is missing")

	o = cluster("").playbook("kube_netprep.node.prepare", "--limit", "etcd1").Succeeded()
	assert.NotZero(t, o.Result(prepareTask, "etcd1").Finding("firewall_kept"), "etcd runs, so a run only adds")
	assert.True(t, reaches(added, etcd, "2379"))
	cluster("").playbook("kube_netprep.node.prepare", "--limit", "etcd1", "-e", "kube_netprep_remove_stale=true").Succeeded()
	assert.False(t, reaches(added, etcd, "2379"), "a node that left the inventory is still admitted")

	unaware := base.grouped(groups + "[kube_node]\n")
	unaware.playbook("kube_netprep.node.reset", "--limit", "etcd1", "-e", "kube_netprep_force=true").Succeeded()
	assert.False(t, reaches(master, etcd, "2379"), "a reset without manage_firewall passed over the etcd host")
}

func TestThePlaybooksStopAtAWarningThatBlocksAndTheRoleDoesNot(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, lab.With("firewalld", "tools", "ufw"))
	h.Sh(onlyUFW)
	c := installed(t, stable, h).grouped("[k8s_cluster]\nnode ip=" + lab.NodeIPv4 + "\nother ip=192.0.2.77\n" +
		"[all:vars]\nkube_proxy_mode=nftables\nkube_pods_subnet=10.244.0.0/16\n")
	const preflight = "tasks: [import_role: {name: " + module + ", tasks_from: preflight}]"

	c.playbook("kube_netprep.node.prepare", "--limit", "node").Failed("firewall_blocks")
	c.playbook(kubesprayPlaybook, "--limit", "node", "-e", "kube_netprep_kubespray="+filepath.Join(repo, standIn)).Failed("firewall_blocks")
	c.playbook("kube_netprep.node.prepare", "--limit", "node", "-e", "kube_netprep_require_ready=false").Succeeded()
	k3s := c.grouped("[k3s_cluster]\nnode\n")
	assert.False(t, k3s.playbook("kube_netprep.node.prepare", "--limit", "node", "--check").Succeeded().Result(prepareTask, "node").Ready)
	k3s.playbook("kube_netprep.node.prepare", "--limit", "node", "--check", "-e", "manage_firewall=false").Failed("firewall_blocks")

	result := c.play("roles: ["+module+"]", "--limit", "node").Succeeded().Result(prepareTask, "node")
	assert.False(t, result.Ready)
	assert.Contains(t, result.Finding("firewall_blocks").Fix, "192.0.2.77")

	c.playbook(auditPlaybook, "--limit", "node").Failed("1 host: 1 blocked.", "blocking warning firewall_blocks")
	c.play(preflight, "--limit", "node").Failed("Not ready.", "firewall_blocks")
	c.play(preflight, "--limit", "node", "-e", `{"kube_netprep_options": {"ignore_findings": ["firewall_blocks"]}}`).Succeeded()
}

func TestAnIgnoredClusterClientsStopsAManagedFirewallBeforeAnyChange(t *testing.T) {
	t.Parallel()
	h := lab.Node(t, lab.With("firewalld", "tools", "ufw"))
	h.Sh(onlyUFW)
	c := installed(t, stable, h).grouped("[kube_control_plane]\nnode\n[all:vars]\nkube_proxy_mode=nftables\nkube_pods_subnet=10.244.0.0/16\n")
	const managed, bareClients = "kube_netprep_manage_firewall=true", "cluster_clients=192.0.2.99"

	before := h.Fingerprint()
	o := c.playbook("kube_netprep.node.prepare", "-e", managed, "-e", bareClients).Failed("rename it to kube_netprep_cluster_clients")
	assert.Equal(t, "error", o.Result(prepareTask, "node").Finding("variable_ignored").Severity)
	h.Sh("rm -r " + cache)
	assert.Equal(t, before, h.Fingerprint())
	o = c.play("roles: ["+module+"]", "--check", "-e", bareClients).Succeeded()
	assert.Equal(t, "warning", o.Result(prepareTask, "node").Finding("variable_ignored").Severity)

	o = c.playbook("kube_netprep.node.prepare", "-e", managed, "-e", `{"kube_netprep_cluster_clients": []}`).Succeeded()
	assert.Equal(t, []any{}, judgementOf(o, "node").Invocation.Args["cluster_clients"])

	// On a node in use, the record keeps the firewall managed.
	runKubeProxy(t, h, "nftables")
	c.play("roles: ["+module+"]", "--check", "-e", bareClients).Failed("variable_ignored")
}

func TestAFirewallForThousandsOfScatteredNodesIsRefusedWithAdvice(t *testing.T) {
	t.Parallel()
	var inventory strings.Builder
	inventory.WriteString("[all:vars]\nkube_proxy_mode=nftables\nkube_netprep_manage_firewall=true\n[k8s_cluster]\n")
	for i := range 5000 {
		fmt.Fprintf(&inventory, "n%d ip=10.0.%d.%d ansible_ssh_executable=false\n", i, i/100, 2*(i%100))
	}
	const advice = "Fix: set kube_netprep_cluster_nodes to the networks that hold the nodes."
	c := installed(t, stable).grouped(inventory.String())
	o := c.play("roles: ["+module+"]", "--limit", "n1").Failed(advice)
	assert.Empty(t, o.Of("Ask the nodes for what the inventory does not say"))
	if full {
		assert.Contains(t, c.playbook(auditPlaybook, "--limit", "n1").Failed().Result("Examine the host", "n1").Msg, advice)
	}
}

func TestTheRoleAdmitsEachTunnelsAddressAndKeepsWorkersFromEtcd(t *testing.T) {
	t.Parallel()
	hosts := lab.NewSwitch(t, lab.With("firewalld", "tools", "ufw")).Nodes("master", "second", "worker")
	master, second, worker := hosts[0], hosts[1], hosts[2]
	master.Sh(onlyUFW)
	const tunnelAddress = "192.0.2.200"
	worker.Sh("ip link add eth1 type veth peer name far; ip link set eth1 up; ip link set far up; ip address add " + tunnelAddress + "/32 dev eth1")
	c := installed(t, stable, hosts...).grouped(fmt.Sprintf(`[kube_control_plane]
master ip=%s
second ip=%s
[kube_node]
worker ip=%s flannel_interface=eth1
[all:vars]
kube_proxy_mode=nftables
kube_network_plugin=flannel
kube_pods_subnet=10.244.0.0/16
kube_netprep_manage_firewall=true
`, master.IPv4(), second.IPv4(), worker.IPv4()))

	// The others are outside the limit, and must be admitted all the same.
	c.playbook("kube_netprep.node.prepare", "--limit", "master").Succeeded()
	for _, port := range []string{"2379", "10250"} {
		master.Sh("socat TCP-LISTEN:" + port + ",fork,reuseaddr /dev/null >/dev/null 2>&1 &\n" + lab.Until("ss -Hltn sport "+port+" | grep -q ."))
	}
	assert.True(t, reaches(second, master, "2379"))
	assert.True(t, reaches(worker, master, "10250"))
	assert.False(t, reaches(worker, master, "2379"))
	assert.True(t, reaches(worker, master, "10250,bind="+tunnelAddress))
}
