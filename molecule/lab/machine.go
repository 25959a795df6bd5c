package lab

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Config says what kind of machine to start.
type Config struct {
	Name string
	// Layers are names of cached layers, or of Debian packages, to have installed.
	Layers []string
	// Files are folders from Cached. What each has under root/ lies on top of a node's layers.
	Files []string
	// Cgroup gives a node a cgroup2 subtree of its own at /sys/fs/cgroup, with no controller.
	Cgroup bool
	// Suite is the Debian release of a node's whole root. It is Debian 13 otherwise.
	Suite string
	VM    bool
	// Kernel is the package of a VM's kernel, as PACKAGE/SUITE. It is Debian 13's otherwise.
	Kernel string
	// Cmdline is added to a VM's kernel command line, at each boot.
	Cmdline string
	// RootOf is a node whose files a VM boots from.
	RootOf *Machine `json:"-"`
	// Uplink is a node's eth0. A VM has QEMU's.
	Uplink Uplink
	// Detached machines outlive this process.
	Detached bool
}

// Machine is a running node or VM. Tests use it through a Host.
type Machine struct {
	Config
	// Dir holds all that the machine writes, and goes when it stops.
	Dir   string
	Stack layers
	// PID is the node's first process, or the one that holds QEMU. Started tells it from a later process with that number.
	PID     int
	Started string

	// A VM has a kernel to boot, tcg or kvm to run it, and a port on loopback for SSH.
	BootDir     string
	Accelerator string
	Port        int

	// installed guards the one upload of the module.
	installed sync.Once
	// slot is a VM's turn to run.
	slot *os.File
	// lifeline is a pipe whose closing, also by our death, ends the machine.
	lifeline *os.File
}

// Start starts a machine, and builds its root first if that is not cached.
func Start(config Config) (*Machine, error) {
	group := "node"
	if config.VM {
		group = "vm"
		config.Layers = slices.Concat(config.Layers, config.kernelLayers())
	}
	if _, err := script("need", group); err != nil {
		return nil, err
	}
	stack, err := buildLayers(config.Suite, config.Layers)
	if err != nil {
		return nil, err
	}
	return startOn(slices.Concat(layers(config.Files), stack), config)
}

// resolverScript gives a host a name server on the test network, as any healthy host has one, and keeps programs from
// asking it. A test of DNS starts a server of its own, and writes both files again.
const resolverScript = `[ -d /opt/lab ]
echo nameserver 192.0.2.53 >/etc/resolv.conf
sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf`

func startOn(stack layers, config Config) (*Machine, error) {
	start := (*Machine).startNode
	if config.VM {
		start = (*Machine).startVM
	}
	dir, err := makeDir(config.Detached)
	if err != nil {
		return nil, err
	}
	m := &Machine{Config: config, Dir: dir, Stack: stack}
	if err := start(m); err != nil {
		return nil, errors.Join(err, m.Stop())
	}
	if _, err := output(m.Command("sh", "-ec", resolverScript)); err != nil {
		return nil, errors.Join(err, m.Stop())
	}
	return m, nil
}

// makeDir makes a machine's folder, and removes those of tests that were killed before they could.
func makeDir(detached bool) (string, error) {
	// Not TMPDIR: the path of an SSH control socket must be short.
	const parent, ofProcess = "/var/tmp", "kube_netprep-pid%d-"
	entries, err := os.ReadDir(parent)
	if err != nil {
		return "", err
	}
	for _, entry := range entries {
		var owner int
		if _, err := fmt.Sscanf(entry.Name(), ofProcess, &owner); err == nil && startTime(owner) == "" {
			// Another process may be at it too.
			_ = removeCgroup(entry.Name())
			_ = os.RemoveAll(filepath.Join(parent, entry.Name()))
		}
	}
	if detached {
		return os.MkdirTemp(parent, "kube_netprep-host-")
	}
	return os.MkdirTemp(parent, fmt.Sprintf(ofProcess, os.Getpid()))
}

// Command prepares a program to run on the machine as root, with a plain environment.
func (m *Machine) Command(argv ...string) *exec.Cmd {
	if m.VM {
		cmd := m.SSH()
		cmd.Args = append(cmd.Args, hostPath+" exec "+Quote(argv...))
		return cmd
	}
	argv = append(m.enter(), argv...)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{hostPath, "HOME=/root"}
	return cmd
}

// Reboot restarts the machine with its files as they are.
func (m *Machine) Reboot() error {
	if m.VM {
		return m.rebootVM()
	}
	return m.rebootNode()
}

// Stop ends the machine and removes its files.
func (m *Machine) Stop() error {
	err := errors.Join(m.halt(), removeCgroup(filepath.Base(m.Dir)), os.RemoveAll(m.Dir))
	if m.Uplink.ownsFar() {
		err = errors.Join(err, m.Uplink.Far.Stop())
	}
	return err
}

func (m *Machine) halt() error {
	if m.slot != nil {
		defer func() { _ = m.slot.Close() }()
	}
	return m.kill()
}

// spawn starts the machine's process, with the lifeline as its input.
func (m *Machine) spawn(cmd *exec.Cmd) error {
	input, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	cmd.Stdin, m.lifeline = input, lifeline
	cmd.SysProcAttr.Setsid = true
	if m.Detached {
		cmd.ExtraFiles = append(cmd.ExtraFiles, lifeline)
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	m.PID = cmd.Process.Pid
	m.Started = startTime(m.PID)
	go func() { _ = cmd.Wait() }()
	return nil
}

// Alive reports whether the machine's process still runs.
func (m *Machine) Alive() bool { return m.Started != "" && startTime(m.PID) == m.Started }

func (m *Machine) kill() error {
	if m.lifeline != nil {
		_ = m.lifeline.Close()
	}
	if m.Alive() {
		_ = syscall.Kill(m.PID, syscall.SIGKILL)
	}
	for deadline := time.Now().Add(time.Minute); m.Alive(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("process %d of %s does not end", m.PID, m.Name)
		}
	}
	return nil
}

// startTime is empty for a process that has ended.
func startTime(pid int) string {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return ""
	}
	const state, started = 0, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= started || fields[state] == "Z" {
		return ""
	}
	return fields[started]
}

func (m *Machine) path(name string) string { return filepath.Join(m.Dir, name) }

// Save records a detached machine, so that another process can Load it.
func (m *Machine) Save(path string) error {
	record, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return os.WriteFile(path, record, 0o644)
}

// Load reads what Save wrote.
func Load(path string) (*Machine, error) {
	record, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	m := &Machine{}
	return m, json.Unmarshal(record, m)
}
