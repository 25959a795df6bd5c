package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

func namesIn(wants []want) []string {
	names := make([]string, len(wants))
	for i, w := range wants {
		names[i] = w.name
	}
	return names
}

func consumersIn(wants []want) []string {
	var consumers []string
	for _, w := range wants {
		consumers = addOnce(consumers, w.neededBy...)
	}
	return consumers
}

// describe is the phrase "ip_set or xt_set, which calico needs".
func describe(wants []want, conjunction string) string {
	phrase := inWords(namesIn(wants), conjunction) + ", which " + whoNeeds(consumersIn(wants))
	if !wants[0].required {
		phrase += " for " + wants[0].loses
	}
	return phrase
}

// reportEach words one error for the required modules, and a warning for each optional one that costs a feature.
func (d *Decision) reportEach(code node.Code, wants []want, word func(group []want) (message, fix string)) {
	say := func(severity node.Severity, group []want) {
		message, fix := word(group)
		d.reportAs(severity, code, strings.Join(namesIn(group), ", "), message, fix)
	}
	if required := requiredIn(wants); len(required) > 0 {
		// The fix for these must see to the optional ones too.
		say(node.Error, required)
		return
	}
	for _, w := range wants {
		if w.loses != "" {
			say(node.Warning, []want{w})
		}
	}
}

func requiredIn(wants []want) []want {
	return slices.DeleteFunc(slices.Clone(wants), func(w want) bool { return !w.required })
}

// groupBy splits wants by their cause, in order of appearance.
func groupBy[K comparable](wants []want, cause func(want) K) [][]want {
	var causes []K
	var groups [][]want
	for _, w := range wants {
		i := slices.Index(causes, cause(w))
		if i < 0 {
			i, causes, groups = len(causes), append(causes, cause(w)), append(groups, nil)
		}
		groups[i] = append(groups[i], w)
	}
	return groups
}

func (d *Decision) reportModules(troubled map[outlook][]want, failed, generic []want) {
	if d.facts.Image && d.facts.Kernels.Current.Release == "" {
		d.report(node.ModuleMissing, "/lib/modules", "no kernel is installed in this root, so its modules cannot be judged.",
			"install the kernel before you run kube_netprep.")
		return
	}
	if d.facts.System.Container != "" {
		d.reportContainer(slices.Concat(troubled[missing], troubled[blocked], troubled[locked], failed), troubled[untold])
		return
	}
	// A mode that is ruled out is the cause of what it alone would need.
	if d.unsupported(d.Mode) != "" {
		troubled[missing] = slices.DeleteFunc(troubled[missing], onlyForProxy)
	}
	d.reportMissing(troubled[missing], generic)
	d.reportBlocked(troubled[blocked])
	d.reportLocked(troubled[locked])
	d.reportFailed(failed)
}

func onlyForProxy(w want) bool { return slices.Equal(w.neededBy, []string{kubeProxy}) }

// orOtherModes offers another mode when that would do away with the need.
func (d *Decision) orOtherModes(wants []want) string {
	if slices.ContainsFunc(wants, func(w want) bool { return !onlyForProxy(w) }) {
		return ""
	}
	return d.otherModesFix()
}

func persistCommand(wants []want, file string) string {
	return fmt.Sprintf(`printf '%%s\n' %s >> %s`, strings.Join(namesIn(wants), " "), file)
}

func (d *Decision) reportContainer(lacking, untold []want) {
	if len(requiredIn(lacking)) > 0 {
		// Once the outer host has to act, it should hear of all that may be needed.
		lacking = append(lacking, untold...)
	}
	lacking = slices.DeleteFunc(lacking, func(w want) bool { return !w.required && w.loses == "" })
	d.reportEach(node.ContainerHost, lacking, func(group []want) (string, string) {
		return fmt.Sprintf("this %s container cannot load %s.", d.facts.System.Container, describe(group, "or")),
			fmt.Sprintf("on the outer host run: modprobe -a %s && %s", strings.Join(namesIn(lacking), " "),
				persistCommand(lacking, "/etc/modules-load.d/kubernetes-guests.conf"))
	})
}

func (d *Decision) reportMissing(wants, generic []want) {
	kernel := d.facts.Kernels.Current
	for _, group := range groupBy(wants, func(w want) string { return d.supplierOf(kernel, w.name) }) {
		supplier := d.supplierOf(kernel, group[0].name)
		failure, _ := d.facts.Failures.Of(node.KindPackage, supplier)
		required := requiredIn(group)
		if len(required) > 0 && (supplier == "" || failure.Unavailable) && d.reportOtherKernel(required, generic, supplier) {
			continue
		}
		d.reportEach(node.ModuleMissing, group, func(group []want) (string, string) {
			message := "kernel " + kernel.Release + " has no " + describe(group, "or") + "."
			if kernel.Modules[group[0].name].State == node.Loaded {
				message = "kernel " + kernel.Release + " no longer has on disk " + describe(group, "or") + "; what is loaded will be gone after a reboot."
			}
			return message, d.missingFix(group, supplier)
		})
	}
}

