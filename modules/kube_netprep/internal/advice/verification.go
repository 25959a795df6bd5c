package advice

import (
	"fmt"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/resource/modules"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Unsettled says that these actions were taken and are needed again.
func Unsettled(actions []node.Action) node.Finding {
	first := actions[0]
	return finding.New(finding.VerifyFailed, first.Name,
		fmt.Sprintf("%s %s is still wrong after two rounds of changes, so something else on this host undoes them (pending actions: %d).", first.Kind, first.Name, len(actions)),
		"stop the program that manages "+first.Name+", and run again.")
}

// KernelTestFailed says that the kernel refused a step of the packet test. module is the one at fault, or the zero value.
func KernelTestFailed(facts *node.Facts, step string, module modules.Module, cause error) node.Finding {
	message := fmt.Sprintf("the packet test failed at the step %q: %v.", step, cause)
	fix := "look for the cause with dmesg | tail, and boot a kernel with full netfilter support."
	if module.Name != "" {
		message += fmt.Sprintf(" That step uses %s (%s), which %s.", module.Name, module.State, words.WhoNeeds(module.NeededBy))
		fix = "reinstall the modules of kernel " + facts.Kernels.Current.Release + ", or boot a kernel with a working " + module.Name + "."
		if facts.System.Container != "" {
			fix = "on the outer host run: " + words.Command("modprobe", module.Name)
		}
	}
	return finding.New(finding.VerifyFailed, step, message, fix)
}

// KernelTestFailedEarlier is only a warning, since check mode cannot see whether the cause was mended.
func KernelTestFailedEarlier(step string) node.Finding {
	return finding.New(finding.VerifyFailed, step, fmt.Sprintf("the last packet test failed at the step %q, and check mode does not test.", step),
		"run without check mode, to test again and see the cause.").As(node.Warning).Blocking()
}

// KernelTestSkipped says that the packet test could not start.
func KernelTestSkipped(cause error) node.Finding {
	return finding.New(finding.VerifySkipped, "network namespace", fmt.Sprintf("the packet test did not run: %v.", cause),
		"run as root with CAP_SYS_ADMIN and CAP_NET_ADMIN, or set verify: never.")
}
