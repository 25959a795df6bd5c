package plan

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// AccountsForAll reports whether the options ask for everything that earlier runs have put on the host.
func AccountsForAll(opts node.Options, facts *node.Facts) bool {
	idle := *facts
	idle.Kubernetes.Processes, idle.Kubernetes.Pods = nil, nil
	return len(Make(opts, &idle).retired) == 0
}

// retiredBy lists what we own now, and would not after a plan.
func retiredBy(before, after node.OwnedList) node.OwnedList {
	return lists.Where(before, func(o node.Owned) bool {
		later := after.Find(o.Kind, o.Name)
		return !o.Retired && (later == nil || later.Retired) && !slices.Contains([]node.Kind{node.KindDirectory}, o.Kind)
	})
}
