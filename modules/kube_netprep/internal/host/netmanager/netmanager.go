// Package netmanager reads the configuration of NetworkManager and systemd-networkd, and reloads it.
package netmanager

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"kube_netprep/modules/kube_netprep/internal/format/conffile"
	"kube_netprep/modules/kube_netprep/internal/host/bus"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/process"
	"kube_netprep/modules/kube_netprep/internal/host/systemd"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Programs are the two daemons.
var Programs = []string{node.NetworkManagerName, node.NetworkdName}

// Observe describes those of the two that run or are enabled. It leaves our own drop-ins out, so that a plan can tell
// whether they are needed.
func Observe(r hostfs.Root, processes []node.Process) (manager *node.NetworkManager, networkd *node.Networkd) {
	if runs := process.Runs(processes, node.NetworkManagerName); runs || systemd.StartsAtBoot(r, "NetworkManager.service") {
		manager = networkManager(r)
		manager.Running = runs
	}
	if runs := process.Runs(processes, node.NetworkdName); runs || systemd.StartsAtBoot(r, "systemd-networkd.service") {
		networkd = &node.Networkd{Running: runs, RemovesForeign: networkdRemovesForeign(r), Networks: networkFiles(r)}
	}
	return manager, networkd
}

// Reload makes a running daemon read its drop-ins. Neither touches an interface whose configuration is the same as before.
func Reload(name string) error {
	const limit = time.Minute
	if name == node.NetworkdName {
		daemon := bus.Open("org.freedesktop.network1", limit)
		daemon.Call(nil, "/org/freedesktop/network1", "org.freedesktop.network1.Manager.Reload")
		return daemon.Close()
	}
	const configurationOnly = uint32(1)
	daemon := bus.Open("org.freedesktop.NetworkManager", limit)
	daemon.Call(nil, "/org/freedesktop/NetworkManager", "org.freedesktop.NetworkManager.Reload", configurationOnly)
	return daemon.Close()
}

// networkManager merges its files as it does. A section has one list for each key, which later files replace or amend.
func networkManager(r hostfs.Root) *node.NetworkManager {
	sections := map[string]map[string][]string{}
	for _, file := range networkManagerFiles(r) {
		lines := conffile.INI(r.Text(file))
		if file == node.NetworkManagerFile || slices.ContainsFunc(lines, disablesFile) {
			continue
		}
		for _, line := range lastOfEachKey(lines) {
			if sections[line.Section] == nil {
				sections[line.Section] = map[string][]string{}
			}
			amend(sections[line.Section], line)
		}
	}

	unmanaged := namePatterns(sections["keyfile"]["unmanaged-devices"])
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		section := sections[name]
		if !strings.HasPrefix(name, "device") || conffile.Switch(strings.Join(section["managed"], ""), true) {
			continue
		}
		if specs, matches := section["match-device"]; matches {
			unmanaged = append(unmanaged, namePatterns(specs)...)
		} else {
			unmanaged = append(unmanaged, "*")
		}
	}
	return &node.NetworkManager{Unmanaged: unmanaged}
}

// networkManagerFiles are in the order of reading: folder by folder, unlike systemd's.
func networkManagerFiles(r hostfs.Root) []string {
	const etc, run, lib = "/etc/NetworkManager/conf.d", "/run/NetworkManager/conf.d", "/usr/lib/NetworkManager/conf.d"
	unmasked := r.DropIns(etc, run, lib)
	in := func(dir string) []string {
		return slices.DeleteFunc(slices.Clone(unmasked), func(file string) bool { return path.Dir(file) != dir })
	}
	return slices.Concat(in(lib), in(run), []string{"/etc/NetworkManager/NetworkManager.conf"}, in(etc))
}

func disablesFile(line conffile.Assignment) bool {
	return line.Section == ".config" && line.Key == "enable" && !conffile.Switch(line.Value, true)
}

// lastOfEachKey gives each line the last value that its key has in the file, also for a key that ends in + or -.
func lastOfEachKey(lines []conffile.Assignment) []conffile.Assignment {
	last := map[[2]string]string{}
	for _, line := range lines {
		last[[2]string{line.Section, line.Key}] = line.Value
	}
	for i, line := range lines {
		lines[i].Value = last[[2]string{line.Section, line.Key}]
	}
	return lines
}

func amend(section map[string][]string, line conffile.Assignment) {
	var items []string
	for item := range strings.FieldsFuncSeq(line.Value, func(c rune) bool { return c == ',' || c == ';' }) {
		items = append(items, strings.TrimSpace(item))
	}
	if key, adds := strings.CutSuffix(line.Key, "+"); adds {
		section[key] = append(section[key], items...)
	} else if key, removes := strings.CutSuffix(line.Key, "-"); removes {
		section[key] = slices.DeleteFunc(section[key], func(item string) bool { return slices.Contains(items, item) })
	} else {
		section[line.Key] = items
	}
}

// namePatterns keeps those of a list of device specifications that go by the interface's name.
func namePatterns(specs []string) []string {
	var patterns, excepted []string
	onlyExceptions := len(specs) > 0
	for _, spec := range specs {
		spec, isException := strings.CutPrefix(spec, "except:")
		onlyExceptions = onlyExceptions && isException
		switch pattern := namePattern(spec); {
		case pattern == "":
		case isException:
			excepted = append(excepted, pattern)
		case !slices.Contains(patterns, pattern):
			patterns = append(patterns, pattern)
		}
	}
	if onlyExceptions {
		patterns = []string{"*"}
	}
	return slices.DeleteFunc(patterns, func(pattern string) bool { return slices.Contains(excepted, pattern) })
}

func namePattern(spec string) string {
	name, tagged := strings.CutPrefix(spec, "interface-name:")
	if tagged && !strings.HasPrefix(name, "=") {
		return strings.TrimPrefix(name, "~")
	}
	// Without the tag, or after "=", a name is taken literally, and no link has a wildcard in its name.
	name = strings.TrimPrefix(name, "=")
	if spec != "*" && strings.ContainsAny(name, ":*?") {
		return ""
	}
	return name
}
