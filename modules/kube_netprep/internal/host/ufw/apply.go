package ufw

import (
	"errors"
	"fmt"
	"path/filepath"

	ufwconf "kube_netprep/modules/kube_netprep/internal/firewall/ufw"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/program"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// Apply changes our rules. If the kernel rejects the result, it puts the previous files back.
//
// It writes the rules as ufw does, but all at once. The ufw command takes one rule at a time, which is minutes for a
// large cluster, and in an image it would change the firewall of the machine that builds it.
func Apply(change node.FirewallChange) error {
	if change.Live {
		unlock, err := lock()
		if err != nil {
			return err
		}
		defer unlock()
	}
	before := readConfig(hostfs.Host)
	// The files hold each of our rules for as long as the kernel does, so that a run that is killed leaves none unlisted.
	err := edit(change.Add, nil)
	if err == nil && change.Live {
		err = load(before, change)
	}
	if err != nil {
		return errors.Join(err, write(before.Files))
	}
	return edit(nil, change.Remove)
}

func edit(add, remove []node.Opening) error {
	edited, err := readConfig(hostfs.Host).Edit(add, remove)
	if err != nil {
		return err
	}
	return write(edited)
}

func write(files map[string]string) error {
	for _, usual := range ufwconf.RuleFiles {
		file := located(hostfs.Host, usual)
		current := hostfs.Host.Text(file)
		content, given := files[usual]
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

// load changes our own rules in the kernel, and no other. Loading the files would also put into force whatever the site
// has edited there and not loaded yet, and drop the rules that are only in the kernel.
func load(config ufwconf.Config, change node.FirewallChange) error {
	scripts := map[string]string{}
	for _, ipv6 := range []bool{false, true} {
		iptables := "iptables"
		if ipv6 {
			if iptables = "ip6tables"; !config.FiltersIPv6() || !hostfs.Host.Exists("/proc/sys/net/ipv6") {
				continue
			}
		}
		// Our rules would be gone after a boot at which ufw cannot load the file.
		if _, err := program.Run(hostfs.Host.Text(located(hostfs.Host, ufwconf.File("user", ipv6))), iptables+"-restore", "--wait", "--noflush", "--test"); err != nil {
			return err
		}
		listed, err := program.Run("", iptables, "--wait", "-S")
		if err != nil {
			return err
		}
		scripts[iptables] = config.Script(listed, change, ipv6)
	}
	for iptables, script := range scripts {
		if _, err := program.Run(script, iptables+"-restore", "--wait", "--noflush"); err != nil {
			return err
		}
	}
	return nil
}
