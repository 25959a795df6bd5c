// Package ufw reads ufw's configuration, and keeps our rules in it.
package ufw

import (
	"slices"
	"strings"

	ufwconf "kube_netprep/modules/kube_netprep/internal/firewall/ufw"
	"kube_netprep/modules/kube_netprep/internal/format/conffile"
	"kube_netprep/modules/kube_netprep/internal/host/hostfs"
	"kube_netprep/modules/kube_netprep/internal/host/netdb"
	"kube_netprep/modules/kube_netprep/internal/host/state"
	"kube_netprep/modules/kube_netprep/internal/host/systemd"
	"kube_netprep/modules/kube_netprep/internal/node"
)

const unit = "ufw.service"

// Observe returns nil when ufw is off and holds nothing of ours. It starts no program.
func Observe(r hostfs.Root, kernel node.Netfilter) *node.HostFirewall {
	if !r.Exists(ufwconf.File("user", false)) {
		return nil
	}
	// This stays "yes" when the service is disabled or masked.
	switchedOn := strings.EqualFold(conffile.Variables(r.Text("/etc/ufw/ufw.conf"))["ENABLED"], "yes")
	firewall := &node.HostFirewall{
		Name:    node.UFW,
		Enabled: switchedOn && (systemd.StartsAtBoot(r, unit) || systemd.UnitFile(r, unit) == ""),
		// Stopping ufw deletes this chain, and leaves some others.
		Running: slices.ContainsFunc(kernel.Objects, func(o node.Object) bool { return o.Name == ufwconf.Chain("user", "input", false) }),
	}
	isOn := firewall.Running || firewall.Enabled
	if slices.ContainsFunc(ufwconf.RuleFiles, r.Denied) {
		if !isOn {
			return nil
		}
		firewall.Unreadable, firewall.Denied = "only root may read the rules in /etc/ufw", true
		return firewall
	}

	config := readConfig(r)
	var paths []string
	for _, file := range ufwconf.RuleFiles {
		paths = append(paths, r.Path(file))
	}
	firewall.Ours, firewall.Theirs = config.Openings()
	firewall.Leftovers = slices.ContainsFunc(paths, state.HasDraft)
	if !isOn && len(firewall.Ours) == 0 && !firewall.Leftovers {
		return nil
	}
	firewall.Input, firewall.Forward, firewall.Unwritable = config.Rules("input"), config.Rules("forward"), state.WhyUnwritable(paths...)
	firewall.FiltersOutput = slices.Contains([]string{"DROP", "REJECT"}, strings.ToUpper(config.Defaults["DEFAULT_OUTPUT_POLICY"]))
	if strings.EqualFold(config.Defaults["MANAGE_BUILTINS"], "yes") {
		firewall.ReloadFlushes = &node.Cause{
			Subject: ufwconf.DefaultsFile, Seen: ufwconf.DefaultsFile + " has MANAGE_BUILTINS=yes",
			Fix: "sed -i 's/^MANAGE_BUILTINS=.*/MANAGE_BUILTINS=no/' " + ufwconf.DefaultsFile,
		}
	}
	return firewall
}

func readConfig(r hostfs.Root) ufwconf.Config {
	config := ufwconf.Config{Defaults: conffile.Variables(r.Text(ufwconf.DefaultsFile)), Files: map[string]string{}, Number: netdb.Of(r)}
	for _, file := range ufwconf.RuleFiles {
		config.Files[file] = r.Text(file)
	}
	return config
}
