package osinfo

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/fixture"
	"kube_netprep/molecule/lab"
)

func TestContainer(t *testing.T) {
	for name, c := range map[string]struct {
		host fixture.Files
		want string
	}{
		"machine":               {fixture.Files{"/proc/1/environ": "TERM=linux\x00my_container=x\x00"}, ""},
		"systemd knows":         {fixture.Files{"/run/systemd/container": "lxc\n", "/.dockerenv": ""}, "lxc"},
		"manager's note":        {fixture.Files{"/run/host/container-manager": "systemd-nspawn\n"}, "systemd-nspawn"},
		"another init":          {fixture.Files{"/proc/1/environ": "TERM=linux\x00container=lxc\x00"}, "lxc"},
		"podman":                {fixture.Files{"/run/.containerenv": ""}, "podman"},
		"docker":                {fixture.Files{"/.dockerenv": "", "/proc/self/ns/pid": "-> pid:[4026532200]"}, "docker"},
		"VM from a docker disk": {fixture.Files{"/.dockerenv": "", "/proc/self/ns/pid": "-> " + firstPIDNamespace}, ""},
		"OpenVZ guest":          {fixture.Files{"/proc/vz/veinfo": ""}, "openvz"},
		"OpenVZ host":           {fixture.Files{"/proc/vz/veinfo": "", "/proc/bc/resources": ""}, ""},
		"WSL":                   {fixture.Files{"/run/systemd/container": "wsl\n"}, ""},
	} {
		assert.Equal(t, c.want, container(fixture.Root(t, c.host)), name)
	}
}

func TestGuestNetwork(t *testing.T) {
	const limit, backlog = "/proc/sys/net/netfilter/nf_conntrack_max", "/proc/sys/net/core/netdev_max_backlog"
	assert.False(t, guestNetwork(fixture.Root(t)), "no /proc")
	assert.False(t, guestNetwork(fixture.Root(t, fixture.Files{backlog: ""})), "first namespace, conntrack not loaded")
	assert.True(t, guestNetwork(fixture.Root(t, fixture.Files{"/proc/sys/net/core/somaxconn": "", limit: ""})), "guest of an older kernel")

	host := fixture.Root(t, fixture.Files{backlog: "", limit: ""})
	assert.False(t, guestNetwork(host), "first namespace")
	require.NoError(t, os.Chmod(host.Path(limit), 0o444))
	assert.True(t, guestNetwork(host), "the limit is read-only")
}

func TestObserveOnANode(t *testing.T) {
	t.Parallel()
	if !lab.InNode(t) {
		return
	}
	system := Observe()
	assert.Equal(t, "debian", system.Distro.ID)
	assert.True(t, system.Privileged)
	assert.True(t, system.GuestNetwork)
	assert.False(t, system.Chroot)
	assert.Empty(t, system.Container)

	fixture.Sh(t, "mkdir -p /tmp/image/proc /tmp/image/bare; mount -t proc proc /tmp/image/proc")
	require.NoError(t, syscall.Chroot("/tmp/image"))
	assert.True(t, Observe().Chroot)

	require.NoError(t, syscall.Setresuid(1000, 1000, 0))
	system = Observe()
	assert.False(t, system.Privileged)
	assert.False(t, system.Chroot, "a user cannot see the root of the first process")
	assert.True(t, system.GuestNetwork)
	require.NoError(t, syscall.Setresuid(0, 0, 0))

	require.NoError(t, syscall.Chroot("/bare"))
	assert.True(t, Observe().Chroot, "no /proc")
}

func TestSpecialFilesDoNotHang(t *testing.T) {
	host := fixture.Root(t, fixture.Files{"/etc/ufw/ufw.conf": "-> /dev/zero", "/etc/systemd/system": "-> /dev/zero"})
	require.NoError(t, syscall.Mkfifo(host.Path("/etc/os-release"), 0o644))
	require.NoError(t, syscall.Mkfifo(host.Path("/proc"), 0o644))
	assert.Zero(t, readDistro(host))
	assert.Empty(t, host.List("/proc"))
	assert.Empty(t, host.List("/etc/systemd/system"))
	assert.Empty(t, host.Text("/etc/ufw/ufw.conf"))
}
