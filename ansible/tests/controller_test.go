// Package tests_test drives the collection, the role and the bare module with real Ansible.
package tests_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"kube_netprep/molecule/lab"
)

const (
	oldest = "2.15"
	stable = "2.20"
	// newest is whatever Debian testing has.
	newest = "newest"

	cache = "/var/cache/kube_netprep"
	// cachedBinary is a pattern for the shell.
	cachedBinary = cache + "/[0-9a-f]*"
	nodeCommand  = cache + "/kube_netprep"
	bootFile     = "/etc/sysctl.d/zz-kube_netprep.conf"
	// prepareTask is the role's task that runs the module.
	prepareTask = "Prepare the host for Kubernetes networking"
)

var repo, scratch string

func TestMain(m *testing.M) {
	var err error
	if repo, err = lab.RepoRoot(); err == nil {
		scratch, err = os.MkdirTemp("", "kube_netprep-ansible-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := m.Run()
	_ = os.RemoveAll(scratch)
	os.Exit(status)
}

// sh runs a program of this machine in the repository, and returns its standard output.
func sh(t *testing.T, argv ...string) string {
	t.Helper()
	out, err := try(argv...)
	require.NoError(t, err)
	return out
}

func try(argv ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stderr = repo, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w\n%s%s", argv, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

var tarball = sync.OnceValues(func() (string, error) { return try("scripts/dist", filepath.Join(scratch, "dist")) })

// controller is one version of Ansible with a home of its own, outside the checkout.
type controller struct {
	t         *testing.T
	bin, home string
	inventory []string
	env       []string
}

// bare returns a controller that has nothing of ours, and no Go.
func bare(t *testing.T, version string, hosts ...*lab.Host) controller {
	t.Helper()
	c := controller{t: t, bin: lab.Tool(t, "ansible-"+version), home: t.TempDir()}
	c.env = []string{
		"PATH=" + c.bin + ":/usr/bin:/bin:/usr/sbin:/sbin", "HOME=" + c.home, "LC_ALL=C.UTF-8",
		"ANSIBLE_PIPELINING=true", "ANSIBLE_LOAD_CALLBACK_PLUGINS=true",
		"ANSIBLE_CALLBACK_PLUGINS=" + filepath.Join(repo, "ansible/tests/testdata/callback_plugins"),
	}
	if len(hosts) > 0 {
		c.inventory = []string{lab.Inventory(t, hosts...)}
	}
	return c
}

// installed returns a controller that has the collection from the tarball.
func installed(t *testing.T, version string, hosts ...*lab.Host) controller {
	t.Helper()
	c := bare(t, version, hosts...)
	file, err := tarball()
	require.NoError(t, err)
	c.run("ansible-galaxy", "collection", "install", "--offline", file).Succeeded()
	return c
}

func (c controller) collection() string {
	return filepath.Join(c.home, ".ansible/collections/ansible_collections/kube_netprep/node")
}

func (c controller) in(t *testing.T) controller {
	c.t = t
	return c
}

func (c controller) with(env ...string) controller {
	c.env = slices.Concat(c.env, env)
	return c
}

// withGo gives the controller this process's Go, with its caches and settings.
func (c controller) withGo() controller {
	var settings map[string]string
	require.NoError(c.t, json.Unmarshal([]byte(sh(c.t, "go", "env", "-json", "GOROOT", "GOCACHE", "GOMODCACHE", "GOPROXY")), &settings))
	for name, value := range settings {
		c = c.with(name + "=" + value)
	}
	return c.with(c.env[0] + ":" + settings["GOROOT"] + "/bin")
}

// grouped adds an inventory in INI format.
func (c controller) grouped(text string) controller {
	c.inventory = slices.Concat(c.inventory, []string{c.write(filepath.Join(c.t.TempDir(), "groups"), text)})
	return c
}

func (c controller) write(path, text string) string {
	c.t.Helper()
	require.NoError(c.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(c.t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// play runs one play on all hosts, as root. The text is the rest of the play, at the left margin.
func (c controller) play(text string, args ...string) lab.Outcome {
	c.t.Helper()
	text = "- hosts: all\n  gather_facts: false\n  become: true" + strings.ReplaceAll("\n"+text, "\n", "\n  ")
	return c.playbook(c.write(filepath.Join(c.t.TempDir(), "play.yml"), text), args...)
}

func (c controller) playbook(name string, args ...string) lab.Outcome {
	c.t.Helper()
	return c.run("ansible-playbook", slices.Concat(c.inventoryArgs(), args, []string{name})...)
}

func (c controller) adHoc(module, options string, args ...string) lab.Outcome {
	c.t.Helper()
	return c.run("ansible", slices.Concat(c.inventoryArgs(), []string{"all", "-b", "-m", module, "-a", options}, args)...)
}

func (c controller) inventoryArgs() (args []string) {
	for _, source := range c.inventory {
		args = append(args, "-i", source)
	}
	return args
}

// run runs one of Ansible's programs.
func (c controller) run(program string, args ...string) lab.Outcome {
	c.t.Helper()
	return c.execute(filepath.Join(c.bin, program), args...)
}

func (c controller) execute(path string, args ...string) lab.Outcome {
	c.t.Helper()
	// A play that hangs then fails its own test, with its output.
	ctx, cancel := context.WithTimeout(c.t.Context(), 15*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.WaitDelay = 10 * time.Second
	cmd.Dir, cmd.Env = c.home, c.env
	o := lab.RunAnsible(c.t, cmd)
	// Mitogen and the stock modules of other collections have warnings of their own.
	if !strings.HasSuffix(c.bin, "collections/bin") && !strings.HasSuffix(c.bin, "mitogen/bin") {
		assert.NotContains(c.t, o.Output, "DEPRECATION WARNING")
	}
	return o
}

// node starts a node that has the tools and no Python.
func node(t *testing.T, name string) *lab.Host {
	t.Helper()
	return lab.Node(t, lab.Named(name), lab.With("tools"))
}

func exists(h *lab.Host, path string) bool {
	_, err := h.Try("test -e " + lab.Quote(path))
	return err == nil
}

// onVersions runs a parallel subtest for each version. The full tests use every version throughout.
func onVersions(t *testing.T, test func(t *testing.T, version string), versions ...string) {
	if full {
		versions = allVersions
	}
	onExactly(t, test, versions...)
}

func onExactly(t *testing.T, test func(t *testing.T, version string), versions ...string) {
	t.Parallel()
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

var allVersions = []string{oldest, "2.17", "2.19", stable, newest}
