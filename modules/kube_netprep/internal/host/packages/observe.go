// Package packages finds a host's tools and its package manager, and installs missing packages
// without changing any that are there.
package packages

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// Observe says which of the tools are on the host, and how more could be installed. It starts no program.
func Observe(tools []string) node.Packages { return root("/").observe(tools) }

// root is the folder that stands for "/".
type root string

func (r root) path(name string) string { return filepath.Join(string(r), name) }

func (r root) observe(tools []string) node.Packages {
	facts := node.Packages{Tools: make(map[string]bool, len(tools)), Immutable: r.immutable()}
	for _, tool := range tools {
		facts.Tools[tool] = r.find(tool) != ""
	}
	if m, found := r.manager(); found {
		facts.Manager, facts.InstallCommand = m.name, m.typed
	}
	// Before the nft back end existed, the one program was xtables-multi.
	iptables := r.realName("iptables")
	facts.LegacyIPTables = strings.Contains(iptables, "legacy") || iptables == "xtables-multi"
	return facts
}

// searchPath starts with the system's folders, which su and sudo often leave off PATH.
func searchPath() []string {
	folders := words("/usr/local/sbin /usr/local/bin /usr/sbin /usr/bin /sbin /bin")
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(folder) && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

// find returns the path of a program, or "".
func (r root) find(program string) string {
	for _, folder := range searchPath() {
		path := r.path(filepath.Join(folder, program))
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}

// realName is the name of the file that a program's links lead to, or "" when there is no such program.
func (r root) realName(program string) string {
	path := r.find(program)
	if path == "" {
		return ""
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return filepath.Base(path)
}

// manager picks, among the managers that have their program and a database, the first with repositories.
func (r root) manager() (manager, bool) {
	var unconfigured []manager
	for _, m := range managers {
		if !slices.ContainsFunc(m.databases, r.filled) || !r.hasProgram(m) {
			continue
		}
		if m.repositories == "" || r.filled(m.repositories) {
			return m, true
		}
		unconfigured = append(unconfigured, m)
	}
	if len(unconfigured) == 0 {
		return manager{}, false
	}
	return unconfigured[0], true
}

// hasProgram is false for a link to another manager, as yum and dnf often are.
func (r root) hasProgram(m manager) bool {
	name := r.realName(m.program())
	return name != "" && !slices.ContainsFunc(managers, func(other manager) bool {
		return other.name != m.name && other.program() == name
	})
}

// filled reports whether a file or a folder holds something.
func (r root) filled(path string) bool {
	info, err := os.Stat(r.path(path))
	if err != nil || !info.IsDir() {
		return err == nil && info.Size() > 0
	}
	folder, err := os.Open(r.path(path))
	if err != nil {
		// A folder that is closed to this user is more likely in use than not.
		return true
	}
	defer func() { _ = folder.Close() }()
	names, _ := folder.Readdirnames(2)
	// pacman puts this file in an empty database.
	return slices.ContainsFunc(names, func(name string) bool { return name != "ALPM_DB_VERSION" })
}

func (r root) immutable() string {
	exists := func(path string) bool {
		_, err := os.Lstat(r.path(path))
		return err == nil
	}
	var usr unix.Statfs_t
	switch {
	case exists("/run/ostree-booted"):
		return "the system is an OSTree image"
	case exists("/usr/share/flatcar"):
		return "the system is a Flatcar image"
	case r.find("transactional-update") != "":
		return "the system is changed through transactional-update"
	case unix.Statfs(r.path("/usr"), &usr) == nil && usr.Flags&unix.ST_RDONLY != 0:
		return "/usr is read-only"
	}
	return ""
}
