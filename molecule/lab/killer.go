package lab

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// KillAtStep runs the module's command and sends it SIGKILL just before the system call that would be its
// change number n, from 1; with 0 it lets the run end. It describes the calls up to that one.
// strace cannot do this: it counts each call and each thread apart, and Go moves between threads.
func KillAtStep(t testing.TB, cmd *exec.Cmd, n int) (steps []string) {
	t.Helper()
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true, Setpgid: true}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	require.NoError(t, cmd.Start())
	// The loop below takes the exit status. This only frees the pipe.
	defer func() { _ = cmd.Wait() }()

	const (
		options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACEEXEC |
			unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK
		inSystemCall = unix.SIGTRAP | 0x80
	)
	var status unix.WaitStatus
	_, err := unix.Wait4(cmd.Process.Pid, &status, 0, nil)
	require.NoError(t, err)
	require.NoError(t, unix.PtraceSetOptions(cmd.Process.Pid, options))
	require.NoError(t, unix.PtraceSyscall(cmd.Process.Pid, 0))
	for {
		thread, err := unix.Wait4(-cmd.Process.Pid, &status, unix.WALL, nil)
		if err == unix.EINTR {
			continue
		}
		require.NoError(t, err)
		if !status.Stopped() {
			if thread == cmd.Process.Pid {
				return steps
			}
			continue
		}
		signal := status.StopSignal()
		if signal == inSystemCall {
			change := tracee(thread).pendingChange()
			// The kernel starts the write of a forwarding key over while another process changes any link.
			restarted := strings.HasPrefix(change, "write /proc/sys/") && len(steps) > 0 && steps[len(steps)-1] == change
			if change != "" && !restarted {
				if steps = append(steps, change); len(steps) == n {
					if strings.HasPrefix(change, Loading) {
						// The thread is modprobe's, and only in a VM, where the command is the module itself.
						require.NoError(t, cmd.Process.Kill())
					}
					require.NoError(t, unix.Kill(thread, unix.SIGKILL))
				}
			}
		}
		if signal == inSystemCall || signal == unix.SIGTRAP || signal == unix.SIGSTOP {
			signal = 0
		}
		// The thread may have died meanwhile.
		_ = unix.PtraceSyscall(thread, int(signal))
	}
}

// Loading begins the description of a step that loads a kernel module.
const Loading = "load "

// tracee is a thread that is stopped in a system call.
type tracee int

// pendingChange describes the call that a thread of the module or of modprobe is about to make, if it can change the host or report a result.
func (p tracee) pendingChange() string {
	var call struct {
		stage  uint8
		_      [23]byte
		number uint64
		args   [6]uint64
	}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(p), unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0)
	if errno != 0 || call.stage != unix.PTRACE_SYSCALL_INFO_ENTRY {
		return ""
	}
	if call.number == unix.SYS_FINIT_MODULE {
		return Loading + path.Base(p.link(fmt.Sprint("fd/", call.args[0])))
	}
	change := p.describe(call.number, call.args)
	// What the packet test does in its own namespace vanishes with the process.
	if change == "" || path.Base(p.link("exe")) != path.Base(ModulePath) || p.link("ns/net") != p.link("root/proc/1/ns/net") {
		return ""
	}
	return change
}

func (p tracee) describe(number uint64, args [6]uint64) string {
	file := func() string { return p.link(fmt.Sprint("fd/", args[0])) }
	switch number {
	case unix.SYS_WRITE, unix.SYS_PWRITE64, unix.SYS_WRITEV, unix.SYS_FTRUNCATE:
		if args[0] == 1 {
			return "print the result"
		}
		if strings.HasPrefix(file(), "/") {
			return "write " + file()
		}
	case unix.SYS_FCHMOD, unix.SYS_FCHOWN:
		return "set the mode or owner of " + file()
	case unix.SYS_FCHMODAT, unix.SYS_FCHOWNAT:
		return "set the mode or owner of " + p.text(args[1])
	case unix.SYS_OPENAT:
		if args[2]&(unix.O_CREAT|unix.O_TRUNC) != 0 {
			return "create " + p.text(args[1])
		}
	case unix.SYS_MKDIRAT:
		return "create " + p.text(args[1])
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_LINKAT:
		return "replace " + p.text(args[3])
	case unix.SYS_UNLINKAT:
		return "remove " + p.text(args[1])
	case unix.SYS_SENDTO:
		if args[2] < unix.SizeofNlMsghdr {
			// That is the datagram of a test connection.
			return ""
		}
		return p.netlinkChange(args[1])
	case unix.SYS_SENDMSG:
		return p.netlinkChange(p.pointer(p.pointer(args[1] + uint64(unsafe.Offsetof(unix.Msghdr{}.Iov)))))
	}
	return ""
}

var questions = []uint16{
	unix.RTM_GETLINK, unix.RTM_GETROUTE,
	unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_GETGEN, unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_GETRULE, unix.NFNL_SUBSYS_NFTABLES<<8 | unix.NFT_MSG_GETSET,
}

// netlinkChange takes every message for a change, but a dump and the questions.
func (p tracee) netlinkChange(message uint64) string {
	header := p.memory(message, unix.SizeofNlMsghdr)
	kind := binary.NativeEndian.Uint16(header[4:])
	if binary.NativeEndian.Uint16(header[6:])&unix.NLM_F_DUMP == unix.NLM_F_DUMP || slices.Contains(questions, kind) {
		return ""
	}
	return fmt.Sprintf("send netlink message %#x", kind)
}

func (p tracee) link(name string) string {
	target, _ := os.Readlink(fmt.Sprintf("/proc/%d/%s", p, name))
	return target
}

func (p tracee) memory(address uint64, size int) []byte {
	data := make([]byte, size)
	// What lies beyond the mapped memory stays zero.
	_, _ = unix.PtracePeekData(int(p), uintptr(address), data)
	return data
}

func (p tracee) pointer(address uint64) uint64 {
	return binary.NativeEndian.Uint64(p.memory(address, 8))
}

func (p tracee) text(address uint64) string {
	text, _, _ := bytes.Cut(p.memory(address, 128), []byte{0})
	return string(text)
}
