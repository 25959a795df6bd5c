package state

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// LockFile can be opened by root alone, so no other user can hold up a run. It exists only while a real run lasts.
const LockFile = "/run/kube_netprep.lock"

// Lock waits for other runs on this host, and holds them off until unlock. Runs that only look share the lock.
func Lock(onlyLooks bool, patience time.Duration) (unlock func(), err error) {
	return lock(LockFile, onlyLooks, patience)
}

func lock(path string, onlyLooks bool, patience time.Duration) (unlock func(), err error) {
	flags, kind := os.O_RDWR|os.O_CREATE, int16(unix.F_WRLCK)
	if onlyLooks {
		flags, kind = os.O_RDONLY, unix.F_RDLCK
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		file, err := os.OpenFile(path, flags|unix.O_NOFOLLOW, 0o600)
		if err != nil {
			// There is no real run to wait for, or this is a user who can change nothing, or a root without /run.
			return func() {}, nil //nolint:nilerr // None of these is a reason to refuse.
		}
		err = unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: kind})
		busy := errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES)
		if !busy && isAt(file, path) {
			return func() {
				if !onlyLooks {
					_ = os.Remove(path)
				}
				_ = file.Close()
			}, nil
		}
		holder := holderOf(file, kind)
		_ = file.Close()
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%s has held %s for %s; wait for it or end it, and run again", holder, path, patience)
		}
	}
}

// isAt is false for a lock file that its last holder has removed since it was opened.
func isAt(file *os.File, path string) bool {
	opened, errOpened := file.Stat()
	current, errCurrent := os.Lstat(path)
	return errOpened == nil && errCurrent == nil && os.SameFile(opened, current)
}

func holderOf(file *os.File, kind int16) string {
	held := unix.Flock_t{Type: kind}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &held) != nil || held.Pid <= 0 {
		return "a process that cannot be seen from here"
	}
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", held.Pid))
	return fmt.Sprintf("process %d (%s)", held.Pid, strings.TrimSpace(string(name)))
}
