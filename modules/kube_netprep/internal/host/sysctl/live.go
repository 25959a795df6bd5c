// Package sysctl reads and writes the running kernel's keys, and reads the files that set them at boot.
package sysctl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/sysctlconf"
)

// Observe returns those of the keys that exist, by canonical name.
func Observe(names []string) map[string]node.LiveSysctl {
	live := make(map[string]node.LiveSysctl, len(names))
	for _, name := range names {
		file, err := keyFile(name)
		if err != nil {
			continue
		}
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			value, err := read(file)
			live[name] = node.LiveSysctl{Value: value, Unreadable: err != nil, Writable: rootCanWrite(file, info.Mode())}
		}
	}
	return live
}

// Write sets a key and reads it back. When the kernel does not take the whole value, the key keeps its old one.
func Write(name, value string) *node.Failure {
	file, err := keyFile(name)
	if err != nil {
		return &node.Failure{Reason: err.Error()}
	}
	before, errBefore := read(file)
	errWrite := write(file, value)
	after, errAfter := read(file)
	if errWrite == nil && (errAfter != nil || took(value, after)) {
		return nil
	}

	failure := &node.Failure{Reason: fmt.Sprintf("the kernel read %q as %q", value, after)}
	if errWrite != nil {
		failure = &node.Failure{Reason: cause(errWrite), Denied: errors.Is(errWrite, unix.EROFS) || errors.Is(errWrite, fs.ErrPermission)}
	}
	if errBefore == nil && errAfter == nil && after != before {
		if err := write(file, before); err != nil {
			failure.Reason += fmt.Sprintf(", and %q could not be put back: %s", before, cause(err))
		}
	}
	return failure
}

// keyFile checks the name again, because some come from the state file.
func keyFile(name string) (string, error) {
	canonical, err := sysctlconf.Canonical(name)
	return "/proc/sys/" + sysctlconf.Path(canonical), err
}

// took allows for lists of ports, which the kernel sorts and merges.
func took(written, readBack string) bool {
	if sysctlconf.SameValue(written, readBack) {
		return true
	}
	want, errWant := node.ParsePorts(written)
	got, errGot := node.ParsePorts(readBack)
	return errWant == nil && errGot == nil && slices.Equal(want, got)
}

func read(file string) (string, error) {
	content, err := os.ReadFile(file)
	return strings.Join(strings.Fields(string(content)), " "), err
}

// write makes one system call: the kernel ignores the rest of a value that comes in a second one.
func write(file, value string) error {
	fd, err := unix.Open(file, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_, err = unix.Write(fd, []byte(value+"\n"))
	if errClose := unix.Close(fd); err == nil {
		err = errClose
	}
	return err
}

func cause(err error) string { return "the kernel answered: " + err.Error() }

func rootCanWrite(file string, mode fs.FileMode) bool {
	if os.Geteuid() == 0 {
		return unix.Access(file, unix.W_OK) == nil
	}
	var mount unix.Statfs_t
	return mode&0o200 != 0 && unix.Statfs(file, &mount) == nil && mount.Flags&unix.ST_RDONLY == 0
}
