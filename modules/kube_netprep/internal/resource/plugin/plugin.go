// Package plugin names what a network plugin has left on a host that is in no cluster, and plans its removal for
// remove_plugin.
package plugin

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/step"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Planned has the files in its Steps. The interfaces and files tell whose the Routes are, so those must go first.
type Planned struct {
	resource.Plan
	Routes []step.Step
}

func removes(needs *profile.Profile) bool {
	return needs.Options.Resets() && needs.Options.RemovePlugin
}

// Objects are the plugins' chains, tables, ipsets and interfaces that are to go. They go together with kube-proxy's,
// because the rules of each may refer to the other's.
func Objects(needs *profile.Profile, facts *node.Facts) (objects []*node.Object) {
	if !removes(needs) {
		return nil
	}
	for i, object := range facts.Netfilter.Objects {
		if slices.ContainsFunc(catalog.PluginTraces, func(t catalog.Traces) bool { return catalog.Matches(t.Rules, object.Name) }) {
			objects = append(objects, &facts.Netfilter.Objects[i])
		}
	}
	for _, link := range find(needs, facts).links {
		objects = append(objects, &node.Object{Kind: node.KindLink, Name: link})
	}
	return objects
}

// Plan removes the routes and files in a reset, and otherwise only says what is there.
func Plan(needs *profile.Profile, facts *node.Facts) (planned Planned) {
	if !removes(needs) {
		planned.Plan = warning(needs, facts)
		return planned
	}
	left := find(needs, facts)
	unlessFailed := func(steps []step.Step, s step.Step) []step.Step {
		action := s.Action()
		failure, failed := facts.Failures.Of(action.Kind, action.Name)
		if !failed {
			return append(steps, s)
		}
		planned.Findings = append(planned.Findings, finding.New(finding.RemovalFailed, action.Name,
			"cannot remove the "+string(action.Kind)+" "+action.Name+": "+failure.Reason+".", "remove it by hand, and run again."))
		return steps
	}
	for _, route := range left.routes {
		planned.Routes = unlessFailed(planned.Routes, step.RemoveRoute{Route: route})
	}
	for _, path := range left.paths {
		planned.Steps = unlessFailed(planned.Steps, step.RemovePath{Path: path})
	}
	if len(left.stays) > 0 {
		planned.Lasting = []node.Finding{finding.New(finding.PluginLeftovers, "reboot", "remove_plugin cannot remove "+words.And(left.stays)+".",
			"run the plugin's own cleanup, or reboot, before the host joins a cluster.")}
	}
	return planned
}

// name lets words.AFew shorten a list of names.
type name string

func (n name) String() string { return string(n) }

// warning passes over a node that has only stopped, since what it has is still its cluster's.
func warning(needs *profile.Profile, facts *node.Facts) resource.Plan {
	if needs.Options.Resets() || needs.InUse || needs.EtcdOnly || facts.Kubelet.Joined || facts.Image {
		return resource.Plan{}
	}
	check := node.Check{Name: "plugin/leftovers", Outcome: node.Passed, Reason: "the host has no interface, route or subnet of an earlier cluster's plugin"}
	left := find(needs, facts)
	routes := lists.Map(left.routes, func(route node.TableRoute) string { return "the route to " + route.Destination.String() })
	names := slices.Concat(left.links, left.harmful, routes)
	if len(names) == 0 {
		return resource.Plan{Checks: []node.Check{check}}
	}
	f := finding.New(finding.PluginLeftovers, names[0],
		"this host is in no cluster, and a network plugin has left "+words.AFew(lists.Map(names, func(n string) name { return name(n) }))+
			". If it joins with another pod subnet or plugin, its pods do not start or cannot be reached.",
		"run once with state: absent and remove_plugin: true (the playbook reset with -e kube_netprep_remove_plugin=true), and prepare the host again.")
	check.Outcome, check.Reason = node.Failed, f.Message
	return resource.Plan{Findings: []node.Finding{f}, Checks: []node.Check{check}}
}
