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
