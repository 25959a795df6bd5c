package sysctl

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
)

func rootAfter(t *testing.T, script string) hostfs.Root {
	t.Helper()
	dir := t.TempDir()
	sh(t, "cd "+dir+"; mkdir -p etc/sysctl.d etc/ufw etc/default usr/lib/sysctl.d usr/lib/systemd sbin; "+script)
	return hostfs.Root(dir)
}

func TestOddFilesOnlyMask(t *testing.T) {
	config := readConfig(rootAfter(t, `
		for name in pipe folder dangling null endless loop; do echo a.b=1 >usr/lib/sysctl.d/$name.conf; done
		cd etc/sysctl.d
		mkfifo pipe.conf; mkdir folder.conf
		ln -s gone dangling.conf; ln -s /dev/null null.conf; ln -s /dev/zero endless.conf; ln -s loop.conf loop.conf
		echo a.b=1 >zz-kube_netprep.conf; ln -s zz-kube_netprep.conf zzz.conf
		echo a.c=1 >plain.conf`))
	_, set := config.AtBoot("a.b")
	assert.False(t, set)
	_, set = config.AtBoot("a.c")
	assert.True(t, set)
}

func TestALinkIsReportedAsTheFileToEdit(t *testing.T) {
	config := readConfig(rootAfter(t, `
		touch usr/lib/systemd/systemd-sysctl
		echo a.b=1 >etc/sysctl.conf; ln -s ../sysctl.conf etc/sysctl.d/99-sysctl.conf
		echo a.c=1 >usr/lib/shipped; ln -s ../../usr/lib/shipped etc/sysctl.d/shipped.conf`))
	for name, file := range map[string]string{"a.b": "/etc/sysctl.conf", "a.c": "/etc/sysctl.d/shipped.conf"} {
		entry, _ := config.AtBoot(name)
		assert.Equal(t, file, entry.File)
	}
}

func TestUFWCountsOnlyWhenEnabled(t *testing.T) {
	const files = `echo 'IPT_SYSCTL="/etc/ufw/mine.conf" # moved' >etc/default/ufw; echo a/b=1 >etc/ufw/mine.conf; `
	entry, _ := readConfig(rootAfter(t, files+"echo ENABLED=yes >etc/ufw/ufw.conf")).OnFirewallStart("a.b")
	assert.Equal(t, "/etc/ufw/mine.conf", entry.File)
	assert.Empty(t, readConfig(rootAfter(t, files+`printf '#ENABLED=yes\nENABLED=no\n' >etc/ufw/ufw.conf`)).Firewall)
}

func TestLoader(t *testing.T) {
	for script, want := range map[string]sysctlconf.Loader{
		"touch usr/lib/systemd/systemd; ln -s ../usr/lib/systemd/systemd sbin/init": sysctlconf.Systemd,
		"mkdir -p run/systemd/system":                    sysctlconf.Systemd,
		"touch usr/lib/systemd/systemd-sysctl":           sysctlconf.Systemd,
		"touch usr/lib/systemd/systemd-sysctl sbin/init": sysctlconf.Procps,
		"touch etc/alpine-release sbin/init":             sysctlconf.BusyBox,
		"true":                                           sysctlconf.Procps,
	} {
		assert.Equal(t, want, loader(rootAfter(t, script)), script)
	}
}
