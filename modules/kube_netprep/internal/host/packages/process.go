package packages

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// grace is how long an interrupted manager has to give back its lock.
const grace = 2 * time.Second

// outcome is how a program ended.
type outcome struct {
	program string
	// output holds both streams.
	output string
	err    error
}

// failed reports whether the program ended badly, other than with one of the harmless exit codes.
func (o outcome) failed(harmless ...int) bool {
	exit, exited := errors.AsType[*exec.ExitError](o.err)
	return o.err != nil && (!exited || !slices.Contains(harmless, exit.ExitCode()))
}

func (o outcome) String() string {
	switch said := lastLines(o.output); {
	case said != "":
		return o.program + ": " + said
	case o.err != nil:
		return o.program + ": " + o.err.Error()
	}
	return o.program + " printed nothing"
}

// run starts a program in a session of its own, with no input. It writes to a file in memory,
// since a pipe would break with our death. A context that can end interrupts the program, and so
// does our death, unless it has changed its user, as apt does to download. With any other context
// the program runs to its end, whatever becomes of us.
func (m manager) run(ctx context.Context, argv []string) outcome {
	result := outcome{program: argv[0]}
	path := root("/").find(argv[0])
	if path == "" {
		result.err = exec.ErrNotFound
		return result
	}
	fd, err := unix.MemfdCreate("kube_netprep", unix.MFD_CLOEXEC)
	if err != nil {
		result.err = fmt.Errorf("making a file for its output: %w", err)
		return result
	}
	log := os.NewFile(uintptr(fd), "log")
	defer func() { _ = log.Close() }()

	cmd := exec.CommandContext(ctx, path, argv[1:]...)
	cmd.Dir, cmd.Env = "/", environment(m.env)
	// An empty pipe, because a chroot may have no /dev/null.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(""), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if ctx.Done() != nil {
		// SIGINT is the signal on which pacman removes its lock file.
		cmd.SysProcAttr.Pdeathsig = syscall.SIGINT
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
		cmd.WaitDelay = grace
	}
	gaveUp := false
	if result.err = cmd.Start(); result.err == nil {
		gaveUp, result.err = m.wait(cmd, log)
	}
	if result.err != nil && ctx.Err() != nil && cmd.Process != nil {
		// Its download helpers may have outlived it.
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	}

	result.output, err = readLog(log)
	if m.waits != "" {
		// The notice quotes the holder's command line, which may hold a password.
		result.output = m.waits.compile().ReplaceAllString(result.output, "")
	}
	if gaveUp && result.err != nil {
		result.output = lockedByAnother
	}
	if result.err == nil {
		result.err = err
	}
	return result
}

// wait interrupts a manager whose last words are that it waits for a lock. It would wait without limit, and has changed
// nothing yet, so it is treated like the managers that give up at once.
func (m manager) wait(cmd *exec.Cmd, log *os.File) (gaveUp bool, err error) {
	if m.waits == "" {
		return false, cmd.Wait()
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	stillWaiting := (m.waits + `\s*\z`).compile()
	for {
		select {
		case err := <-ended:
			return gaveUp, err
		case <-time.After(lockPoll):
			if output, _ := readLog(log); stillWaiting.MatchString(output) {
				gaveUp = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) == nil || gaveUp
			}
		}
	}
}

// readLog returns the output so far, without colours and without the spaces that fill the lines of a table.
func readLog(log *os.File) (string, error) {
	const limit = 32 << 20
	output, err := io.ReadAll(io.NewSectionReader(log, 0, limit))
	plain := pattern("\x1b\\[[0-9;]*[A-Za-z]|\r").compile().ReplaceAllString(string(output), "")
	return pattern(`[ \t]+$`).compile().ReplaceAllString(plain, ""), err
}

// environment is ours, proxy settings included, with messages in English and the system's folders on PATH.
func environment(extra []string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "LC_") || strings.HasPrefix(setting, "LANGUAGE=")
	})
	return slices.Concat(inherited, []string{"LC_ALL=C", "LANG=C", "PATH=" + strings.Join(searchPath(), ":")}, extra)
}