func (d *Decision) missingFix(group []want, supplier string) string {
	kernel := d.facts.Kernels.Current
	switch {
	case supplier != "":
		return d.installAdvice(supplier)
	case slices.Equal(consumersIn(group), []string{userModules}):
		return "correct the name in additional_modules, or install the package that has it for this kernel."
	case kernel.HasTree && !kernel.Modules[group[0].name].NotBuilt:
		return "install or reinstall the full module package of kernel " + kernel.Release + d.orOtherModes(group) + "."
	}
	return "boot a kernel that has " + inWords(namesIn(group), "and") + d.orOtherModes(group) + "."
}

// reportOtherKernel reports, and says so, when the way forward is another kernel. gone is the extra package that is no longer on offer.
func (d *Decision) reportOtherKernel(required, generic []want, gone string) bool {
	kernels := d.facts.Kernels
	running := kernels.Current.Release
	seen := "the running kernel " + running + " has no " + describe(required, "or")
	switch {
	case gone != "":
		seen += ", and no repository offers " + gone + " any more"
	case !kernels.Current.HasTree:
		seen = "the modules of the running kernel " + running + " are gone from the disk, among them " + describe(required, "and")
	}
	for i, other := range kernels.Others {
		lacking := lackingIn(other, generic)
		newer := i == 0 && kernels.NewerInstalled
		if !d.facts.Image && (len(lacking) == 0 || newer && gone != "" && d.canInstallAll(other, lacking)) {
			d.report(node.RebootRequired, running, seen+". The installed kernel "+other.Release+" can be made ready.",
				"reboot into "+other.Release+" and run again.")
			return true
		}
	}
	if gone != "" {
		d.report(node.KernelUpdateRequired, running, seen+".",
			"update the kernel, reboot and run again, or enable a repository that still has "+gone+".")
	}
	return gone != ""
}

// reportBlocked gives each line a finding of its own, so that one run names them all.
func (d *Decision) reportBlocked(wants []want) {
	modules := d.facts.Kernels.Current.Modules
	var blocks []node.Block
	for _, w := range wants {
		blocks = addOnce(blocks, modules[w.name].Blocks...)
	}
	for _, block := range blocks {
		group := slices.DeleteFunc(slices.Clone(wants), func(w want) bool { return !slices.Contains(modules[w.name].Blocks, block) })
		place, fix := fmt.Sprintf("%s:%d", block.File, block.Line), "comment the line out: "+words.CommentOut(block.File, block.Line)
		if block.Line == 0 {
			place, fix = "the kernel command line", "take "+block.Module+" out of "+block.Directive+" in the boot loader's configuration, and reboot."
		}
		d.reportEach(node.ModuleBlocked, group, func(group []want) (string, string) {
			return fmt.Sprintf("%q in %s blocks %s.", block.Directive, place, describe(group, "and")), fix
		})
	}
}

func (d *Decision) reportLocked(wants []want) {
	if d.facts.Kernels.Locked == "" {
		d.reportEach(node.ModuleFailed, wants, func(group []want) (string, string) {
			return "this host has no modprobe to load " + describe(group, "and") + ".", "install it: " + d.installCommand("kmod")
		})
		return
	}
	d.reportEach(node.ModulesLocked, wants, func(group []want) (string, string) {
		return d.facts.Kernels.Locked + ", so the kernel will not load " + describe(group, "or") + ".",
			"have them loaded before the lock, by a reboot after: " + persistCommand(wants, node.ModulesFile)
	})
}

func (d *Decision) reportFailed(wants []want) {
	failureOf := func(w want) node.Failure { return d.facts.Failures[node.Target{Kind: node.KindModule, Name: w.name}] }
	for _, group := range groupBy(wants, func(w want) string { return failureOf(w).Reason }) {
		failure := failureOf(group[0])
		code, fix := node.ModuleFailed, "look for the cause with: modprobe -v "+group[0].name+"; dmesg | tail"
		if failure.Denied {
			code, fix = node.ModulesLocked, "reinstall the kernel's signed modules, or lift the lock and reboot."
		}
		d.reportEach(code, group, func(group []want) (string, string) {
			return "modprobe could not load " + describe(group, "or") + ": " + cmp.Or(failure.Reason, "it gave no reason"), fix
		})
	}
}
