// Package proxy plans the removal of what kube-proxy has left in the kernel: all of it in a reset, and another mode's
// with remove_stale.
package proxy

import (
	"fmt"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/catalog"
	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/profile"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/resource/plugin"
	"kube_netprep/modules/kube_netprep/internal/step"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Plan leaves out an object that something else still refers to, and says so before any change.
func Plan(needs *profile.Profile, facts *node.Facts) resource.Plan {
	plan := resource.Plan{Findings: unlisted(needs, facts)}
	doomed := Doomed(needs, facts)
	plan.Steps = make([]step.Step, 0, len(doomed))
	var held []heldObject
	for _, object := range doomed {
		reason := facts.Netfilter.Held[*object]
		if len(facts.Failures) > 0 && reason == "" {
			failure, _ := facts.Failures.Of(object.Kind, object.String())
			reason = failure.Reason
		}
		if reason != "" {
			held = append(held, heldObject{object, reason})
		} else {
			plan.Steps = append(plan.Steps, step.RemoveObject{Object: object})
		}
	}
	if len(held) > 0 {
		plan.Findings = append(plan.Findings, finding.New(finding.RemovalFailed, held[0].object.String(), "cannot remove "+words.AFew(held)+".",
			"remove the rules that still refer to them, and run again."))
	}

	switch foreign := Services(needs, facts).Foreign; {
	case !needs.Options.Resets() && len(doomed) == 0:
		plan.Findings = append(plan.Findings, leftBehind(needs, facts)...)
	case needs.Options.Resets() && !needs.Options.FlushIPVS && len(foreign) > 0:
		plan.Findings = append(plan.Findings, finding.New(finding.IPVSKept, foreign[0].String(),
			"IPVS services that do not belong to Kubernetes were kept: "+words.AFew(foreign)+".", "set flush_ipvs: true to remove them too."))
	}
	return plan
}

type heldObject struct {
	object *node.Object
	reason string
}

func (h heldObject) String() string { return h.object.String() + " (" + h.reason + ")" }

// Doomed lists the objects that are to go, in order.
func Doomed(needs *profile.Profile, facts *node.Facts) []*node.Object {
	if !needs.Options.Resets() {
		// Only kube-proxy's own word shows that nothing uses them any more.
		if needs.Options.RemoveStale && facts.Kubernetes.ProxyMode == needs.Mode {
			return stale(needs, facts)
		}
		return nil
	}
	services := Services(needs, facts)
	if !needs.Options.FlushIPVS {
		services.Foreign = nil
	}
	return slices.Concat(services.OfProxy, services.OfKubeVIP, services.Foreign, objects(facts), plugin.Objects(needs, facts))
}

// objects returns kube-proxy's tables, chains and ipsets, and last its interface, but none that one of the kept modes uses.
func objects(facts *node.Facts, kept ...node.Mode) []*node.Object {
	var found []*node.Object
	consider := func(object *node.Object) {
		modes := catalog.ProxyModesOf(*object)
		if len(modes) > 0 && !slices.ContainsFunc(modes, func(mode node.Mode) bool { return slices.Contains(kept, mode) }) {
			found = append(found, object)
		}
	}
	for i := range facts.Netfilter.Objects {
		consider(&facts.Netfilter.Objects[i])
	}
	if facts.Network.HasLink(catalog.IPVSLink) {
		consider(&node.Object{Kind: node.KindLink, Name: catalog.IPVSLink})
	}
	return found
}

// stale lists what neither the chosen mode nor the running one uses.
func stale(needs *profile.Profile, facts *node.Facts) []*node.Object {
	found := objects(facts, needs.Mode, needs.Running)
	if len(found) > 0 && found[len(found)-1].Kind == node.KindLink {
		return append(Services(needs, facts).OfProxy, found...)
	}
	return found
}

// unlisted says that the objects could not be read. That is an error where they were to be removed.
func unlisted(needs *profile.Profile, facts *node.Facts) []node.Finding {
	const fix = "give root CAP_NET_ADMIN if it lacks that, or pause the program that keeps changing the rules, and run again."
	reason := facts.Netfilter.Unreadable
	unchecked := "the firewall's rules and kube-proxy's objects were not checked: " + reason + "."
	switch {
	case reason == "":
		return nil
	case !facts.System.Privileged:
		return []node.Finding{finding.New(finding.NotChecked, "netfilter", unchecked, "run as root: set become: true.").As(node.Info)}
	case needs.Options.Resets() || needs.Options.RemoveStale:
		return []node.Finding{finding.New(finding.RemovalFailed, "netfilter", "kube-proxy's objects could not be listed: "+reason+".", fix)}
	}
	return []node.Finding{finding.New(finding.NotChecked, "netfilter", unchecked, fix)}
}

func leftBehind(needs *profile.Profile, facts *node.Facts) []node.Finding {
	found := stale(needs, facts)
	if len(found) == 0 {
		return nil
	}
	fix := "run once with state: absent and prepare the host again, or reboot."
	switch {
	case facts.Kubernetes.ProxyMode == needs.Mode:
		fix = "run again with all the same options and remove_stale: true."
	case needs.InUse && needs.Mode == node.NoProxy:
		fix = "reboot this node."
	case needs.InUse:
		fix = "run again with all the same options and remove_stale: true once kube-proxy answers " + string(needs.Mode) + " on 127.0.0.1:10249/proxyMode."
	}
	modes := leftBy(found)
	// The signs of a mode say more than the thousands of objects beside them.
	slices.Reverse(found)
	f := finding.New(finding.StaleProxyState, words.And(modes),
		fmt.Sprintf("kube-proxy's %s mode left objects that can still take traffic: %s.", words.Or(modes), words.AFew(found)), fix)
	if staleRulesComeFirst(needs, facts, found) {
		f = f.Blocking()
		f.Message += " Their rules come before those of the running mode, so Services go to the endpoints that they used to have."
	}
	return []node.Finding{f}
}

// leftBy names the modes that made the objects, going by those that only one mode makes if there are any.
func leftBy(found []*node.Object) []node.Mode {
	var certain, possible []node.Mode
	for _, object := range found {
		modes := catalog.ProxyModesOf(*object)
		possible = lists.Union(possible, modes...)
		if len(modes) == 1 {
			certain = lists.Union(certain, modes...)
		}
	}
	if len(certain) > 0 {
		return certain
	}
	return possible
}
