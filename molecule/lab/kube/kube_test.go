package kube_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
	"kube_netprep/molecule/lab/kube"
)

// machineSettings lists what kubelet and kube-proxy set on a real node, and the controllers that cgroups hand down.
func machineSettings(t *testing.T) string {
	out, err := exec.Command("sh", "-c", `cd /proc/sys; grep -Hs . vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
		kernel/keys/root_max* net/netfilter/nf_conntrack_max net/netfilter/nf_conntrack_buckets net/netfilter/nf_conntrack_tcp_timeout_* \
		net/ipv4/ip_forward net/ipv4/conf/all/route_localnet "$0/cgroup.subtree_control"
		find /sys/fs/cgroup -maxdepth 2 -name 'kubepods*' -o -maxdepth 2 -name k8s.io; grep cgroup /proc/mounts`, lab.CgroupRoot()).Output()
	require.NoError(t, err)
	return string(out)
}

func TestTheClusterWorksAndLeavesTheMachineAsItWas(t *testing.T) {
	lab.NeedRoot(t)
	before := machineSettings(t)
	var cgroups []string
	t.Run("running", func(t *testing.T) {
		c := kube.Start(t, kube.Options{})
		assert.Equal(t, before, machineSettings(t))
		for _, h := range c.Nodes {
			assert.Equal(t, "nftables", c.ProxyMode(h))
			cgroups = append(cgroups, filepath.Join(lab.CgroupRoot(), filepath.Base(h.Dir)))
			assert.DirExists(t, cgroups[len(cgroups)-1])
		}
		assert.Contains(t, c.Kubectl("-n", "kube-system", "exec", "daemonset/kube-proxy", "--", "nft", "--version"), "v1.0.6")

		c.Nodes[1].Sh("ip route delete " + c.Kubectl("get", "node", "node3", "-o", "jsonpath={.spec.podCIDR}"))
		c.StopResolver()
		failures := c.Broken()
		for _, target := range []string{kube.TCP(c.Pod(c.Nodes[2]).Addresses[0], "8080"), kube.Lookup(kube.UpstreamName)} {
			assert.True(t, slices.ContainsFunc(failures, func(line string) bool { return strings.HasPrefix(line, "the pod on node2 to "+target) }), "%s in %q", target, failures)
		}
		c.StopProxy(c.Nodes[2])
		assert.Empty(t, c.ProxyMode(c.Nodes[2]))
		c.StopKubelet(c.Nodes[1])
		c.StopAPIServer()
		assert.False(t, kube.On(c.Client).Connects(c.Nodes[0].IPv4(), "6443", kube.Briefly))
		c.Mend()
		assert.Equal(t, "nftables", c.ProxyMode(c.Nodes[2]))
	})
	assert.Equal(t, before, machineSettings(t))
	for _, dir := range cgroups {
		_, err := os.Stat(dir)
		assert.ErrorIs(t, err, os.ErrNotExist)
	}
}
