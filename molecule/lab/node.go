package lab

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
)

//go:embed scripts/node.sh
var nodeScript string

func (m *Machine) startNode() error {
	if err := loadSharedModules(); err != nil {
		return err
	}
	cgroup, err := m.makeCgroup()
	if err != nil {
		return err
	}
	printed, printer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = printed.Close() }()

	cmd := bash(nodeScript, m.Dir, m.Stack.lowerDirs(), m.Name, cgroup)
	cmd.Env = []string{hostPath}
	cmd.Stdout, cmd.Stderr = printer, printer
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	if err := errors.Join(m.spawn(cmd), printer.Close()); err != nil {
		return err
	}
	said, err := io.ReadAll(printed)
	if err != nil {
		return err
	}
	if !strings.HasSuffix(string(said), "ready\n") {
		return fmt.Errorf("node %s did not start: %s", m.Name, said)
	}
	return m.plugIn()
}

// rebootNode does what a boot does to a node: its processes, mounts and network state are gone, and
// systemd applies the sysctl files.
func (m *Machine) rebootNode() error {
	if err := m.kill(); err != nil {
		return err
	}
	if err := m.startNode(); err != nil {
		return err
	}
	_, err := output(m.Command("/lib/systemd/systemd-sysctl", "--prefix=/net"))
	return err
}

// enter is the command that runs the words after it on a node. Its root lacks the capabilities that would reach past its
// namespaces to this machine's modules, clock and hardware.
func (m *Machine) enter() []string {
	return []string{
		"setpriv", "--bounding-set=-sys_module,-sys_time,-sys_boot,-sys_rawio",
		"nsenter", "--target", strconv.Itoa(m.PID), "--mount", "--net", "--pid", "--uts", "--ipc", "--",
	}
}
