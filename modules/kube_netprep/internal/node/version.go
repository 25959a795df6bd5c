package node

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Version is the first two numbers of a kernel's or a distribution's release.
type Version [2]int

// VersionOf reads the beginning of a release. The numbers that it lacks are 0.
func VersionOf(release string) Version {
	var v Version
	for i := range v {
		rest := strings.TrimLeft(release, "0123456789")
		v[i], _ = strconv.Atoi(release[:len(release)-len(rest)])
		release = strings.TrimPrefix(rest, ".")
	}
	return v
}

// Before is false for a version that could not be read.
func (v Version) Before(other Version) bool { return v[0] != 0 && slices.Compare(v[:], other[:]) < 0 }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v[0], v[1]) }
