package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// CgroupRoot is where this machine has mounted cgroup2, or empty.
func CgroupRoot() string {
	for _, dir := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var stat unix.Statfs_t
		if unix.Statfs(dir, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC {
			return dir
		}
	}
	return ""
}

// makeCgroup returns the node's subtree, if it is to have one. That lies two levels down, where the
// machine's controllers are not on offer, so that nothing on the node can set a limit.
func (m *Machine) makeCgroup() (string, error) {
	if !m.Cgroup {
		return "", nil
	}
	if CgroupRoot() == "" {
		return "", fmt.Errorf("%s needs cgroup2, which this machine has not mounted", m.Name)
	}
	dir := filepath.Join(CgroupRoot(), filepath.Base(m.Dir), "node")
	return dir, os.MkdirAll(dir, 0o755)
}

// removeCgroup removes the subtree of a node that has ended. The kernel takes a moment to empty it.
func removeCgroup(name string) error {
	if CgroupRoot() == "" {
		return nil
	}
	var groups []string
	err := filepath.WalkDir(filepath.Join(CgroupRoot(), name), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			groups = append(groups, path)
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	deadline := time.Now().Add(time.Minute)
	for _, group := range slices.Backward(groups) {
		for err = unix.Rmdir(group); errors.Is(err, unix.EBUSY) && time.Now().Before(deadline); err = unix.Rmdir(group) {
			time.Sleep(20 * time.Millisecond)
		}
	}
	return err
}
