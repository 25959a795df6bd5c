package ufw

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	ufwconf "kube_netprep/modules/kube_netprep/internal/firewall/ufw"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/program"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const (
	// lockFile is where the runs of the ufw command take turns.
	lockFile = "/run/ufw.lock"
	lockWait = time.Minute
)

// Apply changes our rules. If the kernel rejects the result, it puts the previous files back.
//
// It writes the rules as ufw does and loads them as ufw does, but all at once. The ufw command takes one rule at a time,
// which is minutes for a large cluster, and in an image it would change the firewall of the machine that builds it.
func Apply(change node.FirewallChange) error {
	if change.Live {
		unlock, err := lock()
		if err != nil {
			return err
		}
		defer unlock()
	}
	before := readConfig(hostfs.Host)
	edited, err := before.Edit(change.Add, change.Remove)
	if err != nil {
		return err
	}
	if change.Live {
		if err := os.WriteFile(unloadedMark, nil, 0o644); err != nil {
			return err
		}
	}
	put := func(files map[string]string) error {
		if err := write(files); err != nil || !change.Live {
			return err
		}
		return load(readConfig(hostfs.Host))
	}
	if err = put(edited); err != nil {
		// Where the site's own rules are what the kernel rejects, this fails the same way and the kernel keeps what it had.
		if errBack := put(before.Files); errBack != nil {
			err = fmt.Errorf("%w; the previous configuration does not load either", err)
		}
	}
	_ = os.Remove(unloadedMark)
	return err
}

func write(files map[string]string) error {
	for _, file := range editedFiles {
		current := hostfs.Host.Text(file)
		content, given := files[file]
		if !given {
			content = current
		}
		if content == current && !state.HasDraft(file) {
			continue
		}
		// Configuration management may have put a symlink here, which must stay one.
		target, err := filepath.EvalSymlinks(file)
		if err == nil {
			err = state.WriteFileAs(target, content, hostfs.Host.Stat(file).Mode().Perm())
		}
		if err != nil {
			return fmt.Errorf("writing %s: %w", file, err)
		}
	}
	return nil
}

// load gives the kernel the rules of user.rules, and ours of before.rules. Unlike "ufw reload" it never stops the firewall.
func load(config ufwconf.Config) error {
	ours, _ := config.Openings()
	for _, ipv6 := range []bool{false, true} {
		iptables := "iptables"
		if ipv6 {
			if iptables = "ip6tables"; !config.FiltersIPv6() || !hostfs.Host.Exists("/proc/sys/net/ipv6") {
				continue
			}
		}
		listed, err := program.Run("", iptables, "--wait", "-S", ufwconf.Chain("before", "input", ipv6))
		if err != nil {
			return err
		}
		script := config.Files[ufwconf.File("user", ipv6)] + "\n*filter\n"
		for line := range strings.Lines(listed) {
			if rule, isRule := strings.CutPrefix(line, "-A "); isRule && strings.Contains(rule, ufwconf.Mark) {
				script += "-D " + rule
			}
		}
		for _, o := range ours {
			if ufwconf.IsRaw(o) && o.IPv6 == ipv6 {
				script += "-I " + strings.Join(ufwconf.RawRule(o), " ") + "\n"
			}
		}
		if _, err := program.Run(script+"COMMIT\n", iptables+"-restore", "--wait", "--noflush"); err != nil {
			return err
		}
	}
	return nil
}

func lock() (unlock func(), err error) {
	file, err := os.OpenFile(lockFile, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(lockWait); ; time.Sleep(50 * time.Millisecond) {
		wanted := unix.Flock_t{Type: unix.F_WRLCK}
		if unix.FcntlFlock(file.Fd(), unix.F_SETLK, &wanted) == nil {
			return func() { _ = file.Close() }, nil
		}
		if time.Now().After(deadline) {
			_ = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &wanted)
			return nil, errors.Join(fmt.Errorf("process %d has held %s for %s", wanted.Pid, lockFile, lockWait), file.Close())
		}
	}
}
