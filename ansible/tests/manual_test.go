package tests_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// examples returns the code blocks in one language on a page of the manual.
func examples(t *testing.T, page, language string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repo, page))
	require.NoError(t, err)
	// A block in a list is indented.
	for _, found := range regexp.MustCompile("(?ms)^( *)```"+language+"\n(.*?)^ *```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, regexp.MustCompile("(?m)^"+found[1]).ReplaceAllString(found[2], ""))
	}
	require.NotEmpty(t, blocks, page)
	return blocks
}

// firstExample returns the first block of YAML on a page of the manual.
func firstExample(t *testing.T, page string) string {
	t.Helper()
	return examples(t, page, "yaml")[0]
}

func TestTheKubeadmExampleGivesKubeProxyItsMode(t *testing.T) {
	t.Parallel()
	hosts := lab.NewSwitch(t, lab.With("python", "tools")).Nodes("node1", "node2")
	master, worker := hosts[0], hosts[1]
	master.Put(filepath.Join(lab.Tool(t, "kubernetes-1.34"), "kubeadm"), "/opt/lab/kubeadm")
	// A node cannot hold a control plane, so of init's phases the real kubeadm runs only kube-proxy's.
	const kubeadm = `#!/bin/sh
echo "$*" >/run/kubeadm-"$1"
case $1 in
init) exec /opt/lab/kubeadm init phase addon kube-proxy --print-manifest "$2" >/run/manifest ;;
token) echo "kubeadm join 192.0.2.11:6443 --token abcdef.0123456789abcdef --discovery-token-ca-cert-hash sha256:00 " ;;
join) cat >/run/join.yml ;;
esac
`
	master.WriteFile("/usr/local/bin/kubeadm", kubeadm)
	worker.WriteFile("/usr/local/bin/kubeadm", kubeadm)

	c := installed(t, newest, hosts...).grouped("[all:vars]\nkubeadm_ignore_preflight_errors=NumCPU,Swap\n")
	c.inventory = append(c.inventory, c.write(filepath.Join(c.home, "hosts.yml"), firstExample(t, "docs/tutorial.md")))
	c.playbook(c.write(filepath.Join(c.home, "cluster.yml"), firstExample(t, "docs/kubeadm.md")), "--limit", "node1,node2").Succeeded()

	assert.Equal(t, "init --config=/etc/kubeadm.yml --ignore-preflight-errors=NumCPU,Swap", master.Sh("cat /run/kubeadm-init"))
	assert.Contains(t, master.ReadFile("/run/manifest"), "mode: nftables")
	assert.Contains(t, master.ReadFile("/run/manifest"), "clusterCIDR: 10.244.0.0/16")
	assert.Equal(t, "join --config=/dev/stdin --ignore-preflight-errors=NumCPU,Swap", worker.Sh("cat /run/kubeadm-join"))
	assert.Contains(t, worker.ReadFile("/run/join.yml"), "value: 192.0.2.12")
	master.WriteFile("/run/join.yml", worker.ReadFile("/run/join.yml"))
	master.Sh("/opt/lab/kubeadm config validate --config=/run/join.yml")
}
