// Package throwaway runs code in a network namespace that vanishes with it, even after SIGKILL.
package throwaway

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// ErrNoNamespace says that the work could not begin.
var ErrNoNamespace = errors.New("no network namespace can be made here")

// Run calls work on a thread of its own in a new network namespace. The namespace lasts until work has returned and the
// sockets and files that hold it are closed. If work panics, so does Run, where the caller can recover.
func Run(work func() error) error {
	var err error
	panicked := make(chan any)
	go func() {
		defer func() {
			cause := recover()
			if cause != nil {
				cause = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
			panicked <- cause
		}()
		err = runOnThisThread(work)
	}()
	if cause := <-panicked; cause != nil {
		panic(cause)
	}
	return err
}

// runOnThisThread leaves the thread locked, so that it ends with its goroutine and takes the namespace along.
func runOnThisThread(work func() error) error {
	runtime.LockOSThread()
	if unix.Gettid() == unix.Getpid() {
		// The main thread never ends, and /proc/net shows its namespace. Holding it leaves only others.
		defer runtime.UnlockOSThread()
		return Run(work)
	}
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("%w: %w", ErrNoNamespace, err)
	}
	return work()
}
