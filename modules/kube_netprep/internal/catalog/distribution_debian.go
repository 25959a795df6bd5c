package catalog

import (
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

var debian = family{packages: func(distro node.Distro, packages node.Packages) map[string]string {
	if packages.Manager == "apt" || isLike(distro, "debian") {
		return map[string]string{"conntrack": "conntrack"}
	}
	return nil
}}

// ubuntu has had no extra package since 25.10, and never had one for its kvm flavour.
var ubuntu = family{extraModules: func(distro node.Distro, release string) ExtraPackage {
	if isLike(distro, "ubuntu") && node.VersionOf(distro.VersionID).Before(node.Version{25, 10}) && !strings.HasSuffix(release, "-kvm") {
		return ExtraPackage{Name: "linux-modules-extra-" + release}
	}
	return ExtraPackage{}
}}
