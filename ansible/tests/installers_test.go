package tests_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/molecule/lab"
)

// judgement is what a result says of the cluster that the host was prepared for.
type judgement struct {
	ProxyMode string `json:"proxy_mode"`
	Judged    struct {
		KubeVersion       string `json:"kube_version"`
		Installer, Plugin string
		Assumed           []string
	}
	Flows      []struct{ Protocol, Ports, From string }
	Invocation struct {
		Args map[string]any `json:"module_args"`
	}
}

func judgementOf(o lab.Outcome, host string) (j judgement) {
	o.Decode(prepareTask, host, &j)
	return j
}

// ports lists the flows that other nodes, or some of them, must be able to send.
func (j judgement) ports() (ports []string) {
	for _, flow := range j.Flows {
		if flow.From == "nodes" || flow.From == "etcd_clients" {
			ports = append(ports, flow.Ports+"/"+flow.Protocol)
		}
	}
	return ports
}

func TestTheInventoriesOfK3sAndRKE2AreReadAsTheyAre(t *testing.T) {
	t.Parallel()
	hosts := installed(t, newest, node(t, "node1"), node(t, "node2"))
	for i, want := range []struct {
		installer, version, plugin, mode, pods, services string
		serverRoles                                      []any
		everyNode, serverAlso                            []string
	}{
		{
			"k3s", "1.33", "flannel", "nftables", "10.52.0.0/16", "10.53.0.0/16", []any{"control_plane", "worker"},
			[]string{"10250/tcp", "8472/udp"}, []string{"6443/tcp"},
		},
		{
			"rke2", "1.34", "calico", "iptables", "10.62.0.0/16", "10.63.0.0/16", []any{"control_plane", "etcd", "worker"},
			[]string{"10250/tcp", "4789/udp", "5473/tcp"}, []string{"6443/tcp", "9345/tcp", "2379-2380/tcp", "2381/tcp"},
		},
	} {
		t.Run(want.installer, func(t *testing.T) {
			c := hosts.in(t)
			inventory := c.write(filepath.Join(t.TempDir(), "inventory.yml"), examples(t, "docs/k3s.md", "yaml")[i])
			o := c.playbook("kube_netprep.node.prepare", "-i", inventory, "--check").Succeeded()

			server, agent := judgementOf(o, "node1"), judgementOf(o, "node2")
			for _, j := range []judgement{server, agent} {
				assert.Equal(t, []string{want.installer, want.version, want.plugin, want.mode},
					[]string{j.Judged.Installer, j.Judged.KubeVersion, j.Judged.Plugin, j.ProxyMode})
				assert.Equal(t, want.installer == "k3s", slices.Contains(j.Judged.Assumed, "plugin"), "only the RKE2 inventory names its plugin")
				assert.Contains(t, fmt.Sprint(j.Invocation.Args["kube_pods_subnet"]), want.pods)
				assert.Contains(t, fmt.Sprint(j.Invocation.Args["kube_service_addresses"]), want.services)
			}
			assert.ElementsMatch(t, want.serverRoles, server.Invocation.Args["node_roles"])
			assert.Equal(t, []any{"worker"}, agent.Invocation.Args["node_roles"])
			assert.ElementsMatch(t, want.everyNode, agent.ports())
			assert.ElementsMatch(t, append(want.everyNode, want.serverAlso...), server.ports())
			assert.Empty(t, o.Result(prepareTask, "node1").Codes("warning"))
		})
	}
}

func TestTheModuleOpensWhatTheRoleReadsFromTheInstallersVariables(t *testing.T) {
	t.Parallel()
	c := installed(t, stable, node(t, "calico"), node(t, "rke2")).grouped(`[k8s_cluster]
calico kube_network_plugin=calico calico_network_backend=bird calico_bgp_listen_port=1790 calico_ip_auto_method=cidr=10.0.0.0/8
[masters]
rke2 rke2_ha_mode=true rke2_server_options="['embedded-registry: true', 'kube-proxy-arg:', '  - proxy-mode=nftables']"
[k8s_cluster:children]
masters
[all:vars]
kube_proxy_mode=nftables
`)
	o := c.play("roles: ["+module+"]", "--check").Succeeded()
	assert.ElementsMatch(t, []string{"10250/tcp", "4789/udp", "1790/tcp"}, judgementOf(o, "calico").ports())
	assert.Equal(t, []string{"address_mismatch"}, o.Result(prepareTask, "calico").Codes("warning"))
	assert.Subset(t, judgementOf(o, "rke2").ports(), []string{"5001/tcp", "/112"})
	assert.Equal(t, []string{"mode_experimental"}, o.Result(prepareTask, "rke2").Codes("warning"))
}
