// Package state keeps kube_netprep's own files on a host: the record, the applied options, the drop-ins and the lock.
package state

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	fileMode   = 0o644
	folderMode = 0o755
	// largestFile is far beyond anything that we write, and keeps a runaway file out of memory.
	largestFile = 16 << 20
)

// draftOf is where a file's next content is written. It lies in the final folder, so that it gets that folder's SELinux
// label and a rename is atomic. No loader reads it, and its name is fixed so that the next run finds it after a crash.
func draftOf(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func observeFile(path string, mode fs.FileMode) (node.File, error) {
	folder := filepath.Dir(path)
	file := node.File{Irregular: exists(draftOf(path)), FolderMissing: !exists(folder), Unwritable: whyUnwritable(folder)}
	info, err := os.Lstat(path)
	if err != nil {
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
			err = nil
		}
		return file, err
	}
	owner, _ := info.Sys().(*syscall.Stat_t)
	file.Exists = true
	file.Irregular = file.Irregular || info.Mode() != mode || owner.Uid != 0
	if info.IsDir() {
		file.Unwritable = "it is a directory"
	}
	file.Unwritable = cmp.Or(file.Unwritable, whyIrreplaceable(path))
	file.Content, err = readRegular(path)
	return file, err
}

func readRegular(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	source, err := os.Open(path)
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(io.LimitReader(source, largestFile))
	return string(content), errors.Join(err, source.Close())
}

// whyUnwritable finds the obstacles that hold for root too.
func whyUnwritable(folder string) string {
	for !exists(folder) && folder != "/" {
		folder = filepath.Dir(folder)
	}
	// The trailing dot makes a plain file in the folder's place an error.
	switch err := unix.Access(folder+"/.", unix.W_OK); {
	case errors.Is(err, unix.EPERM):
		return folder + " is marked immutable"
	case errors.Is(err, unix.EROFS), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ENOENT):
		return folder + ": " + err.Error()
	}
	if attributesOf(folder+"/.")&unix.STATX_ATTR_APPEND != 0 {
		return folder + " is marked append-only"
	}
	return ""
}

// whyIrreplaceable finds what keeps even root from renaming another file over this one.
func whyIrreplaceable(path string) string {
	switch attributes := attributesOf(path); {
	case attributes&unix.STATX_ATTR_IMMUTABLE != 0:
		return "it is marked immutable"
	case attributes&unix.STATX_ATTR_APPEND != 0:
		return "it is marked append-only"
	case attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
		return "it is a mount point"
	}
	return ""
}

// attributesOf returns none on a kernel from before statx. The write then fails, and says why.
func attributesOf(path string) uint64 {
	var status unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, 0, &status)
	return status.Attributes
}

// WriteFile replaces a file in one step, and returns once it is on disk. A failure leaves nothing behind.
func WriteFile(path, content string) error { return WriteFileAs(path, content, fileMode) }

// WriteFileAs is WriteFile for a file that has another mode than ours.
func WriteFileAs(path, content string, mode fs.FileMode) error {
	folder, draft := filepath.Dir(path), draftOf(path)
	madeFolder := !exists(folder)
	err := makeFolder(folder)
	if err == nil {
		err = writeDraft(draft, content, mode)
	}
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		_ = os.Remove(draft)
		if madeFolder {
			_ = os.Remove(folder)
		}
		return cause(err)
	}
	return syncFolder(folder)
}

func makeFolder(folder string) error {
	if exists(folder) {
		return nil
	}
	// Whatever the caller's umask, an audit without root must be able to look inside.
	defer unix.Umask(unix.Umask(0o022))
	if err := os.MkdirAll(folder, folderMode); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(folder))
}

func writeDraft(draft, content string, mode fs.FileMode) error {
	if err := removeIfThere(draft); err != nil {
		return err
	}
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, strings.NewReader(content))
	if err == nil {
		err = errors.Join(file.Chmod(mode), file.Sync())
	}
	return errors.Join(err, file.Close())
}

// RemoveFile removes a file and any draft of it.
func RemoveFile(path string) error {
	if err := errors.Join(removeIfThere(draftOf(path)), removeIfThere(path)); err != nil {
		return cause(err)
	}
	return syncFolder(filepath.Dir(path))
}

func removeIfThere(path string) error {
	if !exists(path) {
		return nil
	}
	return os.Remove(path)
}

func syncFolder(folder string) error {
	handle, err := os.Open(folder)
	if err != nil {
		return cause(err)
	}
	// Some file systems cannot sync a folder.
	if err = handle.Sync(); errors.Is(err, unix.EINVAL) {
		err = nil
	}
	return cause(errors.Join(err, handle.Close()))
}

// cause drops the name of the draft, which would only puzzle the reader.
func cause(err error) error {
	if errno, found := errors.AsType[syscall.Errno](err); found {
		return errno
	}
	return err
}
