// Package osinfo describes the operating system and our standing in it. What it cannot tell stays zero.
package osinfo

import (
	"os"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/systemd"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// firstPIDNamespace is the fixed name of the kernel's first PID namespace.
const firstPIDNamespace = "pid:[4026531836]"

// Observe describes the operating system and our standing in it.
func Observe() node.System {
	return node.System{
		Distro:       readDistro(hostfs.Host),
		Privileged:   os.Geteuid() == 0,
		Container:    container(hostfs.Host),
		GuestNetwork: guestNetwork(hostfs.Host),
		Chroot:       chroot(hostfs.Host),
		MaskedUnits:  systemd.Masked(hostfs.Host, node.ModulesUnit, node.SysctlUnit),
	}
}

func container(r hostfs.Root) string {
	switch kind := declaredContainer(r); {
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
		if r.Link("/proc/self/ns/pid") != firstPIDNamespace {
			return "docker"
		}
	}
	return ""
}

// declaredContainer is what a container manager told the first process.
func declaredContainer(r hostfs.Root) string {
	for _, file := range []string{"/run/systemd/container", "/run/host/container-manager"} {
		if kind := r.Word(file); kind != "" {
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
func guestNetwork(r hostfs.Root) bool {
	const ownerWrites = 0o200
	if limit := r.Stat("/proc/sys/net/netfilter/nf_conntrack_max"); limit != nil && limit.Mode()&ownerWrites == 0 {
		return true
	}
	// That key comes only with its module, and is writable everywhere on older kernels.
	backlog := r.Stat("/proc/sys/net/core/netdev_max_backlog")
	return r.Exists("/proc/sys/net/core") && (backlog == nil || backlog.Mode()&ownerWrites == 0)
}

func chroot(r hostfs.Root) bool {
	same, known := r.SameFile("/", "/proc/1/root")
	return known && !same || !r.Exists("/proc/self") && !r.Exists("/proc/version")
}
