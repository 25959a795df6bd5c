package kmod

import (
	"bytes"
	"compress/gzip"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	release = "6.1.0-18-amd64"
	folder  = "/lib/modules/" + release
)

type (
	files   map[string]string
	modules = map[string]node.Module
)

var (
	absent   = node.Module{State: node.Absent}
	builtin  = node.Module{State: node.Builtin}
	loadable = node.Module{State: node.Loadable, OnDisk: true}
	notBuilt = node.Module{State: node.Absent, NotBuilt: true}
	unknown  = node.Module{State: node.Unknown}
)

func rootWith(t *testing.T, sets ...files) hostfs.Root {
	t.Helper()
	root := hostfs.Root(t.TempDir())
	for _, set := range sets {
		for name, content := range set {
			require.NoError(t, os.MkdirAll(filepath.Dir(root.Path(name)), 0o755))
			require.NoError(t, os.WriteFile(root.Path(name), []byte(content), 0o644))
		}
	}
	return root
}

func treeAt(place string) files {
	return files{
		place + "/modules.builtin": "kernel/net/ipvs/ip_vs.ko\n",
		place + "/modules.alias":   "alias pci:v1* veth\nalias ip-sets ip_set\nalias gone nowhere\n",
		place + "/modules.dep": "kernel/xt_set.ko.xz: kernel/ip_set.ko.zst\nkernel/ip_set.ko.zst:\nkernel/dm-mod.ko:\n" +
			"kernel/vxlan.ko.gz: kernel/udp_tunnel.ko.gz\nkernel/udp_tunnel.ko.gz:\nkernel/veth.ko:\n",
		place + "/kernel/xt_set.ko.xz":  "",
		place + "/kernel/ip_set.ko.zst": "",
		place + "/kernel/dm-mod.ko":     "",
		place + "/kernel/vxlan.ko.gz":   "",
	}
}

func installed(releases ...string) files {
	set := files{}
	for _, r := range releases {
		maps.Copy(set, treeAt("/lib/modules/"+r))
		set["/boot/vmlinuz-"+r] = ""
	}
	return set
}

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write([]byte(text))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return packed.String()
}

func assertModules(t *testing.T, want modules, sets ...files) {
	t.Helper()
	assert.Equal(t, want, observeLive(rootWith(t, sets...), release, slices.Collect(maps.Keys(want))).Current.Modules)
}

func TestStatesFromTheIndex(t *testing.T) {
	loaded := files{"/proc/modules": "ip_set 1 0 - Live 0x0\ndummy 1 0 - Live 0x0\nxt_set 1 0 - Unloading 0x0\n"}
	for _, parent := range treeFolders {
		assertModules(t, modules{
			"ip_set": {State: node.Loaded, OnDisk: true},
			"dummy":  {State: node.Loaded},
			"ip_vs":  builtin,
			"xt_set": loadable,
			"dm_mod": loadable,
			"XT_SET": absent,
			"veth":   absent, // Its file is gone.
			"vxlan":  absent, // That of its dependency is.
			"geneve": absent,
		}, treeAt(parent+"/"+release), loaded)
	}
}

func TestAnAliasStandsForItsModule(t *testing.T) {
	assertModules(t, modules{"ip_sets": loadable, "mine": builtin, "gone": absent},
		treeAt(folder), files{"/etc/modprobe.d/a.conf": "alias mine ip-vs"})
}

func TestStatesFromTheConfiguration(t *testing.T) {
	const config = "CONFIG_NET=y\nCONFIG_NETFILTER=y\nCONFIG_NF_TABLES=y\r\nCONFIG_NFT_CT=m\n# CONFIG_IP_VS is not set\n"
	want := modules{"nf_tables": builtin, "nft_ct": absent, "ip_vs": notBuilt, "ip_vs_rr": notBuilt, "dummy": notBuilt, "zfs": unknown}
	assertModules(t, want, files{"/proc/config.gz": gzipped(t, config), "/boot/config-" + release: "CONFIG_IP_VS=y"})
	assertModules(t, want, files{"/proc/config.gz": "damaged", "/boot/config-" + release: config})
	assertModules(t, want, files{folder + "/config": config})

	packed := gzipped(t, config)
	assertModules(t, modules{"dummy": unknown}, files{"/proc/config.gz": packed[:len(packed)-4]})
}

