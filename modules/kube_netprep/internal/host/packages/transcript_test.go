package packages

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

const wrappedTable = `Dependencies resolved.
================================================================================
 Package                          Arch    Version
                                                                  Repo   Size
================================================================================
Installing:
 kernel-uek-modules-extra-netfilter
                                  x86_64  6.12.0-1.el9uek         base   5.6 k
 usurper                          noarch  1-1                     base   5.4 k
     replacing  old.noarch 1-1
Upgrading:
 python3.12-libs                  noarch  2-1                     base   5.4 k
Installing dependencies:
 kernel-uek-core                  x86_64  6.12.0-1.el9uek         base    17 M
Removing dependent packages:
 rival                            noarch  1-1                     @base  5.4 k
Skipping packages with conflicts:
 other                            noarch  1-1                     base   5.4 k

Transaction Summary
================================================================================
Installing:
 nothing
`

func TestReadsAWrappedTable(t *testing.T) {
	require.Equal(t, transaction{
		added:   words("kernel-uek-modules-extra-netfilter usurper kernel-uek-core"),
		altered: words("python3.12-libs rival old"),
	}, readTable(wrappedTable))
}

func TestKernelsAreToldFromTheirModules(t *testing.T) {
	for _, name := range words("kernel kernel-core kernel-uek-core kernel-rt-64k-debug-core kernel6.12 kernel-default-base linux linux-lts linux-image-unsigned-6.8.0-31-generic") {
		require.True(t, kernelImage.matches(name), name)
	}
	for _, name := range words("kernel-modules kernel-modules-core kernel-uek-modules-extra-netfilter kernel-headers linux-firmware linux-modules-extra-6.8.0-31-generic util-linux") {
		require.False(t, kernelImage.matches(name), name)
	}
}

func TestLastLinesAreShortAndHoldNoPassword(t *testing.T) {
	require.Equal(t, "3 | 4 | 5 | 6 | 7 | 8 | 9 | E: http://***@proxy:3128/a@b failed",
		lastLines("1\n2\n3\n4\n5\n6\n7\n8\n\n  9\nE:  http://ops:p@ss@proxy:3128/a@b failed\n"))
}

func FuzzTranscripts(f *testing.F) {
	f.Add(wrappedTable)
	f.Add("Inst lib [1] (2 Debian [amd64])\nRemv old [1]\n" + strings.Repeat("é", 800) + "x")
	f.Add("The following 2 NEW packages are going to be installed:\n  a b\n\n")
	for _, s := range standIns() {
		f.Add(s.upgrades + "\n" + s.unknown)
	}
	f.Fuzz(func(t *testing.T, output string) {
		for _, m := range managers {
			planned := m.read(output)
			for _, name := range append(append(planned.added, planned.altered...), m.unknown.captures(output)...) {
				require.Contains(t, output, name)
				require.NotContains(t, name, " ")
			}
		}
		said := lastLines(output)
		require.True(t, utf8.ValidString(said))
		require.LessOrEqual(t, len(said), 1500)
	})
}
