// Package sysctl reads and writes the running kernel's keys, and reads the files that set them at boot.
package sysctl

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/host/capability"
	"kube_netprep/modules/kube_netprep/internal/node"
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
			writable := rootCanWrite(name, file, info.Mode())
			// An interface can vanish at any moment, so this read comes last and says whether the key still exists.
			if value, err := read(file); !errors.Is(err, fs.ErrNotExist) {
				live[name] = node.LiveSysctl{Value: value, Unreadable: err != nil, Writable: writable}
			}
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
	if errors.Is(errWrite, fs.ErrNotExist) || errWrite != nil && errors.Is(errAfter, fs.ErrNotExist) {
		return &node.Failure{Reason: "the key no longer exists", Vanished: true}
	}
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

// read takes the value in one system call, because the kernel answers only a read at the start of the file.
func read(file string) (string, error) {
	// A list of every other port, which is the longest value there is, has less than 200 kB.
	const usualSize, largestSize = 1 << 10, 256 << 10
	fd, err := unix.Open(file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = unix.Close(fd) }()
	for _, size := range []int{usualSize, largestSize} {
		buffer := make([]byte, size)
		n, err := unix.Pread(fd, buffer, 0)
		if err != nil || n < size {
			return strings.Join(strings.Fields(string(buffer[:max(n, 0)])), " "), err
		}
	}
	return "", unix.EFBIG
}

// write offers the whole value at once. The kernel takes a long list a page at a time, and says how far it came.
func write(file, value string) error {
	handle, err := os.OpenFile(file, os.O_WRONLY, 0)
	if err == nil {
		_, err = handle.WriteString(value + "\n")
		err = cmp.Or(err, handle.Close())
	}
	if errno, found := errors.AsType[unix.Errno](err); found {
		return errno
	}
	return err
}

func cause(err error) string { return "the kernel answered: " + err.Error() }

func rootCanWrite(name, file string, mode fs.FileMode) bool {
	if os.Geteuid() == 0 {
		// IPv4 forwarding asks for a capability that the mode of its file does not show.
		needsCapability := name == sysctlconf.ForwardIPv4 || strings.HasPrefix(name, "net.ipv4.conf.") && strings.HasSuffix(name, ".forwarding")
		return unix.Access(file, unix.W_OK) == nil && (!needsCapability || capability.Held(unix.CAP_NET_ADMIN))
	}
	var mount unix.Statfs_t
	return mode&0o200 != 0 && unix.Statfs(file, &mount) == nil && mount.Flags&unix.ST_RDONLY == 0
}
