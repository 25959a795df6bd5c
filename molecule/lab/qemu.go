package lab

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxVMs = 2
	// patience is how long a VM may take over one step, on a busy machine that emulates it.
	patience = 5 * time.Minute
	// kernelFlags spare an emulated processor work that no test looks at.
	kernelFlags = "console=ttyS0 quiet panic=-1 mitigations=off tsc=reliable no_timer_check cryptomgr.notests " +
		"init_on_alloc=0 audit=0 security=none systemd.show_status=error systemd.ssh_auto=no"
	hardware = "-nodefaults -no-user-config -no-reboot -display none -serial stdio -m 1536 -device virtio-net-pci,netdev=net,romfile="
	// untilInputCloses is the first process of a PID namespace, so QEMU ends when it does.
	untilInputCloses = `"$@" </dev/null & cat <&0 >/dev/null & wait -n`
)

// startQEMU runs the machine's kernel. The guest can reach nothing, and we can reach its SSH port.
func (m *Machine) startQEMU(more ...string) (err error) {
	if m.slot == nil {
		if m.slot, err = takeSlot(); err != nil {
			return err
		}
	}
	// A reboot keeps the port, so that an inventory stays true.
	if m.Port == 0 {
		if m.Port, err = FreePort(); err != nil {
			return err
		}
	}
	log, err := os.OpenFile(m.path("console"), os.O_CREATE|os.O_TRUNC|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	cpu := "qemu64,+rdrand,+ssse3,+sse4.1,+sse4.2,+popcnt"
	if m.Accelerator == "kvm" {
		cpu = "host"
	}
	cmd := bash(untilInputCloses, slices.Concat([]string{"qemu-system-x86_64"}, strings.Fields(hardware), []string{
		"-accel", m.Accelerator, "-cpu", cpu,
		"-kernel", filepath.Join(m.BootDir, "vmlinux"), "-initrd", filepath.Join(m.BootDir, "initramfs"),
		"-append", kernelFlags + " " + m.Cmdline,
		"-netdev", fmt.Sprintf("user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:%d-:22", m.Port),
		"-monitor", "unix:" + m.path("monitor") + ",server=on,wait=off",
	}, more)...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{m.slot}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	return m.spawn(cmd)
}

func drive(path, format string) []string {
	return []string{"-drive", "if=virtio,cache=unsafe,format=" + format + ",file=" + path}
}

// takeSlot waits until fewer than maxVMs run on this machine, in whatever process.
func takeSlot() (*os.File, error) {
	cache, err := cacheDir()
	if err != nil {
		return nil, err
	}
	// The slow scenarios queue here for a long time.
	const limit = time.Hour
	for try, deadline := 0, time.Now().Add(limit); time.Now().Before(deadline); try++ {
		slot, err := lock(filepath.Join(cache, "vm-slot-"+strconv.Itoa(try%maxVMs)), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return slot, err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil, fmt.Errorf("%d other VMs have been running for %v", maxVMs, limit)
}

// FreePort returns a TCP port on this machine's loopback that nothing holds. It is below the kernel's ephemeral ports,
// so that no connection or other listener is given it before the caller's program has started.
func FreePort() (port int, err error) {
	for range 100 {
		port = 10000 + rand.IntN(20000)
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}

// console is what the guest and QEMU have printed.
func (m *Machine) console() string {
	text, _ := os.ReadFile(m.path("console"))
	return string(text)
}

// await waits for something that a running VM will bring about.
func (m *Machine) await(what string, limit time.Duration, done func() bool) error {
	for deadline := time.Now().Add(limit); ; time.Sleep(50 * time.Millisecond) {
		lastChance := !m.Alive() || time.Now().After(deadline)
		if done() {
			return nil
		}
		if lastChance {
			return fmt.Errorf("%s: waited in vain for %s. Its console:\n%s", m.Name, what, tail(m.console()))
		}
	}
}

func (m *Machine) awaitLine(line string, limit time.Duration) error {
	return m.await(strconv.Quote(line), limit, func() bool { return strings.Contains(m.console(), line) })
}

// monitor gives QEMU commands, and returns its answers once the last one has given the status.
func (m *Machine) monitor(commands ...string) (string, error) {
	conn, err := net.Dial("unix", m.path("monitor"))
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return "", err
	}
	if _, err := fmt.Fprintln(conn, strings.Join(append(commands, "info status"), "\n")); err != nil {
		return "", err
	}
	var said strings.Builder
	lines := bufio.NewScanner(conn)
	for lines.Scan() {
		said.WriteString(lines.Text() + "\n")
		if strings.HasPrefix(lines.Text(), "VM status:") {
			break
		}
	}
	return said.String(), lines.Err()
}

func (m *Machine) running() bool {
	said, _ := m.monitor() // There is no monitor until QEMU has started.
	return strings.Contains(said, "VM status: running")
}

// saveState writes the VM's memory and devices to a file.
func (m *Machine) saveState(path string) error {
	said, err := m.monitor("migrate_set_parameter max-bandwidth 10G", `migrate "exec:cat >`+Quote(path)+`"`)
	if err == nil && !strings.Contains(said, "postmigrate") {
		err = fmt.Errorf("QEMU did not save the VM: %s", tail(said))
	}
	return err
}

// accelerator is kvm only where the kernel is seen to boot on it: nested and paravirtual hosts
// offer a /dev/kvm that cannot run a stock kernel.
func accelerator(bootDir string) (string, error) {
	if _, err := os.Stat("/dev/kvm"); os.IsNotExist(err) {
		return "tcg", nil
	}
	host, err := output(exec.Command("uname", "-a"))
	if err != nil {
		return "", err
	}
	dir, err := Cached("accelerator", []string{bootDir, host}, func(dir string) error {
		probe, verdict := &Machine{Dir: dir, BootDir: bootDir, Accelerator: "kvm"}, "kvm"
		if probe.startQEMU() != nil || probe.awaitLine("lab: no disk", 5*time.Second) != nil {
			verdict = "tcg"
		}
		return errors.Join(probe.halt(), os.WriteFile(filepath.Join(dir, "verdict"), []byte(verdict), 0o644))
	})
	if err != nil {
		return "", err
	}
	verdict, err := os.ReadFile(filepath.Join(dir, "verdict"))
	return string(verdict), err
}
