package system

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

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
)

// root is a host whose files are read.
type root struct{ hostfs.Root }

var thisHost = root{hostfs.Host}

// word is the content of a file that holds one value.
func (r root) word(name string) string { return strings.TrimSpace(r.Text(name)) }

// denied reports whether this user may not read a file.
func (r root) denied(name string) bool {
	return errors.Is(unix.Access(r.Path(name), unix.R_OK), fs.ErrPermission)
}

// link returns the target of a link, or the empty string.
func (r root) link(name string) string {
	target, _ := os.Readlink(r.Path(name))
	return target
}

// list returns the names in a folder, in no order.
func (r root) list(dir string) []string {
	folder, err := os.OpenFile(r.Path(dir), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = folder.Close() }()
	names, _ := folder.Readdirnames(0)
	return names
}

// glob returns the matching paths in order. As in a shell, a wildcard passes over hidden files.
func (r root) glob(pattern string) []string {
	matches, _ := filepath.Glob(r.Path(pattern))
	var names []string
	for _, match := range matches {
		if !strings.HasPrefix(filepath.Base(match), ".") || strings.HasPrefix(filepath.Base(pattern), ".") {
			names = append(names, strings.TrimPrefix(match, string(r.Root)))
		}
	}
	return names
}

// sameFile reports whether two paths lead to one file, and whether both could be looked at.
func (r root) sameFile(a, b string) (same, known bool) {
	infoA, infoB := r.Stat(a), r.Stat(b)
	return os.SameFile(infoA, infoB), infoA != nil && infoB != nil
}

// dropIns returns the folders' *.conf files, sorted by name. A name in an earlier folder masks the same in a later one.
func (r root) dropIns(dirs ...string) []string {
	byName := map[string]string{}
	for _, dir := range slices.Backward(dirs) {
		for _, file := range r.glob(dir + "/*.conf") {
			byName[filepath.Base(file)] = file
		}
	}
	var files []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[name])
	}
	return files
}

// layered returns a path under each of the folders that hold configuration, the strongest first.
func layered(name string) []string {
	return []string{"/etc/" + name, "/run/" + name, "/usr/local/lib/" + name, "/usr/lib/" + name, "/lib/" + name}
}
