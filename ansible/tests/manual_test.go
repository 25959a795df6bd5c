package tests_test

import (
	"os"
	"path/filepath"
	"strings"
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
	for _, rest := range strings.Split(string(text), "\n```"+language+"\n")[1:] {
		block, _, _ := strings.Cut(rest, "```")
		blocks = append(blocks, block)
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
	h := lab.Node(t, lab.Named("master"), lab.With("python"))
	h.Put(filepath.Join(lab.Tool(t, "kubernetes-1.34"), "kubeadm"), "/opt/lab/kubeadm")
	// A node cannot hold a control plane, so of init's phases the real kubeadm runs only kube-proxy's.
	h.WriteFile("/usr/local/bin/kubeadm", `#!/bin/sh
echo "$*" >/run/kubeadm-args
exec /opt/lab/kubeadm "$1" phase addon kube-proxy --print-manifest "$2" >/run/manifest
`)

	c := installed(t, newest, h).grouped(`[kube_control_plane]
master kube_proxy_mode=nftables kube_network_plugin=flannel kubeadm_ignore_preflight_errors=NumCPU,Swap
`)
	c.playbook(c.write(filepath.Join(c.home, "cluster.yml"), firstExample(t, "docs/kubeadm.md"))).succeeded()

	assert.Equal(t, "init --config=/etc/kubeadm.yml --ignore-preflight-errors=NumCPU,Swap", h.Sh("cat /run/kubeadm-args"))
	assert.Contains(t, h.ReadFile("/run/manifest"), "mode: nftables")
}
