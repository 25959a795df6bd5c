package modules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/supply"
	"kube_netprep/modules/kube_netprep/internal/words"
)

func namesOf(wants []supply.Want) []string {
	return lists.Map(wants, func(w supply.Want) string { return w.Name })
}

func neededBy(wants []supply.Want) []string {
	var components []string
	for _, w := range wants {
		components = lists.Union(components, w.NeededBy...)
	}
	return components
}

func requiredIn(wants []supply.Want) []supply.Want {
	return lists.Where(wants, func(w supply.Want) bool { return w.Required })
}

// describe is the phrase "ip_set or xt_set, which kube-proxy needs".
func describe(wants []supply.Want, conjunction string) string {
	phrase := words.Join(namesOf(wants), conjunction) + ", which " + words.WhoNeeds(neededBy(wants))
	if !wants[0].Required {
		phrase += " for " + wants[0].Loses
	}
	return phrase
}

// wordEach words one error for the required modules. Without any, it words a warning for each feature that is lost.
func wordEach(code node.Code, wants []supply.Want, word func(group []supply.Want) (message, fix string)) []node.Finding {
	say := func(severity node.Severity, group []supply.Want) node.Finding {
		message, fix := word(group)
		return finding.New(code, strings.Join(namesOf(group), ", "), message, fix).As(severity)
	}
	if required := requiredIn(wants); len(required) > 0 {
		// The fix for these must see to the optional ones too.
		return []node.Finding{say(node.Error, required)}
	}
	var findings []node.Finding
	for _, group := range lists.GroupBy(wants, func(w supply.Want) string { return w.Loses }) {
		switch {
		case group[0].Seldom:
			findings = append(findings, say(node.Info, group))
		case group[0].Loses != "":
			findings = append(findings, say(node.Warning, group))
		}
	}
	return findings
}

func (p planner) findings(troubled map[trouble][]supply.Want) []node.Finding {
	if p.facts.Image && p.facts.Kernels.Current.Release == "" && !p.EtcdOnly {
		return []node.Finding{finding.New(finding.ModuleMissing, "/lib/modules", "no kernel is installed in this root, so its modules cannot be judged.",
			"install the kernel before you run kube_netprep.")}
	}
	if container := p.facts.System.Container; container != "" {
		lacking := slices.Concat(troubled[missing], troubled[blocked], troubled[locked], troubled[failed])
		if len(requiredIn(lacking)) > 0 {
			// Once the outer host has to act, it should hear of all that may be needed.
			lacking = append(lacking, troubled[untold]...)
		}
		return InContainer(container, lacking)
	}
	// A mode that is ruled out is the cause of what it alone would need.
	absent := lists.Where(troubled[missing], func(w supply.Want) bool { return !p.Modes[p.Mode].Unsupported || !onlyForProxy(w) })
	return slices.Concat(p.missing(absent), p.blocked(troubled[blocked]), p.locked(troubled[locked]), p.failed(troubled[failed]))
}

func onlyForProxy(w supply.Want) bool { return slices.Equal(w.NeededBy, []string{catalog.KubeProxy}) }

// orOtherModes offers another mode when that would do away with the need.
func (p planner) orOtherModes(wants []supply.Want) string {
	if p.OtherModes() == "" || slices.ContainsFunc(wants, func(w supply.Want) bool { return !onlyForProxy(w) }) {
		return ""
	}
	return ", or set kube_proxy_mode to " + p.OtherModes()
}

func persistCommand(wants []supply.Want, file string) string {
	return words.Command(append([]string{"printf", `%s\n`}, namesOf(wants)...)...) + " >> " + file
}

// InContainer words the findings for modules that only a container's outer host can load.
func InContainer(container string, lacking []supply.Want) []node.Finding {
	lacking = lists.Where(lacking, func(w supply.Want) bool { return w.Required || w.Loses != "" })
	return wordEach(finding.ContainerHost, lacking, func(group []supply.Want) (string, string) {
		return fmt.Sprintf("this %s container cannot load %s.", container, describe(group, "or")),
			"on the outer host run: " + words.Command(append([]string{"modprobe", "-a"}, namesOf(lacking)...)...) + " && " +
				persistCommand(lacking, "/etc/modules-load.d/kubernetes-guests.conf")
	})
}

