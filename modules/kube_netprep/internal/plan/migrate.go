package plan

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/step"
)

// reviveProxy restarts a kube-proxy that has never served, because the ipsets of release 0.2.0 crashed its nft. After a
// first sync that failed, it waits for the next change of a Service, or for an hour.
func reviveProxy(needs *profile.Profile, facts *node.Facts, opened resource.Plan) (steps []step.Step) {
	setsGo := facts.Neighbours.EarlierIPSets && slices.ContainsFunc(opened.Steps, func(s step.Step) bool { return s.Action().Kind == node.KindReload })
	serves := slices.ContainsFunc(facts.Netfilter.Objects, func(o node.Object) bool { return o.Kind == node.KindTable && o.Name == catalog.KubeProxy })
	for _, process := range facts.Kubernetes.Processes {
		if setsGo && !serves && needs.Running == node.NFTables && facts.Netfilter.Unreadable == "" && process.Name == catalog.KubeProxy {
			steps = append(steps, step.ReloadDaemon{Name: catalog.KubeProxy, PID: process.PID})
		}
	}
	return steps
}
