// Package systemd reads from its files which units systemd starts at boot.
package systemd

import (
	"path"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
)

// Masked returns the units that are linked to /dev/null or emptied, in a way that outlasts a boot.
func Masked(r hostfs.Root, units ...string) []string {
	var masked []string
	for _, unit := range units {
		path := "/etc/systemd/system/" + unit
		if info := r.Stat(path); r.Link(path) == "/dev/null" || info != nil && info.Size() == 0 {
			masked = append(masked, unit)
		}
	}
	return masked
}

// Enabled reports whether some target wants the unit.
func Enabled(r hostfs.Root, unit string) bool {
	const units = "/etc/systemd/system/"
	return slices.ContainsFunc(r.List(units), func(name string) bool {
		return (path.Ext(name) == ".wants" || path.Ext(name) == ".requires") && r.Link(units+name+"/"+unit) != ""
	})
}

// UnitFile is the file that defines a unit, or the empty string.
func UnitFile(r hostfs.Root, unit string) string {
	return r.First(hostfs.Layered("systemd/system/" + unit)...)
}

// StartsAtBoot reports whether a unit is installed, enabled and not masked.
func StartsAtBoot(r hostfs.Root, unit string) bool {
	return UnitFile(r, unit) != "" && Enabled(r, unit) && len(Masked(r, unit)) == 0
}

// IsInit reports whether systemd started the running system.
func IsInit(r hostfs.Root) bool { return r.Exists("/run/systemd/system") }
