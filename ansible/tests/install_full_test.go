//go:build full

package tests_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestRunServesMixedArchitectures(t *testing.T) {
	t.Parallel()
	amd64, arm64 := node(t, "amd64"), node(t, "arm64")
	emulateARM(t, arm64)
	run := []string{"env", "INVENTORY=" + lab.Inventory(t, amd64, arm64), "ANSIBLE_HOME=" + t.TempDir(), checkout(t) + "/scripts/run"}
	// The emulator passes on no netfilter requests, which the packet test needs.
	out := sh(t, append(run, "-e", `{"kube_netprep_options": {"verify": "never"}}`)...)

	assert.Regexp(t, `(?s)arm64 +: ok=\d+ +changed=1.*arm64 +: ok=\d+ +changed=0`, out)
	// Byte 18 of an ELF file is its machine.
	assert.Equal(t, "3e", amd64.Sh("od -An -tx1 -j18 -N1 "+cachedBinary))
	assert.Equal(t, "b7", arm64.Sh("od -An -tx1 -j18 -N1 "+cachedBinary))
	assert.Contains(t, arm64.ReadFile(bootFile), "net.ipv4.ip_forward = 1")
}

func TestDistIsReproducible(t *testing.T) {
	lab.NeedRoot(t)
	t.Parallel()
	first, err := tarball()
	require.NoError(t, err)
	second := sh(t, "sh", "-ec", `umask 077; TZ=Asia/Tokyo "$1/scripts/dist"`, "sh", checkout(t))
	assert.Regexp(t, `/dist/kube_netprep-node-\d+\.\d+\.\d+\.tar\.gz$`, second)
	sh(t, "cmp", first, second)
}
