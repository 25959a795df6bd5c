// Package sysctlconf reads sysctl.d files and works out what they leave in the kernel. It touches no machine.
package sysctlconf

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

const (
	// OwnFile is the drop-in that kube_netprep writes.
	OwnFile = "/etc/sysctl.d/zz-kube_netprep.conf"
	// MainFile is the file that came before the drop-in folders.
	MainFile = "/etc/sysctl.conf"
	// UFWFile is what ufw applies when it starts, unless it is told otherwise.
	UFWFile = "/etc/ufw/sysctl.conf"

	etcFolder = "/etc/sysctl.d"
	runFolder = "/run/sysctl.d"
)

// Folders hold the drop-ins. A file masks those of the same name in later folders.
var Folders = []string{etcFolder, runFolder, "/usr/local/lib/sysctl.d", "/usr/lib/sysctl.d", "/lib/sysctl.d"}

// Loader is the program that applies the files at boot.
type Loader int

const (
	// Systemd sorts the drop-ins of all folders by name, and reads MainFile only through a link among them.
	Systemd Loader = iota
	// Procps is "sysctl --system": the same order, then MainFile.
	Procps
	// BusyBox is Alpine's OpenRC service, which goes folder by folder and knows no patterns.
	BusyBox
)

// File is a drop-in or MainFile. One without entries still masks.
type File struct {
	// Path is where the loader finds it, which may be a link to the File of its entries.
	Path    string
	Entries []Entry
}

// Config is the sysctl configuration of a host. The zero value is a systemd host without files.
type Config struct {
	Loader Loader
	// Files are in any order.
	Files []File
	// Firewall holds the entries of ufw's file while ufw is enabled.
	Firewall []Entry
}

// New returns the configuration of a systemd host with these contents by path. With UFWFile, ufw is taken as enabled.
func New(files map[string]string) Config {
	var c Config
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if entries := Parse(name, files[name]); name == UFWFile {
			c.Firewall = entries
		} else {
			c.Files = append(c.Files, File{name, entries})
		}
	}
	return c
}

// With returns the configuration as it would be with OwnFile holding this.
func (c Config) With(ownContent string) Config {
	c.Files = slices.DeleteFunc(slices.Clone(c.Files), func(f File) bool { return f.Path == OwnFile })
	c.Files = append(c.Files, File{OwnFile, Parse(OwnFile, ownContent)})
	return c
}

// AtBoot returns the line that decides a key after a boot. Its Value is what the key gets, and its Key differs from
// name when it works through a pattern, an alias or a side effect. A line that makes systemd drop an assignment of
// OwnFile and sets nothing in its place, such as "-key", is returned too, with an empty or unusable Value.
func (c Config) AtBoot(name string) (Entry, bool) {
	return replay(c.Loader, c.ordered(c.Loader), name, "0")
}

// OnReload returns the line that decides a key when "sysctl --system" runs on the booted host.
func (c Config) OnReload(name string) (Entry, bool) {
	return replay(Procps, c.ordered(Procps), name, c.switchAtBoot(name))
}

// OnFirewallStart returns the line that decides a key when ufw starts on the booted host.
func (c Config) OnFirewallStart(name string) (Entry, bool) {
	return replay(Procps, []File{{UFWFile, c.Firewall}}, name, c.switchAtBoot(name))
}

// Without returns the configuration as it would be with this line commented out.
func (c Config) Without(line Entry) Config {
	without := func(entries []Entry) []Entry {
		isLine := func(e Entry) bool { return e.File == line.File && e.Line == line.Line }
		if !slices.ContainsFunc(entries, isLine) {
			return entries
		}
		return slices.DeleteFunc(slices.Clone(entries), isLine)
	}
	c.Files, c.Firewall = slices.Clone(c.Files), without(c.Firewall)
	for i := range c.Files {
		c.Files[i].Entries = without(c.Files[i].Entries)
	}
	return c
}

// switchAtBoot returns the value that a boot gives to the switch over name.
func (c Config) switchAtBoot(name string) string {
	if over, switched := SwitchOver(name); switched {
		if entry, set := c.AtBoot(over.Names[0]); set && number(entry.Value) != nil {
			return entry.Value
		}
	}
	return "0"
}

// ordered returns the files that a loader reads, in its order.
func (c Config) ordered(loader Loader) []File {
	if loader == BusyBox {
		return c.orderedByFolder()
	}
	files := c.unmasked(Folders, loader == Procps)
	slices.SortFunc(files, func(a, b File) int { return cmp.Compare(path.Base(a.Path), path.Base(b.Path)) })
	if loader == Procps {
		files = append(files, c.mainFile()...)
	}
	return files
}

func (c Config) orderedByFolder() []File {
	files := append(c.unmasked([]string{runFolder, etcFolder, "/usr/lib/sysctl.d", "/lib/sysctl.d"}, false), c.mainFile()...)
	order := []string{"/lib/sysctl.d/", "/usr/lib/sysctl.d/", etcFolder + "/", "/etc/", runFolder + "/"}
	rank := func(f File) int {
		folder, _ := path.Split(f.Path)
		return slices.Index(order, folder)
	}
	slices.SortFunc(files, func(a, b File) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Path, b.Path)) })
	return files
}

// unmasked returns the drop-ins of folders, each name from the first folder that has it.
func (c Config) unmasked(folders []string, withHidden bool) []File {
	var files []File
	seen := make(map[string]bool, len(c.Files))
	for _, folder := range folders {
		for _, f := range c.Files {
			name, inFolder := strings.CutPrefix(f.Path, folder+"/")
			if inFolder && !seen[name] && strings.HasSuffix(name, ".conf") && (withHidden || name[0] != '.') {
				seen[name] = true
				files = append(files, f)
			}
		}
	}
	return files
}

func (c Config) mainFile() []File {
	if i := slices.IndexFunc(c.Files, func(f File) bool { return f.Path == MainFile }); i >= 0 {
		return c.Files[i : i+1]
	}
	return nil
}
