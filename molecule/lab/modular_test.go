//go:build vm

package lab

import (
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The VM stands for a contributor's machine, whose kernel loads modules.
func TestVMGainsOnlyWhatTheManualNamesFromANode(t *testing.T) {
	if Inside() {
		prepareNodeOfOwnRoot(t)
		return
	}
	h := VM(t, With("tools"))
	h.InstallModule()
	h.Sh("ip link add before type bridge; ip link delete before")
	const links = "ls /sys/class/net"
	before, linksBefore := strings.Split(h.Fingerprint(), "\n"), h.Sh(links)
	h.RunTestBinary("^" + t.Name() + "$")

	after, named := strings.Split(h.Fingerprint(), "\n"), namedInManual(t)
	assert.Subset(t, after, before, "a setting or a file of the machine changed")
	assert.Equal(t, linksBefore, h.Sh(links))
	assert.Contains(t, after, "module nf_conntrack")
	assert.Contains(t, after, bridgeSettings+"/bridge-nf-call-iptables:0")
	for _, line := range after {
		if slices.Contains(before, line) {
			continue
		}
		gained := strings.TrimPrefix(line, "module ")
		if key, isSetting := strings.CutPrefix(line, "/proc/sys/"); isSetting {
			gained, _, _ = strings.Cut(strings.ReplaceAll(key, "/", "."), ":")
		}
		assert.True(t, slices.ContainsFunc(named, func(pattern string) bool {
			matches, _ := path.Match(pattern, gained)
			return matches
		}), "the manual does not name %s", line)
	}
}

// namedInManual returns the code spans of the section on what the tests do to the machine.
func namedInManual(t *testing.T) (patterns []string) {
	root, err := RepoRoot()
	require.NoError(t, err)
	page, err := os.ReadFile(filepath.Join(root, "docs/testing.md"))
	require.NoError(t, err)
	section := regexp.MustCompile(`(?s)# What the tests do to your machine\n.*?\n#`).Find(page)
	for _, span := range regexp.MustCompile("`([^`]+)`").FindAllSubmatch(section, -1) {
		patterns = append(patterns, string(span[1]))
	}
	require.NotEmpty(t, patterns)
	return patterns
}

// prepareNodeOfOwnRoot starts a node whose one layer is the root of the VM that it runs in.
func prepareNodeOfOwnRoot(t *testing.T) {
	// An overlay's upper directory cannot lie within its lower one, and a node's root has no kernel.
	out, err := exec.Command("sh", "-ec", `mount -t tmpfs tmpfs /var/tmp; mkdir -p /run/layer/root /run/bare/root/usr/lib
		mount --bind / /run/layer/root; mknod /run/bare/root/usr/lib/modules c 0 0
		mkdir /run/bare/root/boot; for file in /boot/*; do mknod /run/bare/root$file c 0 0; done`).CombinedOutput()
	require.NoError(t, err, "%s", out)
	m, err := startOn(layers{"/run/bare", "/run/layer"}, Config{Name: "node"})
	require.NoError(t, err)
	defer func() { assert.NoError(t, m.Stop()) }()
	h := &Host{Machine: m, t: t}

	apply := func(args Args) (result Result) {
		text, err := json.Marshal(args)
		require.NoError(t, err)
		h.WriteFile("/run/args", string(text))
		result.Raw, _ = h.Try(ModulePath + " /run/args")
		require.NoError(t, json.Unmarshal([]byte(result.Raw), &result), result.Raw)
		return result
	}
	// make run gives the first two, and the tests give the others most often.
	for _, args := range []Args{
		{},
		{"kube_network_plugin": "flannel", "kube_pods_subnet": "10.244.0.0/16", "kube_service_addresses": "10.96.0.0/12"},
		{"kube_network_plugin": "calico", "kube_proxy_mode": "nftables", "ipv6_stack": true},
	} {
		result := apply(args)
		assert.True(t, result.Changed && result.Ready && result.Verified, result.Raw)
		assert.Empty(t, result.Warnings, args)
		assert.False(t, apply(args).Changed, args)
	}

	assert.True(t, apply(Args{"kube_proxy_mode": "ipvs"}).Failed)
	dummy, err := filepath.Glob("/usr/lib/modules/*/kernel/drivers/net/dummy.ko*")
	require.NoError(t, err)
	h.Put(dummy[0], "/run/dummy.ko.xz")
	_, err = h.Try("insmod /run/dummy.ko.xz")
	assert.ErrorContains(t, err, "Operation not permitted")
}
