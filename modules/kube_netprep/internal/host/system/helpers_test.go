package system

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
)

// files is the content by path. A content of "-> target" makes a link.
type files map[string]string

func fixture(t *testing.T, sets ...files) root {
	t.Helper()
	host := root{hostfs.Root(t.TempDir())}
	for _, set := range sets {
		for name, content := range set {
			path := host.Path(name)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
			require.NoError(t, os.RemoveAll(path))
			if target, isLink := strings.CutPrefix(content, "-> "); isLink {
				require.NoError(t, os.Symlink(target, path))
			} else {
				require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
			}
		}
	}
	return host
}

// sh is for tests that run inside a node.
func sh(t *testing.T, script string) string {
	t.Helper()
	out, err := exec.Command("sh", "-ec", script).CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
	return strings.TrimSpace(string(out))
}

func prefixes(texts ...string) []netip.Prefix {
	var list []netip.Prefix
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}
