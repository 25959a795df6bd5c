package state_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/node"
)

var everyField = node.State{
	Version: 1, Mode: node.IPVS, Plugin: "calico", NodePorts: "30000-32767", Folders: []string{"/etc/sysctl.d"},
	LastTest: node.PacketTest{Digest: "00ff", FailedStep: "dummy link"},
	KubeVIPs: []node.KubeVIP{{Address: "192.0.2.10", Port: 6443}},
	Modules:  []node.RecordedModule{{Name: "ip_vs", NeededBy: []string{"kube-proxy"}}},
	Sysctls: []node.RecordedSysctl{{
		Name: "net.ipv4.ip_forward", Value: "1", Pending: true, Retired: true, Previous: new("0"), Original: new("0"), NeededBy: []string{"kubernetes"},
		SideEffects: map[string]string{"net.ipv4.conf.all.accept_redirects": "0"},
	}},
}

func TestTheSchemaTakesEveryField(t *testing.T) {
	content, err := state.Encode(everyField)
	require.NoError(t, err)
	decoded, err := state.Decode([]byte(content))
	require.NoError(t, err)
	assert.Equal(t, everyField, decoded)
}

func TestDecodeSaysWhatIsWrong(t *testing.T) {
	for content, reason := range map[string]string{
		``:                                     "damaged",
		`{"version": 1, "mo`:                   "damaged",
		`{}`:                                   "damaged",
		`{"version": 2, "sysctls": "other"}`:   "newer format 2",
		`{"version": 1, "folders": ["/home"]}`: "damaged",
		`{"version": 1, "modules": [{"name": "a\nb", "needed_by": ["x"]}]}`:                                       "damaged",
		`{"version": 1, "sysctls": [{"name": "net/../../x", "value": "", "needed_by": ["x"], "original": null}]}`: "not the name of a sysctl",
	} {
		_, err := state.Decode([]byte(content))
		assert.ErrorContains(t, err, reason, content)
	}
}

func TestAFailedWriteLeavesNothing(t *testing.T) {
	folder := t.TempDir()
	taken := filepath.Join(folder, "taken.conf")
	require.NoError(t, os.MkdirAll(filepath.Join(taken, "inside"), 0o755))
	require.Error(t, state.WriteFile(taken, "text"))
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func FuzzDecode(f *testing.F) {
	seed, err := state.Encode(everyField)
	require.NoError(f, err)
	f.Add([]byte(seed))
	f.Add([]byte(`{"version":1}`))
	f.Fuzz(func(t *testing.T, content []byte) {
		decoded, err := state.Decode(content)
		if err != nil {
			return
		}
		written, err := state.Encode(decoded)
		require.NoError(t, err)
		again, err := state.Decode([]byte(written))
		require.NoError(t, err)
		assert.Equal(t, decoded, again)
	})
}
