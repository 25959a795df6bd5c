package policy

import (
	"fmt"
	"path"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/node"
)

type leftObject struct{ name, reason string }

func (o leftObject) String() string { return o.name + " (" + o.reason + ")" }

// Vet returns the actions that can be taken here, and reports what stands in the way of the others.
func (d *Decision) Vet(actions []node.Action) []node.Action {
	cannotLook := d.Options.Resets() && d.facts.Netfilter.Unreadable != ""
	if !d.facts.System.Privileged && (len(actions) > 0 || cannotLook) {
		d.report(node.NotRoot, "become", "this host needs changes, and the module does not run as root.", "set become: true, or pass -b.")
		return nil
	}
	if d.resetRefused() {
		return nil
	}

	var left []leftObject
	// The state's action precedes the changes that could not be undone without it.
	unrecorded := false
	actions = slices.DeleteFunc(actions, func(action node.Action) bool {
		failure, failed := d.facts.Failures.Of(action.Kind, action.Name)
		switch {
		case action.Object != nil && failed:
			left = append(left, leftObject{action.Name, failure.Reason})
			return true
		case action.Name == node.StateFile:
			writable := d.canReplace(action.Name)
			unrecorded = !writable && d.facts.StateError == ""
			return !writable
		case action.Kind == node.KindFile:
			return !d.canReplace(action.Name) || unrecorded && action.Name == node.SysctlFile
		case action.Kind == node.KindSysctl:
			return action.Before != nil && !d.canWrite(action.Name, *action.After, "") || unrecorded
		}
		return false
	})
	if len(left) > 0 {
		d.report(node.RemovalFailed, left[0].name, "could not remove "+aFew(left)+".",
			"remove the rules that still refer to them, and run again.")
	}
	return actions
}

func (d *Decision) canReplace(file string) bool {
	if file == node.StateFile && d.facts.StateError != "" {
		return false
	}
	reason := d.facts.Files[file].Unwritable
	if failure, failed := d.facts.Failures.Of(node.KindFile, file); failed {
		reason = failure.Reason
	}
	if reason != "" {
		d.report(node.WriteFailed, file, file+" cannot be written: "+reason+".", "make "+path.Dir(file)+" writable, with room to spare, and run again.")
	}
	return reason == ""
}

// ReportUnsettled says that actions were taken and are needed again.
func (d *Decision) ReportUnsettled(actions []node.Action) {
	first := actions[0]
	d.report(node.VerifyFailed, first.Name,
		fmt.Sprintf("%s %s is still wrong after two rounds of changes, so something else on this host undoes them (pending actions: %d).", first.Kind, first.Name, len(actions)),
		"stop the program that manages "+first.Name+", and run again.")
}

// ReportProbeFailure says that the kernel refused a step of the packet test. module is the one at fault, or empty.
func (d *Decision) ReportProbeFailure(step, module string, cause error) {
	message := fmt.Sprintf("the packet test failed at the step %q: %v.", step, cause)
	fix := "look for the cause with dmesg | tail, and boot a kernel with full netfilter support."
	if needed, found := d.module(module); found {
		message += fmt.Sprintf(" That step uses %s (%s), which %s.", module, needed.State, whoNeeds(needed.NeededBy))
		fix = "reinstall the modules of kernel " + d.facts.Kernels.Current.Release + ", or boot a kernel with a working " + module + "."
		if d.facts.System.Container != "" {
			fix = "on the outer host run: modprobe " + module
		}
	}
	d.report(node.VerifyFailed, step, message, fix)
}

// ReportEarlierProbeFailure only warns, since check mode cannot see whether the cause was mended; but the host is not known to be ready.
func (d *Decision) ReportEarlierProbeFailure(step string) {
	d.Unready = true
	d.reportAs(node.Warning, node.VerifyFailed, step, fmt.Sprintf("the last packet test failed at the step %q, and check mode does not test.", step),
		"run without check mode, to test again and see the cause.")
}

// ReportProbeSkipped says that the packet test could not start.
func (d *Decision) ReportProbeSkipped(cause error) {
	d.report(node.VerifySkipped, "network namespace", fmt.Sprintf("the packet test did not run: %v.", cause),
		"run as root with CAP_SYS_ADMIN and CAP_NET_ADMIN, or set verify: never.")
}
