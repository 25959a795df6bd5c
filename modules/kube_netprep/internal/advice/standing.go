package advice

import (
	"fmt"
	"maps"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/words"
)

func wrongRoot(h host) []node.Finding {
	if !h.Options.Live || !h.facts.System.Chroot {
		return nil
	}
	return one(finding.InChroot, "/", "this root is a chroot, so the running kernel and its settings belong to another system.",
		"set live: false to prepare it as an image.")
}

func unreadFiles(h host) []node.Finding {
	fix := "run as root: set become: true."
	if h.facts.System.Privileged {
		fix = "make it smaller than 16 MiB, and readable by root."
	}
	return lists.Map(slices.Sorted(maps.Keys(h.facts.Unread)), func(name string) node.Finding {
		return finding.New(finding.NotChecked, name, name+" was not checked in full: "+h.facts.Unread[name]+".", fix)
	})
}

func unusableRecord(h host) []node.Finding {
	if h.facts.RecordError == "" {
		return nil
	}
	return one(finding.StateUnreadable, node.StateFile, node.StateFile+" cannot be used: "+h.facts.RecordError+". It was left as it is.",
		"if a newer kube_netprep wrote it, use that release. Otherwise restore it from a backup, or give up the original "+
			"sysctl values that it holds with: mv "+node.StateFile+" /var/tmp/kube_netprep-state.json")
}

// NodeInUse refuses a reset while Kubernetes runs on the host, unless it is forced.
func NodeInUse(needs *profile.Profile, facts *node.Facts) []node.Finding {
	if !needs.Options.Resets() || !needs.InUse || needs.Options.Force {
		return nil
	}
	processes := facts.Kubernetes.Processes
	names := lists.Map(processes, func(p node.Process) string { return fmt.Sprintf("%s (pid %d)", p.Name, p.PID) })
	subject := "pods"
	if len(processes) > 0 {
		subject = processes[0].Name
	} else {
		names = []string{"the pod on interface " + facts.Kubernetes.Pods[0]}
	}
	installer := needs.Installer
	if running, found := lists.Find(catalog.Installers, func(i catalog.Installer) bool {
		return slices.ContainsFunc(processes, func(p node.Process) bool { return p.Name == i.Name })
	}); found {
		installer = running
	}
	return one(finding.NodeInUse, subject, "this node is in use by "+words.And(names)+", and a reset would cut off its Services.",
		"drain the node and stop these first, for example with "+installer.Leave+"; or set force: true.")
}

// MaskedBootServices names the services that would not apply our boot files, of which owned holds the lines.
func MaskedBootServices(facts *node.Facts, owned node.OwnedList) (findings []node.Finding) {
	// Container images mask them, and are seldom booted twice.
	inContainer := facts.System.Container != ""
	for _, unit := range facts.System.MaskedUnits {
		file, kind := node.SysctlFile, node.KindSysctl
		if unit == node.ModulesUnit {
			file, kind = node.ModulesFile, node.KindModule
		}
		masked := finding.New(finding.BootServiceMasked, unit, unit+" is masked, so a boot would not apply "+file+".", "systemctl unmask "+unit)
		switch {
		case len(owned.Of(kind)) == 0:
		case !inContainer:
			findings = append(findings, masked)
		case kind == node.KindSysctl:
			findings = append(findings, masked.As(node.Warning))
		}
	}
	return findings
}
