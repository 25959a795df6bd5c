package advice

import (
	"fmt"
	"strconv"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/format/sysctlconf"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// arpIgnore finds the values with which a pod that has a /32 address never answers the host: 2 answers only senders in
// the pod's own subnet, and 8 nobody.
func arpIgnore(h host) []node.Finding {
	if !h.Plugin.Pods.SingleAddress || !h.Options.IPv4 {
		return nil
	}
	silences := func(value string) bool { return value == "2" || value == "8" }
	var now, atBoot int
	var causes, edits, resets []string
	for _, key := range sysctlconf.ARPIgnore {
		live := h.facts.Sysctls[key].Value
		line, inFile := h.facts.SysctlConfig.AtBoot(key)
		boot, place := line.Value, fmt.Sprintf("line %d of %s", line.Line, line.File)
		if given, isGiven := lists.Find(h.Options.Sysctls, func(s node.Setting) bool { return s.Name == key }); isGiven {
			live, boot, place, inFile = given.Value, given.Value, "additional_sysctl", true
		}
		now, atBoot = max(now, number(live)), max(atBoot, number(boot))
		switch {
		case inFile && silences(boot):
			causes, edits = append(causes, fmt.Sprintf("%s sets %s to %s", place, key, boot)), lists.Union(edits, place)
		case silences(live):
			causes = append(causes, fmt.Sprintf("%s is %s", key, live))
		}
		if silences(live) {
			resets = append(resets, key+"=1")
		}
	}
	if !silences(strconv.Itoa(now)) && !silences(strconv.Itoa(atBoot)) {
		return nil
	}

	var fix []string
	if len(edits) > 0 {
		fix = append(fix, "change the value to 1 in "+words.And(edits))
	}
	if len(resets) > 0 {
		fix = append(fix, "run: "+words.Command(append([]string{"sysctl", "-w"}, resets...)...))
	} else {
		fix[0] += "."
	}
	subject, _ := lists.Find(sysctlconf.ARPIgnore, func(key string) bool { return strings.Contains(causes[0], key) })
	return []node.Finding{finding.New(finding.SysctlConflict, subject,
		fmt.Sprintf("%s. Each new pod inherits that, and %s gives it a /32 address, so it never answers the host's ARP requests and nothing can reach it.",
			words.And(causes), h.Plugin.Name),
		strings.Join(fix, ", and ")).As(node.Warning).Blocking()}
}

func number(value string) int {
	n, _ := strconv.Atoi(value)
	return n
}
