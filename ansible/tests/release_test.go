package tests_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const someRepository = "https://example.invalid/kube_netprep"

func TestAReleaseHasWhatGalaxyAndAReleasePageNeed(t *testing.T) {
	lab.NeedRoot(t)
	t.Parallel()
	const galaxysLimit = 20 << 20
	dir, version := t.TempDir(), sh(t, "sed", "-n", "s/^version: //p", "galaxy.yml")
	name := "kube_netprep-node-" + version + ".tar.gz"
	sh(t, "env", "REPOSITORY="+someRepository, "scripts/release", dir)

	assert.Equal(t, name+": OK\nkube_netprep-amd64: OK\nkube_netprep-arm64: OK", sh(t, "env", "-C", dir, "LC_ALL=C", "sha256sum", "-c", "SHA256SUMS"))
	assert.Equal(t, "kube_netprep "+version, sh(t, dir+"/kube_netprep-amd64", "--version"))

	file := filepath.Join(dir, name)
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Less(t, info.Size(), int64(galaxysLimit))
	var manifest struct {
		Info struct{ Repository string } `json:"collection_info"`
	}
	require.NoError(t, json.Unmarshal([]byte(sh(t, "tar", "-xzOf", file, "MANIFEST.json")), &manifest))
	assert.Equal(t, someRepository, manifest.Info.Repository)
	sh(t, "tar", "-tzf", file, "README.md", "CHANGELOG.md", "meta/runtime.yml", "roles/kube_netprep/README.md")

	_, err = try("env", "REPOSITORY=it's here", "scripts/dist", dir)
	assert.ErrorContains(t, err, "REPOSITORY must be the web address")
}
