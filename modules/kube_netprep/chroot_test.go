package main_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

// chrootScript makes a second root from the node's own, with the builder's /proc and /sys in it.
const chrootScript = `
	mkdir /tmp/image; mount -t tmpfs none /tmp/image; cd /tmp/image
	cp -a /bin /sbin /lib /lib64 /etc .
	mkdir -p run tmp var/lib
	for folder in boot usr opt dev proc sys; do mkdir $folder; mount --rbind /$folder $folder; done`

func TestAChrootIsRefusedUnlessItIsAnImage(t *testing.T) {
	h := lab.Node(t, lab.With("kernel"))
	h.Sh(chrootScript)
	builder := h.Fingerprint()
	args := lab.Args{"kube_proxy_mode": "ipvs", "kube_network_plugin": "flannel", "manage_packages": false}

	r := h.Apply(args, "chroot", "/tmp/image")
	require.Equal(t, []string{"in_chroot"}, r.Codes("error"), "what the builder's kernel lacks is beside the point: %s", r.Raw)
	assert.Contains(t, r.Finding("in_chroot").Fix, "live: false")
	assert.False(t, r.Changed)

	image := args.With(lab.Args{"live": false})
	r = h.Apply(image, "strace", "-f", "-o", "/tmp/trace", "chroot", "/tmp/image")
	require.False(t, r.Failed, r.Raw)
	assert.Equal(t, "loadable", r.Need("ip_vs").State)
	assert.Contains(t, h.ReadFile("/tmp/image/etc/modules-load.d/kube_netprep.conf"), "\nip_vs\n")
	assert.Contains(t, h.ReadFile("/tmp/image/etc/sysctl.d/zz-kube_netprep.conf"), "net.bridge.bridge-nf-call-iptables = 1")
	assert.NotRegexp(t, `"/proc/(modules|cmdline|config.gz)"|"/proc/sys/[^"]*", O_(WR|RDWR)|socket\(|CLONE_NEWNET`, h.ReadFile("/tmp/trace"))
	assert.Equal(t, builder, h.Fingerprint())

	h.Sh("umount -l /tmp/image/proc /tmp/image/sys")
	r = h.Apply(image, "chroot", "/tmp/image")
	assert.False(t, r.Failed || r.Changed, "an image needs no /proc: %s", r.Raw)
	assert.Equal(t, []string{"in_chroot"}, h.Apply(args, "chroot", "/tmp/image").Codes("error"))
}
