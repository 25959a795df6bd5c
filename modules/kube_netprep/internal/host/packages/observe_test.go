package packages

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/molecule/lab"
)

// fixture makes a root from words: "path" is a program, "path>target" a link, "path=" an empty file and "path/" a folder.
func fixture(t *testing.T, description string) root {
	t.Helper()
	r := root(t.TempDir())
	for _, entry := range words(description) {
		name, target, isLink := strings.Cut(entry, ">")
		path := r.path(strings.TrimSuffix(name, "="))
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		switch {
		case isLink:
			require.NoError(t, os.Symlink(target, path))
		case strings.HasSuffix(name, "/"):
			require.NoError(t, os.Mkdir(path, 0o755))
		case strings.HasSuffix(name, "="):
			require.NoError(t, os.WriteFile(path, nil, 0o644))
		default:
			require.NoError(t, os.WriteFile(path, []byte("x"), 0o755))
		}
	}
	return r
}

func TestManagerIsChosenByProgramAndDatabase(t *testing.T) {
	const (
		debian = " usr/bin/apt-get var/lib/dpkg/status "
		rpm    = " var/lib/rpm/rpmdb.sqlite "
		repos  = rpm + " etc/yum.repos.d/base.repo "
		suse   = " usr/lib/sysimage/rpm/Packages.db etc/zypp/repos.d/oss.repo usr/bin/zypper "
	)
	for name, c := range map[string]struct{ files, want string }{
		"Debian":                   {debian, "apt"},
		"Debian with dnf":          {debian + repos + "usr/bin/dnf", "apt"},
		"Fedora with apt":          {repos + "usr/bin/dnf5 usr/bin/dnf>dnf5 usr/bin/apt-get var/lib/dpkg/status=", "dnf5"},
		"Fedora with pacman":       {repos + "usr/bin/dnf usr/bin/pacman var/lib/pacman/local/ALPM_DB_VERSION", "dnf"},
		"Fedora with zypper":       {repos + "usr/bin/dnf usr/bin/zypper etc/zypp/repos.d/", "dnf"},
		"Enterprise Linux 9":       {repos + "usr/bin/dnf-3 usr/bin/dnf>dnf-3 usr/bin/yum>dnf-3 usr/bin/microdnf", "dnf"},
		"Enterprise Linux 7":       {repos + "usr/bin/yum", "yum"},
		"without repositories":     {rpm + "usr/bin/dnf", "dnf"},
		"minimal image":            {repos + "usr/bin/microdnf usr/bin/dnf>microdnf usr/bin/yum>microdnf", "microdnf"},
		"Photon":                   {repos + "usr/bin/tdnf usr/bin/yum>tdnf usr/bin/dnf>tdnf", "tdnf"},
		"SUSE":                     {suse, "zypper"},
		"SUSE with dnf":            {suse + "usr/bin/dnf", "zypper"},
		"Arch with dnf":            {repos + "usr/bin/dnf usr/bin/pacman var/lib/pacman/local/ALPM_DB_VERSION var/lib/pacman/local/bash-5-1/", "pacman"},
		"Alpine":                   {"sbin/apk lib/apk/db/installed", "apk"},
		"Alpine with a merged usr": {"usr/bin/apk usr/lib/apk/db/installed", "apk"},
		"apt over rpm":             {rpm + "usr/bin/apt-get", ""},
		"a database alone":         {"var/lib/dpkg/status", ""},
		"nothing":                  {"", ""},
	} {
		facts := fixture(t, c.files).observe(nil)
		require.Equal(t, c.want, facts.Manager, name)
		require.Equal(t, c.want == "", facts.InstallCommand == "", name)
		require.Empty(t, facts.Immutable, name)
	}
}

func TestToolsAreFoundOnAndOffPath(t *testing.T) {
	r := fixture(t, "usr/sbin/nft sbin/ipset opt/bin/conntrack usr/bin/data= usr/sbin/folder/ usr/sbin/dangling>gone here/relative")
	t.Setenv("PATH", "/opt/bin:here")
	require.Equal(t, map[string]bool{
		"nft": true, "ipset": true, "conntrack": true, "data": false, "folder": false, "dangling": false, "relative": false, "ipvsadm": false,
	}, r.observe(words("nft ipset conntrack data folder dangling relative ipvsadm")).Tools)
}

func TestLegacyBackEnd(t *testing.T) {
	for files, want := range map[string]bool{
		"sbin/xtables-legacy-multi sbin/iptables>xtables-legacy-multi": true,
		"sbin/xtables-multi sbin/iptables>xtables-multi":               true,
		"sbin/xtables-nft-multi sbin/iptables>xtables-nft-multi":       false,
		"sbin/iptables sbin/iptables-legacy":                           false,
		"":                                                             false,
	} {
		require.Equal(t, want, fixture(t, files).observe(nil).LegacyIPTables, files)
	}
}

func TestImmutableHosts(t *testing.T) {
	for files, want := range map[string]string{
		"run/ostree-booted=":            "OSTree",
		"usr/share/flatcar/":            "Flatcar",
		"usr/sbin/transactional-update": "transactional-update",
	} {
		require.Contains(t, fixture(t, files).observe(nil).Immutable, want)
	}
}

func TestObservesARealHost(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t, lab.With("managers")) {
		return
	}
	require.Equal(t, node.Packages{Manager: "apt", InstallCommand: "apt-get install", Tools: map[string]bool{"iptables": false}}, Observe(words("iptables")))

	installed, failed := Install("apt", words("iptables"), ample)
	require.Empty(t, failed)
	require.Equal(t, words("iptables"), installed)
	require.True(t, Observe(words("iptables")).Tools["iptables"])
	require.False(t, Observe(nil).LegacyIPTables)

	shell(t, "update-alternatives --set iptables /usr/sbin/iptables-legacy; mount --bind -o ro /usr /usr")
	require.True(t, Observe(nil).LegacyIPTables)
	require.Equal(t, "/usr is read-only", Observe(nil).Immutable)
}
