package hostfs

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Word is the content of a file that holds one value.
func (r Root) Word(name string) string { return strings.TrimSpace(r.Text(name)) }

// Denied reports whether this user may not read a file.
func (r Root) Denied(name string) bool {
	return errors.Is(unix.Access(r.Path(name), unix.R_OK), fs.ErrPermission)
}

// Link returns the target of a symlink, or the empty string.
func (r Root) Link(name string) string {
	target, _ := os.Readlink(r.Path(name))
	return target
}

// List returns the names in a directory, in no order.
func (r Root) List(dir string) []string {
	directory, err := os.OpenFile(r.Path(dir), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = directory.Close() }()
	names, _ := directory.Readdirnames(0)
	return names
}

// Glob returns the matching paths in order. As in a shell, a wildcard passes over hidden files.
func (r Root) Glob(pattern string) []string {
	matches, _ := filepath.Glob(r.Path(pattern))
	var names []string
	for _, match := range matches {
		if !strings.HasPrefix(filepath.Base(match), ".") || strings.HasPrefix(filepath.Base(pattern), ".") {
			names = append(names, strings.TrimPrefix(match, string(r)))
		}
	}
	return names
}

// SameFile reports whether two paths lead to one file, and whether both could be looked at.
func (r Root) SameFile(a, b string) (same, known bool) {
	infoA, infoB := r.Stat(a), r.Stat(b)
	return os.SameFile(infoA, infoB), infoA != nil && infoB != nil
}

// DropIns returns the directories' *.conf files, sorted by name. A name in an earlier directory masks the same in a later one.
func (r Root) DropIns(dirs ...string) []string {
	byName := map[string]string{}
	for _, dir := range slices.Backward(dirs) {
		for _, file := range r.Glob(dir + "/*.conf") {
			byName[filepath.Base(file)] = file
		}
	}
	var files []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[name])
	}
	return files
}

// Layered returns a path under each of the directories that hold configuration, the strongest first.
func Layered(name string) []string {
	return []string{"/etc/" + name, "/run/" + name, "/usr/local/lib/" + name, "/usr/lib/" + name, "/lib/" + name}
}