func TestStatesFromTraces(t *testing.T) {
	assertModules(t, modules{"ip_vs": unknown, "ip_vs_rr": unknown, "br_netfilter": unknown, "vxlan": unknown})
	assertModules(t, modules{
		"br_netfilter":   builtin,
		"ip_set":         builtin,
		"ip_set_hash_ip": unknown,
		"veth":           unknown,
		"geneve":         {State: node.Loaded},
		"vxlan":          absent,
		"ip_vs":          absent,
		"ip_vs_rr":       absent,
		"xt_nat":         absent,
		"nft_numgen":     absent,
	}, files{
		"/proc/modules": "nf_tables 1 0 - Live 0x0\n", "/proc/sys/net/bridge/key": "", "/proc/sys/net/ipv4/key": "",
		"/sys/module/printk/uevent": "", "/sys/module/ip_set/uevent": "", "/sys/module/geneve/initstate": "live",
	})
}

func TestTheRunningKernel(t *testing.T) {
	locked := observeLive(rootWith(t, files{"/proc/version": "", "/proc/modules": "", "/proc/sys/kernel/modules_disabled": "1\n", "/sbin/modprobe": ""}), release, nil)
	assert.Equal(t, node.Kernels{Current: node.Kernel{Release: release, Modules: modules{}}, Locked: "kernel.modules_disabled is 1", Modprobe: true}, locked)
	assert.True(t, observeLive(rootWith(t, files{"/proc/version": ""}), release, nil).Monolithic)
	assert.False(t, observeLive(rootWith(t), release, nil).Monolithic, "without /proc nothing can be told")
}

func releasesOf(kernels []node.Kernel) []string {
	var releases []string
	for _, k := range kernels {
		releases = append(releases, k.Release)
	}
	return releases
}

func TestOtherKernels(t *testing.T) {
	leftover := files{"/lib/modules/6.9.0-1-amd64/modules.dep": "", "/lib/modules/6.9.0-1-amd64/updates/dkms/zfs.ko": ""}
	withoutImage := treeAt("/lib/modules/6.8.0-1-amd64")
	for name, c := range map[string]struct {
		sets   []files
		others []string
		newer  bool
	}{
		"an upgrade":              {[]files{installed("6.1.0-9-amd64", release, "6.1.0-20-amd64")}, []string{"6.1.0-20-amd64", "6.1.0-9-amd64"}, true},
		"our own tree is gone":    {[]files{installed("6.1.0-20-amd64")}, []string{"6.1.0-20-amd64"}, true},
		"another flavour":         {[]files{installed("6.1.0-9-amd64", release, "6.5.0-1-rt-amd64")}, []string{"6.1.0-9-amd64", "6.5.0-1-rt-amd64"}, false},
		"only another flavour":    {[]files{installed(release, "6.5.0-1-rt-amd64")}, []string{"6.5.0-1-rt-amd64"}, false},
		"a debug kernel":          {[]files{installed(release, "6.5.0-1-amd64-dbg")}, nil, false},
		"leftovers":               {[]files{installed(release), leftover, withoutImage}, nil, false},
		"images with other names": {[]files{treeAt(folder), leftover, withoutImage}, []string{"6.8.0-1-amd64"}, true},
	} {
		kernels := observeLive(rootWith(t, c.sets...), release, nil)
		assert.Equal(t, c.others, releasesOf(kernels.Others), name)
		assert.Equal(t, c.newer, kernels.NewerInstalled, name)
	}
}

func TestAnImageShowsNothingOfTheBuilder(t *testing.T) {
	builder := files{
		"/proc/modules": "veth 1 0 - Live 0x0\n", "/proc/cmdline": "module_blacklist=xt_set", "/sys/module/geneve/uevent": "",
		"/proc/config.gz": gzipped(t, "CONFIG_GENEVE=y"), "/proc/sys/kernel/modules_disabled": "1",
	}
	names := []string{"veth", "xt-set", "geneve"}
	kernels := observeImage(rootWith(t, builder, installed("6.1.0-9-amd64", release, "6.5.0-1-amd64-dbg")), names)
	assert.Equal(t, node.Kernel{Release: release, HasTree: true, Modules: modules{"veth": absent, "xt_set": loadable, "geneve": absent}}, kernels.Current)
	assert.Equal(t, []string{"6.1.0-9-amd64"}, releasesOf(kernels.Others))
	assert.Empty(t, kernels.Locked)

	assert.Equal(t, node.Kernels{Current: node.Kernel{Modules: modules{"veth": unknown, "xt_set": unknown, "geneve": unknown}}},
		observeImage(rootWith(t, builder), names))
}
