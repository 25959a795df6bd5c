package kmod

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
)

// installedReleases returns the kernels that could be booted, newest first.
func installedReleases(root hostfs.Root) []string {
	var withModules, withImage []string
	seen := map[string]bool{}
	for _, parent := range treeFolders {
		for _, release := range root.Names(parent, "") {
			folder := parent + "/" + release
			// A removed kernel can leave behind what depmod and DKMS wrote, but not its package's own list.
			if seen[release] || !root.Exists(folder+"/modules.dep") || !root.Exists(folder+"/modules.builtin") {
				continue
			}
			seen[release] = true
			withModules = append(withModules, release)
			if root.First(folder+"/vmlinuz", "/boot/vmlinuz-"+release, "/boot/vmlinux-"+release, "/boot/Image-"+release) != "" {
				withImage = append(withImage, release)
			}
		}
	}
	// Alpine, NixOS and the Raspberry Pi do not name an image after its release, and /boot may not be mounted.
	releases := withImage
	if len(releases) == 0 {
		releases = withModules
	}
	slices.SortFunc(releases, func(a, b string) int { return compareReleases(b, a) })
	return releases
}

// bootCandidates puts the releases of current's flavour first, and drops the others that nobody boots by default.
func bootCandidates(releases []string, current string) []string {
	var alike, unlike []string
	for _, release := range releases {
		if flavour(release) == flavour(current) {
			alike = append(alike, release)
		} else if !isSpecialPurpose(release) {
			unlike = append(unlike, release)
		}
	}
	return append(alike, unlike...)
}

func isSpecialPurpose(release string) bool {
	return slices.ContainsFunc(segments(release), func(segment string) bool {
		return slices.Contains([]string{"debug", "dbg", "rescue", "kdump"}, segment)
	})
}

// flavour returns what the releases of one line of kernel packages have in common, such as "cloud-amd64" or "uek".
func flavour(release string) string {
	for _, architecture := range []string{".x86_64", ".aarch64", ".ppc64le", ".s390x", ".riscv64"} {
		if version, variant, isRPM := strings.Cut(release, architecture); isRPM {
			lines := slices.DeleteFunc(segments(version), func(segment string) bool {
				return !slices.Contains([]string{"uek", "ueknext", "elrepo", "rt"}, segment)
			})
			return strings.Join(lines, "-") + variant
		}
	}
	parts := strings.FieldsFunc(release, func(r rune) bool { return r == '-' })
	for len(parts) > 0 && (isDigit(parts[0][0]) || strings.TrimRightFunc(parts[0], unicode.IsDigit) == "rc") {
		parts = parts[1:]
	}
	// Arch puts two counters into the name: 6.12.1-arch2-1.
	if len(parts) > 1 && isDigit(parts[1][0]) {
		if word := strings.TrimRightFunc(parts[0], unicode.IsDigit); word != parts[0] {
			parts = slices.Replace(parts, 0, 2, word)
		}
	}
	return strings.Join(parts, "-")
}

// compareReleases orders as rpm and dpkg do: numbers by value, and a number after a word. A release candidate comes
// before its release.
func compareReleases(a, b string) int {
	const end = ""
	rank := func(segment string) int {
		switch {
		case segment == "rc":
			return 0
		case segment == end:
			return 1
		case !isDigit(segment[0]):
			return 2
		}
		return 2 + len(segment)
	}
	return slices.CompareFunc(append(segments(a), end), append(segments(b), end), func(x, y string) int {
		return cmp.Or(cmp.Compare(rank(x), rank(y)), cmp.Compare(x, y))
	})
}

// segments returns the runs of digits and of letters.
func segments(release string) []string {
	var runs []string
	for word := range strings.FieldsFuncSeq(release, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		start := 0
		for i := 1; i <= len(word); i++ {
			if i == len(word) || isDigit(word[i]) != isDigit(word[start]) {
				runs = append(runs, word[start:i])
				start = i
			}
		}
	}
	return runs
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
