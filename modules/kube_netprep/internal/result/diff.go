package result

import (
	"strings"

	"kube_netprep/modules/kube_netprep/internal/ansible"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// diffOf shows each drop-in as a file, and the other actions as one list for each kind.
func diffOf(actions []node.Action) []ansible.Diff {
	var diffs []ansible.Diff
	for len(actions) > 0 {
		first := actions[0]
		header := string(first.Kind) + "s"
		if first.Kind == node.KindFile {
			header = first.Name
		}
		var before, after strings.Builder
		for len(actions) > 0 && actions[0].Kind == first.Kind && (first.Kind != node.KindFile || actions[0].Name == first.Name) {
			before.WriteString(diffText(actions[0], actions[0].Before))
			after.WriteString(diffText(actions[0], actions[0].After))
			actions = actions[1:]
		}
		diffs = append(diffs, ansible.Diff{BeforeHeader: header, AfterHeader: header, Before: before.String(), After: after.String()})
	}
	return diffs
}

func diffText(action node.Action, value *string) string {
	switch {
	case value == nil:
		return ""
	case action.Name == node.StateFile:
		return *value + "\n"
	case action.Kind == node.KindFile:
		return *value
	case action.Kind == node.KindSysctl:
		return action.Name + " = " + *value + "\n"
	}
	return action.Name + ": " + *value + "\n"
}
