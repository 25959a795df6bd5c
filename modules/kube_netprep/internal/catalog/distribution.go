package catalog

import (
	"cmp"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// family is a group of distributions that name or split their packages alike.
type family struct {
	// packages holds, by tool, the package names that differ from the tool's own.
	packages func(node.Distro, node.Packages) map[string]string
	// extraModules returns the zero value for a kernel that is not the family's, or has no such package.
	extraModules func(distro node.Distro, release string) ExtraPackage
}

// families are asked in order, and the first answer counts.
var families = []family{oracle, enterprise, ubuntu, debian}

// PackageOf names the package that holds a tool.
func PackageOf(tool string, distro node.Distro, packages node.Packages) string {
	for _, f := range families {
		if f.packages == nil {
			continue
		}
		if name := f.packages(distro, packages)[tool]; name != "" {
			return name
		}
	}
	return cmp.Or(map[string]string{"nft": "nftables", "conntrack": "conntrack-tools"}[tool], tool)
}

// ExtraPackage is the package that adds modules to one kernel release.
type ExtraPackage struct {
	Name string
	// Holds lists the beginnings of the names of the modules that may be in it. When it is nil, any module may.
	Holds []string
	// Alone says that no other package has those modules, so one that is on disk shows that this package is installed.
	Alone bool
}

// MayHold is false for the zero value.
func (p ExtraPackage) MayHold(module string) bool {
	return p.Name != "" && (p.Holds == nil || lists.HasAnyPrefix(module, p.Holds...))
}

// ExtraPackageOf returns the zero value when the kernel has no such package. The name always carries the release,
// since the bare name would bring a new kernel and leave this one as it is.
func ExtraPackageOf(distro node.Distro, kernel node.Kernel) ExtraPackage {
	// Without its module tree the kernel was removed, and the package would bring it back.
	if !kernel.HasTree || !plainRelease(kernel.Release) {
		return ExtraPackage{}
	}
	for _, f := range families {
		if f.extraModules == nil {
			continue
		}
		if extra := f.extraModules(distro, kernel.Release); extra.Name != "" {
			return extra
		}
	}
	return ExtraPackage{}
}

// plainRelease reports whether a release can stand in a package name. An image's comes from a directory's name.
func plainRelease(release string) bool {
	return release != "" && strings.Trim(strings.ToLower(release), "abcdefghijklmnopqrstuvwxyz0123456789.-_+~") == ""
}

func isLike(distro node.Distro, id string) bool {
	return distro.ID == id || slices.Contains(distro.Like, id)
}