func (p planner) missing(wants []supply.Want) (findings []node.Finding) {
	kernel := p.facts.Kernels.Current
	for _, group := range lists.GroupBy(wants, func(w supply.Want) string { return p.Supply.SupplierOf(kernel, w.Name) }) {
		supplier := p.Supply.SupplierOf(kernel, group[0].Name)
		failure, _ := p.facts.Failures.Of(node.KindPackage, supplier)
		if required := requiredIn(group); len(required) > 0 && (supplier == "" || failure.Unavailable) {
			if other, found := p.otherKernel(required, supplier); found {
				findings = append(findings, other)
				continue
			}
		}
		findings = append(findings, wordEach(finding.ModuleMissing, group, func(group []supply.Want) (string, string) {
			message := "kernel " + kernel.Release + " has no " + describe(group, "or") + "."
			if kernel.Modules[group[0].Name].State == node.Loaded {
				message = "kernel " + kernel.Release + " no longer has on disk " + describe(group, "or") + "; what is loaded will be gone after a reboot."
			}
			return message, p.missingFix(group, supplier)
		})...)
	}
	return findings
}

func (p planner) missingFix(group []supply.Want, supplier string) string {
	kernel := p.facts.Kernels.Current
	switch {
	case supplier != "":
		return p.Supply.InstallAdvice(supplier)
	case slices.Equal(neededBy(group), []string{catalog.UserModules}):
		return "correct the name in additional_modules, or install the package that has it for this kernel."
	case kernel.HasTree && !kernel.Modules[group[0].Name].NotBuilt:
		return "install or reinstall the full module package of kernel " + kernel.Release + p.orOtherModes(group) + "."
	}
	return "boot a kernel that has " + words.And(namesOf(group)) + p.orOtherModes(group) + "."
}

// blocked gives each line a finding of its own, so that one run names them all.
func (p planner) blocked(wants []supply.Want) (findings []node.Finding) {
	modules := p.facts.Kernels.Current.Modules
	var blocks []node.Block
	for _, w := range wants {
		blocks = lists.Union(blocks, modules[w.Name].Blocks...)
	}
	for _, block := range blocks {
		group := lists.Where(wants, func(w supply.Want) bool { return slices.Contains(modules[w.Name].Blocks, block) })
		place, fix := fmt.Sprintf("%s:%d", block.File, block.Line), "comment the line out: "+words.CommentOut(block.File, block.Line)
		if block.Line == 0 {
			place, fix = "the kernel command line", "take "+block.Module+" out of "+block.Directive+" in the boot loader's configuration, and reboot."
		}
		findings = append(findings, wordEach(finding.ModuleBlocked, group, func(group []supply.Want) (string, string) {
			return fmt.Sprintf("%q in %s blocks %s.", block.Directive, place, describe(group, "and")), fix
		})...)
	}
	return findings
}

func (p planner) locked(wants []supply.Want) []node.Finding {
	if p.facts.Kernels.Locked == "" {
		return wordEach(finding.ModuleFailed, wants, func(group []supply.Want) (string, string) {
			return "this host has no modprobe to load " + describe(group, "and") + ".", "install it: " + p.Supply.InstallCommand("kmod")
		})
	}
	findings := wordEach(finding.ModulesLocked, wants, func(group []supply.Want) (string, string) {
		return p.facts.Kernels.Locked + ", so the kernel will not load " + describe(group, "or") + ".",
			"have them loaded before the lock, by a reboot after: " + persistCommand(wants, node.ModulesFile)
	})
	listed := strings.Split(p.facts.Files[node.ModulesFile].Content, "\n")
	for i := range findings {
		findings[i].EndsWithReboot = !slices.ContainsFunc(requiredIn(wants), func(w supply.Want) bool { return !slices.Contains(listed, w.Name) })
	}
	return findings
}

func (p planner) failed(wants []supply.Want) (findings []node.Finding) {
	failureOf := func(w supply.Want) node.Failure {
		return p.facts.Failures[node.Target{Kind: node.KindModule, Name: w.Name}]
	}
	for _, group := range lists.GroupBy(wants, func(w supply.Want) string { return failureOf(w).Reason }) {
		failure := failureOf(group[0])
		code, fix := finding.ModuleFailed, "look for the cause with: "+words.Command("modprobe", "-v", group[0].Name)+"; dmesg | tail"
		if failure.Denied {
			code, fix = finding.ModulesLocked, "reinstall the kernel's signed modules, or lift the lock and reboot."
		}
		findings = append(findings, wordEach(code, group, func(group []supply.Want) (string, string) {
			return "modprobe could not load " + describe(group, "or") + ": " + cmp.Or(failure.Reason, "it gave no reason"), fix
		})...)
	}
	return findings
}
