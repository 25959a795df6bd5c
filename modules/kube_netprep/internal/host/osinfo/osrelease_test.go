package osinfo

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/modules/kube_netprep/internal/node"
)

var osReleases = map[string]node.Distro{
	"": {},
	"NAME=\"Rocky Linux\"\nID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=\"10.0\"\nPLATFORM_ID=\"platform:el10\"\nPRETTY_NAME=\"Rocky Linux 10.0 (Red Quartz)\"\n": {
		ID: "rocky", Like: []string{"rhel", "centos", "fedora"}, VersionID: "10.0", PlatformID: "platform:el10", PrettyName: "Rocky Linux 10.0 (Red Quartz)",
	},
	"\ufeffID=openEuler\r\nID_LIKE='RHEL,Fedora'\r\nVERSION_ID='V10'\r\nNAME=Open Euler\r\n": {
		ID: "openeuler", Like: []string{"rhel", "fedora"}, VersionID: "V10", PrettyName: "Open Euler V10",
	},
	"#ID=old\n  ID=first\nnonsense\nID=last # why\nPRETTY_NAME=\"A \\\"b\\\" \\$c \\n # d\"": {ID: "last", PrettyName: `A "b" $c \n # d`},
	"ID=\"unclosed\nPRETTY_NAME=caf\xe9":                                                     {ID: "unclosed", PrettyName: "caf?"},
}

func TestParseOSRelease(t *testing.T) {
	for text, want := range osReleases {
		assert.Equal(t, want, ParseOSRelease(text), text)
	}
}

func TestOSReleaseFallsBackToUsrLib(t *testing.T) {
	vendor := fixture.Files{"/usr/lib/os-release": "ID=vendor"}
	assert.Equal(t, "vendor", readDistro(fixture.Root(t, vendor)).ID)
	assert.Equal(t, "vendor", readDistro(fixture.Root(t, vendor, fixture.Files{"/etc/os-release": "-> gone"})).ID)
	assert.Equal(t, "local", readDistro(fixture.Root(t, vendor, fixture.Files{"/etc/os-release": "ID=local"})).ID)
}

func TestOSReleaseCorpus(t *testing.T) {
	paths, err := filepath.Glob("../../../../../../shared/data/os-release/[a-z]*")
	require.NoError(t, err)
	if len(paths) == 0 {
		t.Skip("the collection is not beside the repository")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		distro := ParseOSRelease(string(text))
		assert.Regexp(t, `^[a-z0-9._ -]+$`, distro.ID, path)
		assert.Regexp(t, `^[^"'\r]*$`, distro.VersionID+distro.PlatformID, path)
		assert.NotEmpty(t, distro.PrettyName, path)
	}
}

func FuzzParseOSRelease(f *testing.F) {
	for text := range osReleases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		distro := ParseOSRelease(text)
		for _, value := range append(distro.Like, distro.ID, distro.VersionID, distro.PlatformID, distro.PrettyName) {
			require.True(t, utf8.ValidString(value))
			require.NotContains(t, value, "\n")
		}
		require.Equal(t, strings.ToLower(distro.ID), distro.ID)
		require.Equal(t, distro, ParseOSRelease(strings.ReplaceAll(text, "\n", "\r\n")))
		require.Equal(t, "last", ParseOSRelease(text+"\nID=last").ID)
	})
}
