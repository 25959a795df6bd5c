// Package process finds running programs and their sockets in /proc. It loads no module.
package process

import (
	"fmt"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// ownNetwork avoids /proc/self, the main thread, which the packet test may have moved to another namespace.
const ownNetwork = "/proc/thread-self/net"

// Find returns the processes with one of the names that live in this network namespace.
func Find(r hostfs.Root, names ...string) []node.Process {
	var found []node.Process
	for _, pid := range userPIDs(r) {
		name := processName(r, pid)
		if slices.Contains(names, name) && sharesNetwork(r, pid) {
			found = append(found, node.Process{PID: pid, Name: name})
		}
	}
	return found
}

// userPIDs lists the processes in order, without the kernel's threads, of which a large machine has thousands.
func userPIDs(r hostfs.Root) []int {
	kernelThreads := map[string]bool{}
	if comm(r, 2) == "kthreadd" {
		for pid := range strings.FieldsSeq(r.Text("/proc/2/task/2/children")) {
			kernelThreads[pid] = true
		}
	}
	var pids []int
	for _, name := range r.List("/proc") {
		if pid, err := strconv.Atoi(name); err == nil && !kernelThreads[name] {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// comm takes three system calls and not the ten of an os.File, since every process is asked.
func comm(r hostfs.Root, pid int) string {
	fd, err := syscall.Open(r.Path(procFile(pid, "comm")), syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = syscall.Close(fd) }()
	var name [64]byte
	n, _ := syscall.Read(fd, name[:])
	return strings.TrimSpace(string(name[:max(n, 0)]))
}

func processName(r hostfs.Root, pid int) string {
	switch name := comm(r, pid); name {
	case "k3s-server", "k3s-agent", "k3s server", "k3s agent":
		return "k3s"
	case "systemd-network":
		// The kernel cuts names at 15 bytes, so systemd-networkd-wait-online has this one too.
		program, _, _ := strings.Cut(r.Text(procFile(pid, "cmdline")), "\x00")
		return path.Base(program)
	default:
		return name
	}
}

// parentOf returns 0 for a process that has no parent here, or has ended.
func parentOf(r hostfs.Root, pid int) (parent int) {
	_, rest, _ := strings.Cut(r.Text(procFile(pid, "status")), "\nPPid:")
	_, _ = fmt.Sscan(rest, &parent)
	return parent
}

// sharesNetwork compares a file that each namespace has its own copy of. Any user can see it, unlike
// the ns/net link, and a zombie has none.
func sharesNetwork(r hostfs.Root, pid int) bool {
	same, _ := r.SameFile(ownNetwork+"/dev", procFile(pid, "net/dev"))
	return same
}

// Sockets yields the inodes of the sockets that a process has open.
func Sockets(r hostfs.Root, pid int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, fd := range r.List(procFile(pid, "fd")) {
			target := r.Link(procFile(pid, "fd/"+fd))
			if inode, isSocket := strings.CutPrefix(target, "socket:["); isSocket && !yield(strings.TrimSuffix(inode, "]")) {
				return
			}
		}
	}
}

func holds(r hostfs.Root, pid int, socket Listener) bool {
	for inode := range Sockets(r, pid) {
		if inode == socket.Inode {
			return true
		}
	}
	return false
}

// Runs reports whether one of the processes has the name.
func Runs(processes []node.Process, name string) bool {
	return slices.ContainsFunc(processes, func(p node.Process) bool { return p.Name == name })
}
