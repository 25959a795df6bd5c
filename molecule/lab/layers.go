package lab

import (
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

const kernelLayer = "kernel"

// namedLayers lists the packages of each layer. Any other name stands for that one Debian package.
var namedLayers = map[string][]string{
	kernelLayer: {"linux-image-amd64", "linux-sysctl-defaults", "tiny-initramfs", "busybox-static", "zstd"},
	"python":    {"python3", "python3-apt"},
	"tools":     {"ipvsadm", "nftables", "iptables", "ipset", "conntrack"},
	"managers":  {"dnf", "zypper", "pacman-package-manager", "makepkg", "rpm", "createrepo-c"},
}

// layers are the cached folders that make up a root, the topmost first.
type layers []string

// buildLayers stacks the named layers on the base. Each is built on those below it, since they
// share one package database.
func buildLayers(names []string) (layers, error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	// The kernel goes lowest, where all VMs share it.
	if i := slices.Index(names, kernelLayer); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, kernelLayer)
	}
	stack, err := layers{}.push("base", nil)
	for _, name := range names {
		if err != nil {
			break
		}
		packages, named := namedLayers[name]
		if !named {
			packages = []string{name}
		}
		stack, err = stack.push(name, packages)
	}
	return stack, err
}

func (l layers) push(name string, packages []string) (layers, error) {
	dir, err := cached(name, slices.Concat([]string{layerScript}, l, packages), func(dir string) error {
		_, err := output(privateMounts(layerScript, append([]string{dir, l.lowerDirs()}, packages...)...))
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
