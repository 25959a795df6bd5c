// Package hostfs reads other people's files, whatever they turn out to be. Nothing in it fails, hangs or writes.
package hostfs

import (
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
)

// sizeLimit keeps a runaway file from filling the memory.
const sizeLimit = 16 << 20

// Root is the folder under which a host's files are found.
type Root string

// Host is the root of this process.
const Host Root = ""

// Path returns the place of a host's absolute path.
func (r Root) Path(name string) string { return string(r) + name }

// Stat follows links, and returns nil when there is nothing to be seen.
func (r Root) Stat(name string) os.FileInfo {
	info, err := os.Stat(r.Path(name))
	if err != nil {
		return nil
	}
	return info
}

// Exists reports whether a path leads somewhere.
func (r Root) Exists(name string) bool { return r.Stat(name) != nil }

// First returns the first of the paths that leads somewhere, or the empty string.
func (r Root) First(names ...string) string {
	if i := slices.IndexFunc(names, r.Exists); i >= 0 {
		return names[i]
	}
	return ""
}

// Stream hands a regular file to read, and reports whether it could be opened. It opens no pipe and no device.
func (r Root) Stream(name string, read func(io.Reader)) bool {
	info := r.Stat(name)
	if info == nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.OpenFile(r.Path(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		noteDenial(name, err)
		return false
	}
	if info.Size() > sizeLimit {
		noteGap(name, "only its first 16 MiB were read")
	}
	defer func() { _ = file.Close() }()
	read(io.LimitReader(file, sizeLimit))
	return true
}

// Text returns as much of a regular file as can be read.
func (r Root) Text(name string) string {
	var content []byte
	r.Stream(name, func(file io.Reader) { content, _ = io.ReadAll(file) })
	return string(content)
}

// Names returns, sorted, the names in a folder that end in suffix.
func (r Root) Names(folder, suffix string) []string {
	entries, err := os.ReadDir(r.Path(folder))
	noteDenial(folder, err)
	var names []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) {
			names = append(names, entry.Name())
		}
	}
	return names
}
