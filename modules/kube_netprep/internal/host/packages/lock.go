package packages

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const lockPoll = 100 * time.Millisecond

// holder is a process that has a manager's lock. The manager alone says whether it is locked out;
// the holder only tells when to ask again, and whom to name.
type holder struct {
	pid  string
	lock string
}

// findHolder returns false when no process that we can see has any of the locks.
func findHolder(locks []string) (holder, bool) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, lock := range locks {
		if _, err := os.Stat(lock); err != nil {
			continue
		}
		for _, process := range processes {
			if h := (holder{filepath.Base(process), lock}); h.holds() {
				return h, true
			}
		}
	}
	return holder{}, false
}

func (h holder) holds() bool {
	process := "/proc/" + h.pid
	if strings.HasSuffix(h.lock, ".pid") {
		content, _ := os.ReadFile(h.lock)
		_, err := os.Stat(process)
		return err == nil && strings.TrimSpace(string(content)) == h.pid
	}
	// Names are compared, since a stat of somebody's open file can hang on a dead network mount.
	lock, err := filepath.EvalSymlinks(h.lock)
	if err != nil {
		return false
	}
	open, _ := os.ReadDir(process + "/fd")
	for _, fd := range open {
		if target, _ := os.Readlink(process + "/fd/" + fd.Name()); target == lock {
			return true
		}
	}
	return false
}

// String leaves out the command line, which may hold a password.
func (h holder) String() string {
	name, _ := os.ReadFile("/proc/" + h.pid + "/comm")
	return fmt.Sprintf("process %s (%s) holds %s", h.pid, strings.TrimSpace(string(name)), h.lock)
}

// awaitLock returns when the manager is worth starting again, or when the context ends.
func awaitLock(ctx context.Context, locks []string) {
	const blindWait, longestWait = time.Second, 10 * time.Second
	h, seen := findHolder(locks)
	wait := blindWait
	if seen {
		// A process may keep the file open after it has unlocked it.
		wait = longestWait
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lockPoll):
			if seen && !h.holds() {
				return
			}
		}
	}
}
