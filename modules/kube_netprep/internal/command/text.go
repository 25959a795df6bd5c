package command

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/result"
)

// shownActions keeps the reset of a large node to one screen.
const shownActions = 40

// Text is the result for a person. The verdict comes last, where it stays on the screen.
func (l Line) Text(r result.Result, recorded bool) string {
	if r.Outcome == nil {
		return printable(r.Msg) + "\n"
	}
	var blocks []string
	if r.Invocation.ModuleArgs["state"] != "absent" {
		judged := judgedText(r.Judged)
		if !recorded && l.Verb == Check {
			judged += "\nNo options are on record, so all that you did not give are at their defaults."
		}
		blocks = append(blocks, judged)
	}
	if len(r.Actions) > 0 {
		blocks = append(blocks, l.actionsText(r.Actions))
	}
	for _, f := range r.Findings {
		severity := string(f.Severity)
		if f.Blocks && f.Severity != node.Error {
			severity += ", blocks"
		}
		blocks = append(blocks, fmt.Sprintf("%s (%s): %s\n  Fix: %s", f.Code, severity, f.Message, f.Fix))
	}
	return printable(strings.Join(append(blocks, verdict(r)), "\n\n")) + "\n"
}

func judgedText(judged result.Judged) string {
	name := func(key, value string) string {
		if slices.Contains(judged.Assumed, key) {
			return value + " (assumed)"
		}
		return value
	}
	text := fmt.Sprintf("Judged for Kubernetes %s, %s and the plugin %s",
		name("kube_version", judged.KubeVersion), name("installer", judged.Installer), name("plugin", judged.Plugin))
	if judged.Dataplane != "" {
		text += " on " + name("dataplane", judged.Dataplane)
	}
	return text + "."
}

func (l Line) actionsText(actions []node.Action) string {
	lines := []string{"Changed:"}
	if l.Verb == Check {
		lines = []string{"Would change:"}
	}
	for _, action := range actions[:min(len(actions), shownActions)] {
		lines = append(lines, fmt.Sprintf("  %s %s: %s", action.Kind, action.Name, change(action)))
	}
	if more := len(actions) - shownActions; more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more, which --json lists", more))
	}
	return strings.Join(lines, "\n")
}

func change(action node.Action) string {
	switch {
	case action.After == nil:
		return "removed"
	case action.Kind == node.KindFile && action.Before == nil:
		return "created"
	case action.Kind == node.KindFile:
		return "rewritten"
	case action.Kind == node.KindSysctl && action.Before != nil:
		return fmt.Sprintf("from %.60q to %.60q", *action.Before, *action.After)
	}
	return *action.After
}

// verdict does not repeat the errors, which a failed task's msg holds in full.
func verdict(r result.Result) string {
	line, _, hasFixes := strings.Cut(r.Msg, "\n")
	switch {
	case !hasFixes:
		return line
	case !finding.Fail(r.Findings):
	case r.Changed:
		line = "Failed after some changes: see the errors above."
	default:
		line = "Failed, and nothing was changed: see the errors above."
	}
	return strings.TrimSpace(line + " " + r.Untested)
}

// printable keeps text from the host, such as a file's name, from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}
