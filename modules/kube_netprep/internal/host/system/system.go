// Package system observes the operating system, its network, and the programs that share the host.
// It changes nothing, loads no module and starts no process. What it cannot tell stays zero.
package system

import (
	"os"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
)

// firstPIDNamespace is the fixed name of the kernel's first PID namespace.
const firstPIDNamespace = "pid:[4026531836]"

// Observe describes the operating system and our standing in it.
func Observe() node.System {
	return node.System{
		Distro:       thisHost.distro(),
		Privileged:   os.Geteuid() == 0,
		Container:    thisHost.container(),
		GuestNetwork: thisHost.guestNetwork(),
		Chroot:       thisHost.chroot(),
		MaskedUnits:  thisHost.masked(node.ModulesUnit, node.SysctlUnit),
	}
}

// masked returns the units that are linked to /dev/null or emptied, in a way that outlasts a boot.
func (r root) masked(units ...string) []string {
	var masked []string
	for _, unit := range units {
		path := "/etc/systemd/system/" + unit
		if info := r.Stat(path); r.link(path) == "/dev/null" || info != nil && info.Size() == 0 {
			masked = append(masked, unit)
		}
	}
	return masked
}

// Running describes Kubernetes and the other managers of the network, from one look at the processes.
func Running() (node.Kubernetes, node.Neighbours) {
	processes := thisHost.processes()
	return observeKubernetes(processes), thisHost.neighbours(processes)
}

func (r root) neighbours(processes []node.Process) node.Neighbours {
	neighbours := node.Neighbours{UFW: r.ufw(), RulesetFlush: r.rulesetFlush()}
	if runs(processes, firewalld) {
		neighbours.Firewalld = r.firewalld()
	}
	if runs(processes, networkManager) {
		neighbours.NetworkManager = r.networkManager()
	}
	neighbours.NetworkdRemovesForeign = runs(processes, networkd) && r.networkdRemovesForeign()
	return neighbours
}

func (r root) container() string {
	switch kind := r.declaredContainer(); {
	case kind == "wsl":
		// systemd calls it a container, but it is a VM with a kernel of its own.
		return ""
	case kind != "":
		return kind
	case r.Exists("/proc/vz") && !r.Exists("/proc/bc"):
		return "openvz"
	case r.Exists("/run/.containerenv"):
		return "podman"
	case r.Exists("/.dockerenv"):
		// The file stays behind in a VM whose disk was made from a container.
		if r.link("/proc/self/ns/pid") != firstPIDNamespace {
			return "docker"
		}
	}
	return ""
}

// declaredContainer is what a container manager told the first process.
func (r root) declaredContainer() string {
	for _, file := range []string{"/run/systemd/container", "/run/host/container-manager"} {
		if kind := r.word(file); kind != "" {
			return kind
		}
	}
	for variable := range strings.SplitSeq(r.Text("/proc/1/environ"), "\x00") {
		if kind, found := strings.CutPrefix(variable, "container="); found {
			return kind
		}
	}
	return ""
}

// guestNetwork goes by keys that the kernel hides or makes read-only outside its first network namespace.
// Their modes do not depend on the user or on how /proc is mounted.
func (r root) guestNetwork() bool {
	const ownerWrites = 0o200
	if limit := r.Stat("/proc/sys/net/netfilter/nf_conntrack_max"); limit != nil && limit.Mode()&ownerWrites == 0 {
		return true
	}
	// That key comes only with its module, and is writable everywhere on older kernels.
	backlog := r.Stat("/proc/sys/net/core/netdev_max_backlog")
	return r.Exists("/proc/sys/net/core") && (backlog == nil || backlog.Mode()&ownerWrites == 0)
}

func (r root) chroot() bool {
	same, known := r.sameFile("/", "/proc/1/root")
	return known && !same || !r.Exists("/proc/self") && !r.Exists("/proc/version")
}
