package state_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/node"
)

var wall = rules.ChainName{Family: "inet", Table: "wall", Name: "through", Program: "nft", Hook: rules.Forward, Priority: -5, DropPolicy: true, Translates: true}

var everyField = node.Record{
	Version: 3, Mode: node.IPVS, Plugin: "calico", Dataplane: "nftables", NodePorts: "30000-32767",
	KubeVIPs:   []node.KubeVIP{{Address: "192.0.2.10", Port: 6443}},
	KernelTest: node.KernelTestRecord{Digest: "00ff", FailedStep: "dummy link"},
	HostPathTest: node.HostPathRecord{Needs: "ff00", Host: "0ff0", PodLinkTaken: true, Losses: []node.Loss{{
		Leg: node.PodToPod, IPv6: true, Protocol: node.UDP, Port: 53, Discovery: true, Detour: &node.Detour{Table: 7, Link: "vpn0", Refusal: "no"},
		Rule:     &rules.Place{Chain: wall, Base: wall, Label: rules.Label{Handle: 9, Position: 2, Comment: "last"}, Verdict: "drop"},
		Suspects: []rules.ChainName{wall},
	}}},
	Owned: node.OwnedList{
		{Kind: node.KindModule, Name: "ip_vs", NeededBy: []string{"kube-proxy"}},
		{
			Kind: node.KindSysctl, Name: "net.ipv4.ip_forward", Value: "1", Pending: true, Retired: true, Previous: new("0"), Original: new(""),
			NeededBy: []string{"kubernetes"}, SideEffects: map[string]string{"net.ipv4.conf.all.accept_redirects": "0"},
		},
		{Kind: node.KindDirectory, Name: "/etc/sysctl.d"},
		{Kind: node.KindFile, Name: node.ModulesFile},
		{Kind: node.KindFile, Name: node.SysctlFile},
		{Kind: node.KindFirewallRule, Name: "allow 10250/tcp", NeededBy: []string{"kubernetes"}},
	},
}

const everyFieldOfFormatOne = `{
	"version": 1, "mode": "ipvs", "plugin": "calico", "node_ports": "30000-32767", "kube_vips": [{"address": "192.0.2.10", "port": 6443}],
	"modules": [{"name": "ip_vs", "needed_by": ["kube-proxy"]}], "folders": ["/etc/sysctl.d"], "last_test": {"digest": "00ff", "failed_step": "dummy link"},
	"sysctls": [{"name": "net.ipv4.ip_forward", "value": "1", "pending": true, "retired": true, "previous": "0", "original": "",
		"needed_by": ["kubernetes"], "side_effects": {"net.ipv4.conf.all.accept_redirects": "0"}}]}`

func TestFormatOneOpensWhole(t *testing.T) {
	want := everyField
	want.Dataplane, want.HostPathTest, want.Owned = "", node.HostPathRecord{}, want.Owned[:len(want.Owned)-1]
	migrated, err := state.Decode([]byte(everyFieldOfFormatOne))
	require.NoError(t, err)
	assert.Equal(t, want, migrated)
}

const everyFieldOfFormatTwo = `{
	"version": 2, "mode": "ipvs", "plugin": "calico", "dataplane": "nftables", "node_ports": "30000-32767", "kube_vips": [{"address": "192.0.2.10", "port": 6443}],
	"owned": [{"kind": "module", "name": "ip_vs", "needed_by": ["kube-proxy"]},
		{"kind": "sysctl", "name": "net.ipv4.ip_forward", "value": "1", "pending": true, "retired": true, "previous": "0", "original": "",
			"needed_by": ["kubernetes"], "side_effects": {"net.ipv4.conf.all.accept_redirects": "0"}},
		{"kind": "directory", "name": "/etc/sysctl.d"}, {"kind": "file", "name": "/etc/modules-load.d/kube_netprep.conf"},
		{"kind": "file", "name": "/etc/sysctl.d/zz-kube_netprep.conf"}, {"kind": "firewall_rule", "name": "allow 10250/tcp", "needed_by": ["kubernetes"]}],
	"kernel_test": {"digest": "00ff", "failed_step": "dummy link"},
	"host_path_test": {"digest": "ab/cd", "failed_step": "from a pod to the node", "findings": [{"code": "%s", "message": "A sentence.", "blocks": true}]}}`

func TestFormatTwoOpensWhole(t *testing.T) {
	for code, losses := range map[string][]node.Loss{"host_path_failed": {{Leg: node.PodToNode, Protocol: node.TCP}}, "firewall_blocks": nil} {
		migrated, err := state.Decode(fmt.Appendf(nil, everyFieldOfFormatTwo, code))
		require.NoError(t, err)
		want := everyField
		want.HostPathTest = node.HostPathRecord{Losses: losses}
		assert.Equal(t, want, migrated, code)
	}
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
		``:                                   "damaged",
		`{"version": 1, "mo`:                 "damaged",
		`{}`:                                 "damaged",
		`{"version": 4, "sysctls": "other"}`: "newer format 4",
		`{"version": 2, "owned": [{"kind": "file", "name": "/etc/passwd"}]}`:                                      "not the name of a file of ours",
		`{"version": 2, "owned": [{"kind": "directory", "name": "/home"}]}`:                                       "not the name of a directory of ours",
		`{"version": 1, "folders": ["/home"]}`:                                                                    "damaged",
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
	f.Add([]byte(everyFieldOfFormatOne))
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
