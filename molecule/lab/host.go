package lab

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Host is a machine that belongs to a test. Its methods fail the test, unless they return an error.
type Host struct {
	*Machine
	t testing.TB
}

// Option changes how a host is made.
type Option func(*Config)

// With installs cached layers: "python", "tools", "managers", "kernel", or any Debian package by its name.
// A name such as "containernetworking-plugins/forky" takes the package from another suite.
func With(layers ...string) Option {
	return func(c *Config) { c.Layers = append(c.Layers, layers...) }
}

// Suite builds a node's whole root from another Debian release, such as "bullseye" or "forky".
func Suite(name string) Option {
	return func(c *Config) { c.Suite = name }
}

// Named sets the host's name in an inventory. It is "node" otherwise.
func Named(name string) Option {
	return func(c *Config) { c.Name = name }
}

// Kernel boots a VM with the kernel of another suite, such as "linux-image-amd64/bullseye".
func Kernel(name string) Option {
	return func(c *Config) { c.Kernel = name }
}

// Cmdline adds to a VM's kernel command line, at the cost of a boot.
func Cmdline(words string) Option {
	return func(c *Config) { c.Cmdline = words }
}

// RootOf boots a VM from a copy of the files of a node, which must have the "kernel" layer.
func RootOf(node *Host) Option {
	return func(c *Config) { c.RootOf, c.Layers = node.Machine, node.Layers }
}

// Node starts a namespace node that ends with the test.
func Node(t testing.TB, options ...Option) *Host {
	t.Helper()
	return newHost(t, Config{}, options)
}

// VM starts a virtual machine with Debian's kernel that ends with the test. It waits while two others run.
func VM(t testing.TB, options ...Option) *Host {
	t.Helper()
	return newHost(t, Config{VM: true}, options)
}

// NeedRoot skips a test that makes hosts or installs programs, unless it runs as root and without -short.
// Node, VM and Tool call it.
func NeedRoot(t testing.TB) {
	t.Helper()
	if testing.Testing() && testing.Short() || os.Geteuid() != 0 {
		t.Skip("this is no unit test: run make test as root")
	}
}

func newHost(t testing.TB, config Config, options []Option) *Host {
	t.Helper()
	NeedRoot(t)
	config.Name = "node"
	for _, option := range options {
		option(&config)
	}
	m, err := Start(config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Stop()) })
	return &Host{Machine: m, t: t}
}

// For returns the machine as a host of a test, which does not stop it.
func (m *Machine) For(t testing.TB) *Host {
	return &Host{Machine: m, t: t}
}

// Try runs a script under sh -e as root, and returns its standard output without the white space
// around it. The error carries both streams.
func (h *Host) Try(script string) (string, error) {
	out, err := output(h.Command("sh", "-ec", script))
	return strings.TrimSpace(out), err
}

// Sh is Try for a script that must succeed.
func (h *Host) Sh(script string) string {
	h.t.Helper()
	out, err := h.Try(script)
	require.NoError(h.t, err, script)
	return out
}

// ReadFile returns a file's exact content.
func (h *Host) ReadFile(path string) string {
	h.t.Helper()
	content, err := output(h.Command("cat", path))
	require.NoError(h.t, err)
	return content
}

// WriteFile writes a file and the folders above it. One that starts with #! can be run.
func (h *Host) WriteFile(path, content string) {
	h.t.Helper()
	mode := "644"
	if strings.HasPrefix(content, "#!") {
		mode = "755"
	}
	require.NoError(h.t, h.upload(strings.NewReader(content), path, mode))
}

// Put copies a program from this machine.
func (h *Host) Put(local, remote string) {
	h.t.Helper()
	file, err := os.Open(local)
	require.NoError(h.t, err)
	defer func() { _ = file.Close() }()
	require.NoError(h.t, h.upload(file, remote, "755"))
}

func (h *Host) upload(content io.Reader, path, mode string) error {
	cmd := h.Command("sh", "-ec", `mkdir -p "$1"; cat >"$2"; chmod "$3" "$2"`, "sh", filepath.Dir(path), path, mode)
	cmd.Stdin = content
	_, err := output(cmd)
	return err
}

// Fingerprint is equal for equal hosts. See Machine.Fingerprint.
func (h *Host) Fingerprint() string {
	h.t.Helper()
	fingerprint, err := h.Machine.Fingerprint()
	require.NoError(h.t, err)
	return fingerprint
}

// Reboot restarts the host and waits for it. A node gets new namespaces and runs systemd-sysctl.
func (h *Host) Reboot() {
	h.t.Helper()
	require.NoError(h.t, h.Machine.Reboot())
}

// Inventory returns the path of an Ansible inventory of the hosts, which holds until a node reboots.
func Inventory(t testing.TB, hosts ...*Host) string {
	t.Helper()
	machines := make([]*Machine, len(hosts))
	for i, h := range hosts {
		machines[i] = h.Machine
	}
	path := filepath.Join(t.TempDir(), "inventory.yml")
	require.NoError(t, WriteInventory(path, machines...))
	return path
}

// Tool returns the folder with the programs of a pinned tool. scripts/tool lists the names.
func Tool(t testing.TB, name string) string {
	t.Helper()
	NeedRoot(t)
	dir, err := script("tool", name)
	require.NoError(t, err)
	return dir
}
