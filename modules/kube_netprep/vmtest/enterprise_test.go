//go:build vm

package vmtest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/packages/repotest"
	"kube_netprep/molecule/lab"
)

const (
	enterpriseNewer = "6.99.0+deb13-amd64"
	enterpriseExtra = "kernel-modules-extra-"
)

var enterpriseCalico = lab.Args{"kube_network_plugin": "calico"}

// imitationTools are shell functions that take Debian's kernel and tools apart.
const imitationTools = `
# split RELEASE PATTERN moves the modules whose names match to /tmp/extra-RELEASE.
split() {
	find /usr/lib/modules/$1/kernel -type f | grep -E "/($2)[^/]*\.ko" | while read -r file; do
		install -D -m 644 $file /tmp/extra-$1$file; rm $file
	done
	depmod $1
}
unpack() { folder=/tmp/$1; shift; for name; do dpkg-deb --extract $name $folder; done; }
`

// imitationBase returns a node with a kernel, and its release. Only network modules are left, since depmod is slow under emulation.
func imitationBase(t *testing.T, osRelease string) (*lab.Host, string) {
	n := lab.Node(t, lab.With("kernel", "managers"))
	n.Sh("rm /etc/os-release")
	n.WriteFile("/etc/os-release", osRelease)
	release := n.Sh("ls /usr/lib/modules | grep deb")
	n.Sh("find /usr/lib/modules/" + release + `/kernel -type f |
		grep -Ev '/kernel/(net/(netfilter|ipv4|ipv6|bridge|802|llc)/|drivers/net/(vxlan|veth|dummy))|crc32c' | xargs rm`)
	return n, release
}

// enterpriseImitation returns a node that looks like an Enterprise Linux 10 cloud image, and its kernel's release.
// Its repository, /srv/el, links to /srv/whole, which also offers a newer kernel. /srv/pruned has only the newer one.
func enterpriseImitation(t *testing.T) (*lab.Host, string) {
	n, release := imitationBase(t, "ID=rocky\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=10.0\nPLATFORM_ID=platform:el10\n")
	n.Sh(imitationTools + "old=" + release + " new=" + enterpriseNewer + `
		cp -a /usr/lib/modules/$old /usr/lib/modules/$new
		for release in $old $new; do split $release 'br_netfilter|nft_compat|xt_|ip_set|ipt_|ip6t_|ip6?_tables|ip6?table_'; done
		mkdir -p /tmp/core-$old /tmp/core-$new/usr/lib/modules
		mv /usr/lib/modules/$new /tmp/core-$new/usr/lib/modules
		touch /tmp/core-$new/usr/lib/modules/$new/vmlinuz
		cd /srv/debian
		unpack libs lib*; unpack nftables nftables_*; unpack iptables iptables_*; unpack ipset ipset_*
		ln -s xtables-nft-multi /tmp/iptables/usr/sbin/iptables
		rm -r /var/lib/dpkg/status /tmp/libs/usr/share /tmp/nftables/usr/share /tmp/iptables/usr/share /tmp/ipset/usr/share`)

	kernel := func(release string) []repotest.Package {
		return []repotest.Package{
			{Name: "kernel-core", Version: release, Tree: "/tmp/core-" + release, Provides: []string{"installonlypkg(kernel)"}},
			{
				Name: "kernel-modules-extra", Version: release, Tree: "/tmp/extra-" + release, After: "depmod " + release,
				Requires: []string{"kernel-core = " + release}, Provides: []string{"installonlypkg(kernel-module)"},
			},
		}
	}
	tool := func(name, tree string, requires ...string) repotest.Package {
		return repotest.Package{Name: name, Version: "1-1", Tree: "/tmp/" + tree, Requires: requires}
	}
	n.Sh(repotest.RPM.Publish("/srv/pruned", append(kernel(enterpriseNewer),
		tool("libs", "libs"), tool("nftables", "nftables", "libs"), tool("ipset", "ipset", "libs"),
		// Early builds ask for the bare name, whose newest version brings the newer kernel.
		tool("iptables-nft", "iptables", "libs", "kernel-modules-extra"))...))
	n.Sh("cp -a /srv/pruned /srv/whole\n" + repotest.RPM.Publish("/srv/whole", kernel(release)...))
	n.WriteFile("/etc/yum.repos.d/lab.repo", "[lab]\nname=lab\nbaseurl=file:///srv/el\ngpgcheck=0\n")
	n.Sh("ln -s whole /srv/el; rpm --install /srv/whole/kernel-core-" + release + ".*")
	return n, release
}

func enterpriseKernelPackages(h *lab.Host) []string {
	return strings.Fields(h.Sh(`rpm --query --all --queryformat '%{NAME}-%{VERSION}-%{RELEASE}\n' 'kernel*' | sort`))
}

// enterpriseStory takes an imitation from its defaults to Calico. Booted says whether it runs its own kernel.
func enterpriseStory(t *testing.T, h *lab.Host, release string, booted bool) {
	defaults := lab.Args{"live": booted}
	calico := defaults.With(enterpriseCalico)
	core, extra := "kernel-core-"+release, enterpriseExtra+release

	r := h.MustApply(defaults)
	assert.Equal(t, "nftables", r.ProxyMode)
	assert.Equal(t, []string{"nftables"}, r.Acted("package"))
	assert.Equal(t, []string{"mode_needs_config"}, r.Codes("warning"))
	assert.Equal(t, booted, r.Verified)
	assert.Empty(t, h.Sh("command -v iptables || true"))
	require.Equal(t, []string{core}, enterpriseKernelPackages(h))

	onNFTables := h.Check(calico.With(lab.Args{"network_dataplane": "nftables"}))
	assert.Equal(t, []string{extra}, onNFTables.Acted("package"), "Calico on nftables needs ip_set, and no iptables")
	h.MustApply(defaults.With(lab.Args{"state": "absent"}))

	r = h.Apply(calico.With(lab.Args{"manage_packages": false}))
	require.Equal(t, []string{"module_missing"}, r.Codes("error"), r.Raw)
	assert.Contains(t, r.Finding("module_missing").Fix, "dnf install "+extra)

	h.Sh("ln -sfn pruned /srv/el")
	r = h.Apply(calico)
	require.Equal(t, []string{"kernel_update_required"}, r.Codes("error"), r.Raw)
	assert.Contains(t, r.Finding("kernel_update_required").Message, extra)
	assert.False(t, r.Changed)
	require.Equal(t, []string{core}, enterpriseKernelPackages(h))

	h.Sh("ln -sfn whole /srv/el")
	planned := h.Check(calico)
	assert.Equal(t, "installable", planned.Need("ip_set").State)
	r = h.MustApply(calico)
	assert.ElementsMatch(t, []string{extra, "iptables-nft", "ipset"}, r.Acted("package"))
	assert.Equal(t, planned.Actions, r.Actions)
	assert.True(t, r.Ready)
	assert.Equal(t, booted, r.Verified)
	assert.Contains(t, h.ReadFile("/etc/modules-load.d/kube_netprep.conf"), "\nxt_set\n")
	require.Equal(t, []string{core, extra}, enterpriseKernelPackages(h))
	assert.False(t, h.MustApply(calico).Changed)
}

func TestAnEnterpriseLinux10Image(t *testing.T) {
	t.Parallel()
	n, release := enterpriseImitation(t)
	enterpriseStory(t, n, release, false)
}
