package system

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

func TestContainer(t *testing.T) {
	for name, c := range map[string]struct {
		host files
		want string
	}{
		"machine":               {files{"/proc/1/environ": "TERM=linux\x00my_container=x\x00"}, ""},
		"systemd knows":         {files{"/run/systemd/container": "lxc\n", "/.dockerenv": ""}, "lxc"},
		"manager's note":        {files{"/run/host/container-manager": "systemd-nspawn\n"}, "systemd-nspawn"},
		"another init":          {files{"/proc/1/environ": "TERM=linux\x00container=lxc\x00"}, "lxc"},
		"podman":                {files{"/run/.containerenv": ""}, "podman"},
		"docker":                {files{"/.dockerenv": "", "/proc/self/ns/pid": "-> pid:[4026532200]"}, "docker"},
		"VM from a docker disk": {files{"/.dockerenv": "", "/proc/self/ns/pid": "-> " + firstPIDNamespace}, ""},
		"OpenVZ guest":          {files{"/proc/vz/veinfo": ""}, "openvz"},
		"OpenVZ host":           {files{"/proc/vz/veinfo": "", "/proc/bc/resources": ""}, ""},
		"WSL":                   {files{"/run/systemd/container": "wsl\n"}, ""},
	} {
		assert.Equal(t, c.want, fixture(t, c.host).container(), name)
	}
}

func TestGuestNetwork(t *testing.T) {
	const limit, backlog = "/proc/sys/net/netfilter/nf_conntrack_max", "/proc/sys/net/core/netdev_max_backlog"
	assert.False(t, fixture(t).guestNetwork(), "no /proc")
	assert.False(t, fixture(t, files{backlog: ""}).guestNetwork(), "first namespace, conntrack not loaded")
	assert.True(t, fixture(t, files{"/proc/sys/net/core/somaxconn": "", limit: ""}).guestNetwork(), "guest of an older kernel")

	host := fixture(t, files{backlog: "", limit: ""})
	assert.False(t, host.guestNetwork(), "first namespace")
	require.NoError(t, os.Chmod(host.Path(limit), 0o444))
	assert.True(t, host.guestNetwork(), "the limit is read-only")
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

	sh(t, "mkdir -p /tmp/image/proc /tmp/image/bare; mount -t proc proc /tmp/image/proc")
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
	assert.Nil(t, Network().IPv6Off)
}

func TestSpecialFilesDoNotHang(t *testing.T) {
	host := fixture(t, files{"/etc/ufw/ufw.conf": "-> /dev/zero", "/etc/systemd/system": "-> /dev/zero"})
	require.NoError(t, syscall.Mkfifo(host.Path("/etc/os-release"), 0o644))
	require.NoError(t, syscall.Mkfifo(host.Path("/proc"), 0o644))
	assert.Zero(t, host.distro())
	assert.Zero(t, host.neighbours(host.processes()))
}
