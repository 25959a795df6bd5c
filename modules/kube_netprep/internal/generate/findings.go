package main

import (
	"fmt"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

func findingsPage() string {
	p := newPage("Findings")
	p.add("Each entry of the result's `findings` has a `code`, a `severity`, the `subject` that it is about, a `message` " +
		"that says what was seen and who needs otherwise, and a `fix` for that host. Codes are stable.")
	p.table("Severity", "Effect")
	p.row(code(node.Error), "Fails the task. Every error that can be seen beforehand is reported at once, before any change.")
	p.row(code(node.Warning), "Also goes to Ansible's warnings. With `blocks: true` the obstacle is certain: the task does not fail, but `ready` is false.")
	p.row(code(node.Info), "Is only listed.")
	p.add("`ignore_findings: [CODE]` waives a finding, which then stays in the result as `info`. " +
		"Waiving an error skips what it blocks and does the rest, and `ready` stays false. Waiving a warning that blocks restores `ready`. " +
		"With `require_ready: true`, any finding that blocks fails the task.")

	for _, giver := range finding.Givers {
		entries := lists.Where(lists.Map(finding.Codes(), finding.Of), func(d finding.Declaration) bool { return d.Giver == giver })
		if giver != finding.Module && len(entries) > 0 {
			p.add("# Findings of " + string(giver))
		}
		for _, entry := range entries {
			p.add("## "+string(entry.Code), fmt.Sprintf("**%s.** %s", capitalized(string(entry.Severity)), entry.Meaning), "Fix: "+entry.Fix)
		}
	}
	return p.String()
}
