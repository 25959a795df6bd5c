package state

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// lockFolder always exists, so taking turns creates nothing, in check mode and after a reset alike.
const lockFolder = "/etc"

// Lock waits for other runs on this host, and holds them off until the process ends. Runs that only look share the lock.
func Lock(onlyLooks bool, patience time.Duration) error {
	fd, err := unix.Open(lockFolder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("cannot open %s to take turns with other runs: %w", lockFolder, err)
	}
	how := unix.LOCK_EX
	if onlyLooks {
		how = unix.LOCK_SH
	}
	// A root that has no locks, such as some on NFS, is no reason to refuse.
	if err := unix.Flock(fd, how|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
		return nil
	}

	locked := make(chan struct{})
	go func() {
		defer close(locked)
		for errors.Is(unix.Flock(fd, how), unix.EINTR) {
			continue
		}
	}()
	select {
	case <-locked:
		return nil
	case <-time.After(patience):
		return fmt.Errorf("another run has held the lock on %s for %s; to see which, run: lslocks", lockFolder, patience)
	}
}
