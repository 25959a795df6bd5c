package system

import (
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	kubeProxy      = "kube-proxy"
	firewalld      = "firewalld"
	networkManager = "NetworkManager"
	networkd       = "systemd-networkd"
)

// ownNetwork avoids /proc/self, the main thread, which the packet test may have moved to another namespace.
const ownNetwork = "/proc/thread-self/net"

var (
	kubernetesPrograms = []string{"kubelet", kubeProxy, "k3s", "rke2", "kubelite"}
	neighbourPrograms  = []string{firewalld, networkManager, networkd}
)

// processes returns those of Kubernetes and of its neighbours that live in this network namespace.
func (r root) processes() []node.Process {
	var found []node.Process
	for _, pid := range r.userPIDs() {
		name := r.processName(pid)
		if (slices.Contains(kubernetesPrograms, name) || slices.Contains(neighbourPrograms, name)) && r.sharesNetwork(pid) {
			found = append(found, node.Process{PID: pid, Name: name})
		}
	}
	return found
}

// userPIDs lists the processes in order, without the kernel's threads, of which a large machine has thousands.
func (r root) userPIDs() []int {
	kernelThreads := map[string]bool{}
	if r.comm(2) == "kthreadd" {
		for pid := range strings.FieldsSeq(r.Text("/proc/2/task/2/children")) {
			kernelThreads[pid] = true
		}
	}
	var pids []int
	for _, name := range r.list("/proc") {
		if pid, err := strconv.Atoi(name); err == nil && !kernelThreads[name] {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// comm takes three system calls and not the ten of an os.File, since every process is asked.
func (r root) comm(pid int) string {
	fd, err := syscall.Open(r.Path(procFile(pid, "comm")), syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = syscall.Close(fd) }()
	var name [64]byte
	n, _ := syscall.Read(fd, name[:])
	return strings.TrimSpace(string(name[:max(n, 0)]))
}

func (r root) processName(pid int) string {
	switch name := r.comm(pid); name {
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

// sharesNetwork compares a file that each namespace has its own copy of. Any user can see it, unlike
// the ns/net link, and a zombie has none.
func (r root) sharesNetwork(pid int) bool {
	same, _ := r.sameFile(ownNetwork+"/dev", procFile(pid, "net/dev"))
	return same
}

// sockets yields the inodes of the sockets that a process has open.
func (r root) sockets(pid int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, fd := range r.list(procFile(pid, "fd")) {
			target := r.link(procFile(pid, "fd/"+fd))
			if inode, isSocket := strings.CutPrefix(target, "socket:["); isSocket && !yield(strings.TrimSuffix(inode, "]")) {
				return
			}
		}
	}
}

func (r root) holds(pid int, socket listener) bool {
	for inode := range r.sockets(pid) {
		if inode == socket.inode {
			return true
		}
	}
	return false
}

func runs(processes []node.Process, name string) bool {
	return slices.ContainsFunc(processes, func(p node.Process) bool { return p.Name == name })
}
