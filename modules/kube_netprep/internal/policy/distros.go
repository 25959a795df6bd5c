package policy

import (
	"slices"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

var enterpriseIDs = []string{"rhel", "rocky", "almalinux", "centos", "ol"}

// enterpriseRelease is the major release of Enterprise Linux, or 0. ID_LIKE is no guide: Amazon Linux and Oracle both say fedora.
func enterpriseRelease(distro node.Distro) int {
	if platform, found := strings.CutPrefix(distro.PlatformID, "platform:el"); found {
		return versionOf(platform)[0]
	}
	if slices.Contains(enterpriseIDs, distro.ID) {
		return versionOf(distro.VersionID)[0]
	}
	return 0
}

func isLike(distro node.Distro, id string) bool {
	return distro.ID == id || slices.Contains(distro.Like, id)
}

// version is the first two numbers of a release; those it lacks are 0.
type version [2]int

func versionOf(release string) version {
	var v version
	for i := range v {
		rest := strings.TrimLeft(release, "0123456789")
		v[i], _ = strconv.Atoi(release[:len(release)-len(rest)])
		release = strings.TrimPrefix(rest, ".")
	}
	return v
}

// before is false for a version that could not be read.
func (v version) before(major, minor int) bool {
	return v[0] != 0 && slices.Compare(v[:], []int{major, minor}) < 0
}

// packageOf names the package that holds a tool.
func packageOf(tool string, facts *node.Facts) string {
	distro := facts.System.Distro
	switch tool {
	case "nft":
		return "nftables"
	case "conntrack":
		if facts.Packages.Manager != "apt" && !isLike(distro, "debian") {
			return "conntrack-tools"
		}
	case "iptables":
		if enterpriseRelease(distro) >= 9 || distro.ID == "fedora" || distro.ID == "amzn" && versionOf(distro.VersionID)[0] >= 2022 {
			return "iptables-nft"
		}
	}
	return tool
}

// extraPackage is the package that adds modules to one kernel release.
type extraPackage struct {
	name string
	// holds lists the beginnings of its modules' names. When it is nil, any module might be there.
	holds []string
}

// extraPackageOf returns the zero value when the kernel has no such package. The name always carries the release,
// since the bare name would bring a new kernel and leave this one as it is.
func extraPackageOf(distro node.Distro, kernel node.Kernel) extraPackage {
	release := kernel.Release
	if !kernel.HasTree || !plainRelease(release) {
		// The package would bring back the kernel that was removed.
		return extraPackage{}
	}
	switch {
	case strings.Contains(release, "uek."):
		if versionOf(release).before(6, 12) {
			return extraPackage{}
		}
		name := "kernel-uek"
		base, largePages := strings.CutSuffix(release, ".64k")
		if largePages {
			name += "64k"
		}
		return extraPackage{name + "-modules-extra-netfilter-" + base, []string{"ip_vs_", "ip_set_", "xt_set", "xt_statistic", "xt_recent"}}
	case enterpriseRelease(distro) >= 10 && !strings.Contains(release, "uek"):
		base, flavour := splitFlavour(release)
		return extraPackage{
			"kernel" + flavour + "-modules-extra-" + base,
			[]string{"br_netfilter", "nft_compat", "xt_", "ip_set", "ipt_", "ip6t_", "ip_tables", "ip6_tables", "iptable_", "ip6table_"},
		}
	case isLike(distro, "ubuntu") && versionOf(distro.VersionID).before(25, 10) && !strings.HasSuffix(release, "-kvm"):
		return extraPackage{name: "linux-modules-extra-" + release}
	}
	return extraPackage{}
}

// plainRelease reports whether a release can stand in a package name. An image's comes from a folder's name.
func plainRelease(release string) bool {
	return release != "" && strings.Trim(strings.ToLower(release), "abcdefghijklmnopqrstuvwxyz0123456789.-_+~") == ""
}

// splitFlavour takes "6.12.0-55.el10.aarch64+64k" to its RPM version and "-64k". A plus inside the version is no flavour.
func splitFlavour(release string) (base, flavour string) {
	if base, flavour, found := strings.Cut(release, "+"); found && flavour != "" && strings.Contains(base, "-") {
		return base, "-" + flavour
	}
	return release, ""
}

func (p extraPackage) mayHold(module string) bool {
	return p.name != "" && (p.holds == nil || hasAnyPrefix(module, p.holds...))
}
