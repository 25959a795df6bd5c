package plan_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/kmod"
	"kube_netprep/modules/kube_netprep/internal/host/osinfo"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/plan"
	pt "kube_netprep/modules/kube_netprep/internal/plan/plantest"
	"kube_netprep/modules/kube_netprep/internal/supply"
)

// corpus returns the files of a folder of the optional reference data, by name.
func corpus(t *testing.T, folder string) map[string]string {
	paths, _ := filepath.Glob(filepath.Join("../../../../../shared/data", folder, "*"))
	if len(paths) == 0 {
		t.Skip("the reference data is not beside the checkout")
	}
	files := map[string]string{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		files[filepath.Base(path)] = string(content)
	}
	return files
}

func errorsOf(d *plan.Plan) (messages list) {
	for _, f := range d.Findings {
		if f.Severity == node.Error {
			messages = append(messages, f.Message)
		}
	}
	return messages
}

func TestOSReleaseCorpus(t *testing.T) {
	files := corpus(t, "os-release")
	delete(files, "SOURCES")
	for name, content := range files {
		d := decide(t, nil, func(f *node.Facts) { f.System.Distro = osinfo.ParseOSRelease(content) })
		want := node.IPTables
		if slices.Contains(list{"almalinux-10.0", "rhel-10.0", "rocky-10.0"}, name) {
			want = node.NFTables
		}
		assert.Equal(t, want, d.Mode, name)
		assert.Empty(t, errorsOf(d), name)
		assert.Len(t, installs(d), 1, name)
	}
}

func TestKernelConfigCorpus(t *testing.T) {
	files := corpus(t, "kconfig")
	judged := 0
	for line := range strings.Lines(files["SOURCES"]) {
		fields := strings.Fields(line)
		if len(fields) < 3 || files[fields[0]] == "" {
			continue
		}
		judged++
		name, release := fields[0], fields[2]
		kernel := func(f *node.Facts) {
			f.Kernels.Current = kmod.FromConfig(release, files[name], supply.ModuleNames(pt.Options(t, nil)))
		}
		for _, given := range []args{nil, ipvsMode, {"kube_network_plugin": "calico", "enable_nodelocaldns": true}, {"kube_network_plugin": "flannel", "ipv6_stack": true}} {
			assert.Empty(t, errorsOf(decide(t, given, kernel)), "%s %v", name, given)
		}
		tooOld := slices.ContainsFunc(list{"3.", "4.", "5.4.", "5.10."}, func(prefix string) bool { return strings.HasPrefix(release, prefix) })
		nftables := decide(t, nil, kernel).Modes[node.NFTables]
		assert.Equal(t, !tooOld, nftables.Viable, "%s: %s", name, nftables.Reason)
	}
	assert.Equal(t, len(files)-1, judged)
}
