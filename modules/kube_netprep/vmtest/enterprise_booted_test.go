//go:build vm && full

package vmtest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/packages/repotest"
	"kube_netprep/molecule/lab"
)

const enterpriseAddNewer = "rpm --install /srv/whole/kernel-core-" + enterpriseNewer + ".*"

func TestEnterpriseLinux10(t *testing.T) {
	n, release := enterpriseImitation(t)
	h := lab.VM(t, lab.RootOf(n))
	enterpriseStory(t, h, release, true)

	h.Reboot()
	assert.Contains(t, h.Sh("cat /proc/modules"), "xt_set ")
	assert.False(t, h.MustApply(enterpriseCalico).Changed)

	h.Sh(enterpriseAddNewer)
	r := h.Apply(enterpriseCalico.With(lab.Args{"manage_packages": false}))
	assert.Contains(t, r.Finding("next_kernel_unready").Fix, enterpriseExtra+enterpriseNewer, r.Raw)
	r = h.MustApply(enterpriseCalico)
	assert.Equal(t, []string{enterpriseExtra + enterpriseNewer}, r.Acted("package"))
	assert.Empty(t, r.Finding("next_kernel_unready"))
	assert.False(t, h.MustApply(enterpriseCalico).Changed)
}

func TestEnterpriseLinux10WithANewerKernelInstalled(t *testing.T) {
	n, release := enterpriseImitation(t)
	n.Sh(enterpriseAddNewer + "; ln -sfn pruned /srv/el")
	h := lab.VM(t, lab.RootOf(n))
	cores := []string{"kernel-core-" + release, "kernel-core-" + enterpriseNewer}

	r := h.Apply(enterpriseCalico)
	require.Equal(t, []string{"reboot_required"}, r.Codes("error"), r.Raw)
	assert.Contains(t, r.Finding("reboot_required").Message, release)
	assert.Contains(t, r.Finding("reboot_required").Fix, enterpriseNewer)
	assert.False(t, r.Changed)
	require.Equal(t, cores, enterpriseKernelPackages(h))

	h.Sh("ln -sfn whole /srv/el")
	r = h.MustApply(enterpriseCalico)
	assert.True(t, r.Ready && r.Verified, r.Raw)
	assert.Equal(t, append(cores, enterpriseExtra+release, enterpriseExtra+enterpriseNewer), enterpriseKernelPackages(h))
	assert.False(t, h.MustApply(enterpriseCalico).Changed)
}

func TestUbuntuWithoutVXLAN(t *testing.T) {
	n, release := imitationBase(t, "ID=ubuntu\nID_LIKE=debian\nVERSION_ID=22.04\n")
	extra := "linux-modules-extra-" + release
	n.Sh(imitationTools + "apt-get -y install iptables; split " + release + " vxlan; sed -i /vxlan.ko/d /var/lib/dpkg/info/linux-*.list\n" +
		repotest.Deb.Publish("/srv/debian", repotest.Package{Name: extra, Version: "1-1", Tree: "/tmp/extra-" + release, After: "depmod " + release}))
	h := lab.VM(t, lab.RootOf(n))
	flannel := lab.Args{"kube_network_plugin": "flannel"}

	r := h.MustApply(flannel.With(lab.Args{"network_tunnels": []string{}}))
	assert.Empty(t, r.Acted("package"), "nothing that it needs is absent")

	r = h.MustApply(flannel)
	assert.Equal(t, []string{extra}, r.Acted("package"))
	assert.Equal(t, "loaded", r.Need("vxlan").State)
	assert.True(t, r.Ready && r.Verified, r.Raw)
	assert.Empty(t, r.Warnings)
	assert.False(t, h.MustApply(flannel).Changed)
}
