package lab

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

var (
	//go:embed scripts/boot.sh
	bootScript string
	//go:embed scripts/disk.sh
	diskScript string
)

func (m *Machine) startVM() error {
	if err := m.prepareBoot(); err != nil {
		return err
	}
	if m.RootOf != nil {
		if err := makeDisk(m.path("image"), m.RootOf.path("upper")+":"+m.Stack.lowerDirs()); err != nil {
			return err
		}
		return errors.Join(m.branchDisk(m.path("image")), m.boot())
	}
	snapshot, err := m.snapshot()
	if err != nil {
		return err
	}
	if err := m.branchDisk(filepath.Join(snapshot, "image")); err != nil {
		return err
	}
	if m.Cmdline != "" {
		return m.boot()
	}
	return m.restore(filepath.Join(snapshot, "state"))
}

func (m *Machine) prepareBoot() error {
	kernel, err := buildLayers(usualSuite, m.kernelLayers())
	if err != nil {
		return err
	}
	m.BootDir, err = Cached("boot", append([]string{bootScript}, kernel...), func(dir string) error {
		_, err := output(privateMounts(bootScript, dir, kernel.lowerDirs()))
		return err
	})
	if err == nil {
		m.Accelerator, err = accelerator(m.BootDir)
	}
	return err
}

// kernelLayers hold the kernel that the VM boots, which is the one that was installed last.
func (c Config) kernelLayers() []string {
	if c.Kernel == "" {
		return []string{kernelLayer}
	}
	return []string{kernelLayer, c.Kernel}
}

func makeDisk(image, lowerDirs string) error {
	_, err := output(privateMounts(diskScript, image, lowerDirs))
	return err
}

// branchDisk gives the VM a disk of its own that starts out as the image.
func (m *Machine) branchDisk(image string) error {
	_, err := output(exec.Command("qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", image, m.path("disk")))
	return err
}

// snapshot returns a folder with the disk image and the state of a VM that has just booted.
func (m *Machine) snapshot() (string, error) {
	version, err := output(exec.Command("qemu-system-x86_64", "--version"))
	if err != nil {
		return "", err
	}
	inputs := slices.Concat([]string{diskScript, version, kernelFlags, hardware, m.BootDir, m.Accelerator}, m.Stack)
	return Cached("snapshot", inputs, func(dir string) (err error) {
		first := &Machine{Config: Config{Name: m.Name, VM: true}, Dir: m.Dir, Stack: m.Stack, BootDir: m.BootDir, Accelerator: m.Accelerator}
		defer func() { err = errors.Join(err, first.halt()) }()

		image := filepath.Join(dir, "image")
		if err := makeDisk(image, m.Stack.lowerDirs()); err != nil {
			return err
		}
		if err := first.bootFrom(drive(image, "raw")); err != nil {
			return err
		}
		if _, err := output(first.Command("sync")); err != nil {
			return err
		}
		if _, err := output(first.SSH("-O", "exit")); err != nil {
			return err
		}
		return first.saveState(filepath.Join(dir, "state"))
	})
}

func (m *Machine) boot() error { return m.bootFrom(drive(m.path("disk"), "qcow2")) }

func (m *Machine) bootFrom(drive []string) error {
	if err := m.startQEMU(drive...); err != nil {
		return err
	}
	if err := m.awaitLine("lab: ready", patience); err != nil {
		return err
	}
	return m.connect()
}

func (m *Machine) restore(state string) error {
	if err := m.startQEMU(append(drive(m.path("disk"), "qcow2"), "-incoming", "exec:cat "+Quote(state))...); err != nil {
		return err
	}
	if err := m.await("the snapshot to load", patience, m.running); err != nil {
		return err
	}
	if err := m.connect(); err != nil {
		return err
	}
	// The clock stood still in the snapshot.
	_, err := output(m.Command("date", "--set", fmt.Sprintf("@%d", time.Now().Unix()+1)))
	return err
}

// connect opens the one connection that all commands share. It ends with the VM.
func (m *Machine) connect() error {
	if err := os.RemoveAll(m.path("ssh")); err != nil {
		return err
	}
	// Its errors go to the console's log, since the process that stays behind would hold a pipe open.
	if err := m.SSH("-M", "-N", "-f", "-E", m.path("console")).Run(); err != nil {
		return fmt.Errorf("ssh to %s: %w\n%s", m.Name, err, tail(m.console()))
	}
	return nil
}

// SSH prepares an ssh command, with the given flags, over the VM's shared connection.
func (m *Machine) SSH(flags ...string) *exec.Cmd {
	shared := []string{"-S", m.path("ssh"), "-o", "BatchMode=yes", "-o", "ConnectTimeout=120"}
	return exec.Command("ssh", slices.Concat(m.sshOptions(), shared, flags, []string{"root@" + m.Name})...)
}

func (m *Machine) rebootVM() error {
	// QEMU ends where the guest would restart. The connection may drop before the command answers.
	_ = m.Command("systemctl", "reboot").Run()
	if err := m.await("it to shut down", patience, func() bool { return !m.Alive() }); err != nil {
		return err
	}
	return errors.Join(m.kill(), m.boot())
}

// touchedOnVM goes by the time of change, which no program can set.
func (m *Machine) touchedOnVM() ([]string, error) {
	built, err := os.Stat(doneMark(m.Stack[0]))
	if err != nil {
		return nil, err
	}
	since := fmt.Sprintf("@%d", built.ModTime().Unix())
	out, err := output(m.Command("find", "/", "-xdev", "-ignore_readdir_race", "-newerct", since, "-print0"))
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}
