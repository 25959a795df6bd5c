package catalog

import (
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// EnterpriseRelease is the major release of Enterprise Linux, or 0. ID_LIKE is no guide: Amazon Linux and Oracle both say fedora.
func EnterpriseRelease(distro node.Distro) int {
	if platform, found := strings.CutPrefix(distro.PlatformID, "platform:el"); found {
		return node.VersionOf(platform)[0]
	}
	if slices.Contains([]string{"rhel", "rocky", "almalinux", "centos", "ol"}, distro.ID) {
		return node.VersionOf(distro.VersionID)[0]
	}
	return 0
}

// enterprise takes in Fedora and Amazon Linux, as far as they agree.
var enterprise = family{
	packages: func(distro node.Distro, _ node.Packages) map[string]string {
		if EnterpriseRelease(distro) >= 9 || distro.ID == "fedora" || distro.ID == "amzn" && node.VersionOf(distro.VersionID)[0] >= 2022 {
			return map[string]string{"iptables": "iptables-nft"}
		}
		return nil
	},
	extraModules: func(distro node.Distro, release string) ExtraPackage {
		if EnterpriseRelease(distro) < 10 || strings.Contains(release, "uek") {
			return ExtraPackage{}
		}
		base, flavour := splitFlavour(release)
		return ExtraPackage{
			Name: "kernel" + flavour + "-modules-extra-" + base, Alone: true,
			Holds: names("br_netfilter nft_compat xt_ ip_set ipt_ ip6t_ ip_tables ip6_tables iptable_ ip6table_"),
		}
	},
}

// splitFlavour takes "6.12.0-55.el10.aarch64+64k" to its RPM version and "-64k". A plus inside the version is no flavour.
func splitFlavour(release string) (base, flavour string) {
	if base, flavour, found := strings.Cut(release, "+"); found && flavour != "" && strings.Contains(base, "-") {
		return base, "-" + flavour
	}
	return release, ""
}
