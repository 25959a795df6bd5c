// Package netns makes throwaway network namespaces. They have no name and no mount, so the kernel removes one, with
// every interface in it, as soon as the process lets go of it or is killed.
package netns

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// ErrUnavailable says that the kernel refused to make a namespace.
var ErrUnavailable = errors.New("no network namespace can be made here")

const ofThread = "/proc/thread-self/ns/net"

// Namespace is a network namespace that lasts until Close, and for as long as a socket that was opened in it.
type Namespace struct{ fd int }

// New makes an empty namespace, whose loopback interface is down. Its error wraps ErrUnavailable.
func New() (*Namespace, error) {
	var n Namespace
	err := onSpareThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			n.fd, err = unix.Open(ofThread, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return &n, nil
}

// Open returns the namespace that is mounted at a path, such as a pod's. Do fails if the path is something else.
func Open(path string) (*Namespace, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return &Namespace{fd}, nil
}

// Run calls work in a namespace of its own, as Do does.
func Run(work func() error) error {
	n, err := New()
	if err != nil {
		return err
	}
	defer n.Close()
	return n.Do(work)
}

// Do calls work inside the namespace, and waits for it. A panic in work continues in the caller.
//
// A goroutine that work starts runs outside. A socket that work opens stays inside, whoever uses it later.
func (n *Namespace) Do(work func() error) error {
	return n.Begin(func(func()) error { return work() })
}

// Begin is Do for work that needs the namespace only until it calls leave, such as a dial for its socket.
// The rest then needs no thread of its own, which on a busy host has to wait for a CPU each time that it wakes.
func (n *Namespace) Begin(work func(leave func()) error) error {
	return onSpareThread(func() error {
		home, err := Open(ofThread)
		if err == nil {
			defer home.Close()
			err = unix.Setns(n.fd, unix.CLONE_NEWNET)
		}
		if err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return work(func() {
			// A thread that cannot go back stays locked, and ends with the work.
			if unix.Setns(home.fd, unix.CLONE_NEWNET) == nil {
				runtime.UnlockOSThread()
			}
		})
	})
}

// FD stands for the namespace in a netlink request, as netlink.NsFd(n.FD()).
func (n *Namespace) FD() int { return n.fd }

// Close lets go of the namespace. The kernel removes its interfaces a moment later.
func (n *Namespace) Close() { _ = unix.Close(n.fd) }

// onSpareThread runs work on a thread that ends with it, so that no other goroutine inherits its namespace.
func onSpareThread(work func() error) (err error) {
	var crash string
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if cause := recover(); cause != nil {
				crash = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
		}()
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			err = work()
			return
		}
		// The main thread never ends, and /proc/net shows its namespace. Holding it leaves only others.
		defer runtime.UnlockOSThread()
		err = onSpareThread(work)
	}()
	<-done
	if crash != "" {
		panic(crash)
	}
	return err
}
