package catalog

import (
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// oracle is the Unbreakable Enterprise Kernel. From UEK 8 many netfilter modules are in a package of their own, and
// which ones differs from build to build.
var oracle = family{extraModules: func(_ node.Distro, release string) ExtraPackage {
	name := "kernel-uek"
	switch {
	case node.VersionOf(release).Before(node.Version{6, 12}):
		return ExtraPackage{}
	case strings.Contains(release, "ueknext."):
		name = "kernel-ueknext"
	case !strings.Contains(release, "uek."):
		return ExtraPackage{}
	}
	base, largePages := strings.CutSuffix(release, ".64k")
	if largePages {
		name += "64k"
	}
	return ExtraPackage{Name: name + "-modules-extra-netfilter-" + base, Holds: names("ip_vs_ ip_set_ xt_ ipt_ ip6t_ iptable_ ip6table_")}
}}
