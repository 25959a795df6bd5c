package system

import (
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// fileLimit keeps a link to a device from filling the memory.
const fileLimit = 16 << 20

// root is the folder under which a host's files are found.
type root string

const thisHost root = ""

func (r root) path(name string) string { return string(r) + name }

func (r root) read(name string) (string, error) {
	// Without O_NONBLOCK a named pipe would hang the run.
	fd, err := syscall.Open(r.path(name), syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = syscall.Close(fd) }()
	content, err := io.ReadAll(io.LimitReader(descriptor(fd), fileLimit))
	return string(content), err
}

// descriptor reads without the system calls that an os.File adds, which count when every process is looked at.
type descriptor int

func (d descriptor) Read(buffer []byte) (int, error) {
	n, err := syscall.Read(int(d), buffer)
	if n <= 0 && err == nil {
		err = io.EOF
	}
	return max(n, 0), err
}

// text is a file's content, or empty when it cannot be read.
func (r root) text(name string) string {
	content, _ := r.read(name)
	return content
}

// word is the content of a file that holds one value.
func (r root) word(name string) string { return strings.TrimSpace(r.text(name)) }

func (r root) exists(name string) bool {
	_, err := os.Lstat(r.path(name))
	return err == nil
}

// first returns the first of the files that exists, or the empty string.
func (r root) first(names ...string) string {
	if i := slices.IndexFunc(names, r.exists); i >= 0 {
		return names[i]
	}
	return ""
}

// list returns the names in a folder, in no order.
func (r root) list(dir string) []string {
	folder, err := os.OpenFile(r.path(dir), os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = folder.Close() }()
	names, _ := folder.Readdirnames(0)
	return names
}

// glob returns the matching paths in order. As in a shell, a wildcard passes over hidden files.
func (r root) glob(pattern string) []string {
	matches, _ := filepath.Glob(r.path(pattern))
	var names []string
	for _, match := range matches {
		if !strings.HasPrefix(filepath.Base(match), ".") || strings.HasPrefix(filepath.Base(pattern), ".") {
			names = append(names, strings.TrimPrefix(match, string(r)))
		}
	}
	return names
}

// sameFile reports whether two paths lead to one file, and whether both could be looked at.
func (r root) sameFile(a, b string) (same, known bool) {
	infoA, errA := os.Stat(r.path(a))
	infoB, errB := os.Stat(r.path(b))
	if errA != nil || errB != nil {
		return false, false
	}
	return os.SameFile(infoA, infoB), true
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
