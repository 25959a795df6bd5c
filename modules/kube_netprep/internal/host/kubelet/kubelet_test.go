package kubelet

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/node"
)

func TestSettingsAsPeopleWriteThem(t *testing.T) {
	const k3sConfig = "/etc/rancher/k3s/config.yaml"
	for _, c := range []struct {
		installer string
		files     map[string]string
		want      string
	}{
		{"kubeadm", map[string]string{"/etc/default/kubelet": "#KUBELET_EXTRA_ARGS=--node-ip=192.0.2.9\nKUBELET_EXTRA_ARGS=\n"}, "[]  "},
		{"kubeadm", map[string]string{"/etc/sysconfig/kubelet": "KUBELET_EXTRA_ARGS='--v=2 --node-ip 192.0.2.10,2001:db8::10'\r\n"}, "[192.0.2.10 2001:db8::10]  "},
		{"kubeadm", map[string]string{"/etc/default/kubelet": `KUBELET_EXTRA_ARGS="--node-ip=0.0.0.0 --resolv-conf="" --v=2"`}, "[]  "},
		{"kubeadm", map[string]string{
			"/var/lib/kubelet/kubeadm-flags.env": `KUBELET_KUBEADM_ARGS="--node-ip=192.0.2.9"`, "/proc/7/cmdline": "kubelet\x00--node-ip=192.0.2.10\x00",
			"/var/lib/kubelet/config.yaml": "kind: KubeletConfiguration\nresolvConf: \"/etc/pods.conf\" # ours\n",
		}, "[192.0.2.10] /etc/pods.conf "},
		{"kubeadm", map[string]string{k3sConfig: "node-ip: 192.0.2.10"}, "[]  "},
		{"k3s", map[string]string{
			k3sConfig: "node-ip:\n  - 192.0.2.10\n  - '2001:db8::10'\nflannel-iface: eth0\n", k3sConfig + ".d/site.yaml": "{flannel-iface: eth1}",
		}, "[192.0.2.10 2001:db8::10]  eth1"},
		{"k3s", map[string]string{
			k3sConfig: "node-ip: [", "/etc/systemd/system/k3s-agent.service": "ExecStart=/usr/local/bin/k3s \\\n    agent \\\n\t'--node-ip' \\\n\t'192.0.2.10' \\\n",
		}, "[192.0.2.10]  "},
	} {
		k := Observe(fixture.Root(t, c.files), catalog.InstallerNamed(c.installer), []node.Process{{PID: 7, Name: "kubelet"}})
		assert.Equal(t, c.want, fmt.Sprintf("%v %s %s", k.Addresses, k.Resolver.Path, k.TunnelInterface), c.files)
	}
}

func TestTheHostsName(t *testing.T) {
	root := fixture.Root(t, map[string]string{
		"/proc/sys/kernel/hostname": "Node1\n",
		"/etc/hosts":                "127.0.1.1 node1\n# 192.0.2.9 node1\n192.0.2.8 node10 # node1\n192.0.2.10\tnode1.example NODE1\n",
	})
	assert.Equal(t, "[192.0.2.10]", fmt.Sprint(Observe(root, catalog.Kubeadm, nil).NameAddresses))
}
