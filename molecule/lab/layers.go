package lab

import (
	"cmp"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

//go:embed scripts/layer.sh
var layerScript string

// Firewalld13 is the layer with firewalld 1.3, as on Enterprise Linux 9.
const Firewalld13 = "firewalld/bookworm"

const (
	kernelLayer = "kernel"
	usualSuite  = "trixie"
)

// namedLayers lists the packages of each layer. Any other name stands for that one Debian package,
// which PACKAGE/SUITE takes from another suite.
var namedLayers = map[string][]string{
	kernelLayer:         {"linux-image-amd64", "linux-sysctl-defaults", "tiny-initramfs", "busybox-static", "zstd"},
	"python":            {"python3", "python3-apt"},
	"tools":             {"ipvsadm", "nftables", "iptables", "ipset", "conntrack"},
	"container-runtime": {"containerd", "runc", "containernetworking-plugins", "python3", "python3-yaml", "nftables", "iptables", "ipset", "conntrack"},
	"managers":          {"dnf", "zypper", "pacman-package-manager", "makepkg", "rpm", "createrepo-c"},
}

// layers are the cached folders that make up a root, the topmost first.
type layers []string

// buildLayers stacks the named layers on the base. Each is built on those below it, since they
// share one package database.
func buildLayers(suite string, names []string) (layers, error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	slices.SortStableFunc(names, func(a, b string) int { return height(a) - height(b) })
	builder := strings.Replace(layerScript, "suite="+usualSuite, "suite="+cmp.Or(suite, usualSuite), 1)
	stack, err := layers{}.push(builder, "base", nil)
	for _, name := range names {
		if err != nil {
			break
		}
		packages, named := namedLayers[name]
		if !named {
			packages = []string{name}
		}
		stack, err = stack.push(builder, name, packages)
	}
	return stack, err
}

// height puts the kernel lowest, where all VMs share it, and other suites on top, where they disturb no other layer.
func height(name string) int {
	switch {
	case name == kernelLayer:
		return 0
	case ofAnotherSuite(name):
		return 2
	}
	return 1
}

func ofAnotherSuite(name string) bool { return strings.Contains(name, "/") }

func (l layers) push(builder, name string, packages []string) (layers, error) {
	dir, err := Cached(strings.ReplaceAll(name, "/", "-"), slices.Concat([]string{builder}, l, packages), func(dir string) error {
		_, err := output(privateMounts(builder, append([]string{dir, l.lowerDirs()}, packages...)...))
		if err == nil && name == Firewalld13 {
			// It imports a module that Python 3.13 no longer has.
			err = os.WriteFile(filepath.Join(dir, "root/usr/lib/python3/dist-packages/pipes.py"), []byte("from shlex import quote\n"), 0o644)
		}
		return errors.Join(err, os.RemoveAll(filepath.Join(dir, "apt")))
	})
	return append(layers{dir}, l...), err
}

// privateMounts runs a script whose mounts nobody else sees, and which vanish with it.
func privateMounts(script string, args ...string) *exec.Cmd {
	cmd := bash(script, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	return cmd
}

func bash(script string, args ...string) *exec.Cmd {
	cmd := exec.Command("bash", append([]string{"-c", "umask 022\n" + script, "lab"}, args...)...)
	cmd.Env = append(os.Environ(), hostPath, "TMPDIR=/tmp")
	return cmd
}

func (l layers) roots() []string {
	roots := make([]string, len(l))
	for i, dir := range l {
		roots[i] = filepath.Join(dir, "root")
	}
	return roots
}

func (l layers) lowerDirs() string { return strings.Join(l.roots(), ":") }

// sshKey is the private key that the base lets in.
func (l layers) sshKey() string { return filepath.Join(l[len(l)-1], "key") }
