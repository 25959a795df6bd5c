package ufw

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
)

const (
	// lockFile is where the runs of the ufw command take turns.
	lockFile = "/run/ufw.lock"
	lockWait = time.Minute
	// readWait is short, since a ufw command that waits for an answer at its prompt holds the lock too.
	readWait = 10 * time.Second
)

// HoldStill lets a running ufw command end, and keeps the next one waiting. A command empties its files and the
// kernel's chains before it fills them again. If it does not end in time, IsAtWork says so.
func HoldStill() (release func()) {
	file, err := os.Open(lockFile)
	if err != nil {
		return func() {}
	}
	// An ordinary lock would end as soon as IsAtWork closes the same file.
	await(file, unix.F_OFD_SETLK, unix.F_RDLCK, readWait)
	return func() { _ = file.Close() }
}

// IsAtWork reports whether a run of the ufw command holds its lock.
func IsAtWork(r hostfs.Root) bool {
	file, err := os.Open(r.Path(lockFile))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	holder := unix.Flock_t{Type: unix.F_RDLCK}
	return unix.FcntlFlock(file.Fd(), unix.F_GETLK, &holder) == nil && holder.Type != unix.F_UNLCK
}

func lock() (unlock func(), err error) {
	file, err := os.OpenFile(lockFile, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	if await(file, unix.F_SETLK, unix.F_WRLCK, lockWait) {
		return func() { _ = file.Close() }, nil
	}
	holder := unix.Flock_t{Type: unix.F_WRLCK}
	_ = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &holder)
	return nil, errors.Join(fmt.Errorf("process %d has held %s for %s", holder.Pid, lockFile, lockWait), file.Close())
}

// await reports whether it got the lock in time.
func await(file *os.File, command int, kind int16, patience time.Duration) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if unix.FcntlFlock(file.Fd(), command, &unix.Flock_t{Type: kind}) == nil {
			return true
		}
	}
	return false
}
