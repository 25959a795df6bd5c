package kmod

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// Each row is one line of kernel packages, oldest first.
var releaseLines = [][]string{
	{"6.1.0-9-amd64", "6.1.0-18-amd64", "6.5.0-0.deb12.4-amd64", "6.12.9+bpo-amd64", "6.12.48+deb13-amd64", "6.12.48+deb13+1-amd64"},
	{"6.1.0-18-cloud-amd64", "6.12.48+deb13-cloud-amd64"},
	{"5.15.0-99-generic", "5.15.0-100-generic", "6.8.0-45-generic", "6.13.0-061300rc3-generic"},
	{"6.8.0-45-generic-64k"},
	{"5.15.0-1050-kvm"},
	{"5.14.0-611.el9.x86_64", "5.14.0-611.9.1.el9_7.x86_64", "5.14.0-611.26.1.el9_7.x86_64", "6.12.0-55.el10.x86_64"},
	{"5.14.0-611.el9.x86_64+debug"},
	{"5.14.0-611.el9.aarch64+64k"},
	{"4.18.0-553.rt7.342.el8.x86_64"},
	{"5.15.0-316.196.4.1.el9uek.x86_64", "6.12.0-107.59.3.3.el9uek.x86_64"},
	{"6.12.1-arch1-1", "6.12.1-arch2-1", "6.12.10-arch1-1"},
	{"6.6.63-1-lts"},
	{"6.4.0-150600.21-default", "6.4.0-150600.23.7-default"},
	{"6.6.51+rpt-rpi-v8", "6.12.25+rpt-rpi-v8"},
	{"6.6.51+rpt-rpi-v7"},
	{"6.6.51+rpt-rpi-2712"},
}

func TestReleasesOrderAndFlavour(t *testing.T) {
	seen := map[string]string{}
	for _, line := range releaseLines {
		assert.Empty(t, seen[flavour(line[0])], "%s shares its flavour", line[0])
		seen[flavour(line[0])] = line[0]
		for i, newer := range line[1:] {
			assert.Equal(t, flavour(line[0]), flavour(newer), newer)
			assert.Negative(t, compareReleases(line[i], newer), newer)
			assert.Positive(t, compareReleases(newer, line[i]), newer)
		}
	}
	assert.Negative(t, compareReleases("6.13.0-rc3", "6.13.0"))
	assert.Equal(t, flavour("6.13.0-rc3"), flavour("6.13.0"))
}
