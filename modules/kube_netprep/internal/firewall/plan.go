package firewall

import (
	"cmp"
	"fmt"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/resource"
	"kube_netprep/modules/kube_netprep/internal/step"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// Input is all that the plan depends on.
type Input struct {
	Cluster Cluster
	// Manage is manage_firewall, and PartialNodes says that Cluster.Nodes may lack some.
	Manage, PartialNodes bool
	// Reset asks for no opening and no advice. Retire says that an opening which is no longer needed may go.
	Reset, Retire bool
	// Live is false in an image. Boots says that a firewall which is enabled runs after the next boot.
	Live, Boots bool
	// HostPorts says that iptables holds the rules of some pod's hostPort.
	HostPorts bool

	Firewalls []node.HostFirewall
	Guard     node.NodePortGuard
	Packets   Packets
	Failures  node.Failures
	// Recorded are our rules as the record has them.
	Recorded node.OwnedList
}

// Packets is what the host path test found. The zero value says that it did not run.
type Packets struct {
	Passed bool
	// Lost holds, by firewall, a sentence that names the rule of that firewall which took a pod's packet.
	Lost map[string]string
}

// Plan returns the steps that leave each firewall with exactly the needed openings, and says what stays blocked.
// Our openings carry our name in the firewall itself, so a run that was killed leaves nothing that the next cannot find.
func Plan(in Input) resource.Plan {
	if in.PartialNodes {
		in.Cluster.Nodes = slices.Concat(in.Cluster.Nodes, AdmittedNodes(in.Firewalls))
	}
	var plan resource.Plan
	// standing has the operator's copies of our openings too.
	var standing []node.Opening
	anyIsStuck := false
	for _, firewall := range in.Firewalls {
		isOn := firewall.Running || firewall.Enabled
		managed := in.Manage && isOn && !in.Reset && !firewall.Denied
		admitted, kept := in.wanted(firewall, managed)
		wanted := admitted.without(firewall.Theirs)
		steps := changes(firewall, wanted)
		obstacle, isStuck := in.obstacle(firewall, managed, steps)
		if isStuck {
			plan.Findings = append(plan.Findings, obstacle)
			steps, kept, wanted = nil, nil, needs{}.including(firewall.Ours)
			anyIsStuck = true
		}
		plan.Steps = append(plan.Steps, steps...)
		standing, plan.Owned = append(standing, admitted.sorted()...), append(plan.Owned, wanted.owned(firewall.Name)...)
		if len(kept) > 0 {
			plan.Findings = append(plan.Findings, finding.New(finding.FirewallKept, firewall.Name,
				"this node is in use, so "+firewall.Name+" keeps rules that are no longer needed: "+words.AFew(kept)+".",
				"run with remove_stale: true once nothing depends on them."))
		}
		if isOn && !in.Reset && !isStuck {
			after := withoutOurs(firewall, steps, managed)
			advice := in.advise(after, managed)
			plan.Findings = slices.Concat(plan.Findings, advice, in.aboutUnknownPlugin(after, managed, advice))
		}
	}
	if anyIsStuck || slices.ContainsFunc(in.Firewalls, func(f node.HostFirewall) bool { return f.Denied }) {
		// The guard goes with the openings, so it stays as it is. Without root our rules cannot even be seen.
		plan.Owned = in.Recorded.With(plan.Owned...)
		return plan
	}
	plan = in.guard(plan, standing)
	plan.Ahead = plan.Owned
	return plan
}

// withoutOurs returns the firewall as it will be after the steps, with the slot standing for our openings.
// For ufw that also spares comparing each node with the rules of every other.
func withoutOurs(firewall node.HostFirewall, steps []step.Step, managed bool) node.HostFirewall {
	if len(steps) == 0 && (!managed || firewall.Name != node.UFW) {
		return firewall
	}
	var strip func(rules []node.FirewallRule) []node.FirewallRule
	strip = func(rules []node.FirewallRule) []node.FirewallRule {
		// Where ours are all in place, a rule that the operator added after them comes too late.
		if len(steps) == 0 {
			rules = withSlotAfterOurs(rules)
		}
		return lists.Map(lists.Where(rules, func(r node.FirewallRule) bool { return !r.Ours }), func(r node.FirewallRule) node.FirewallRule {
			r.Rules = strip(r.Rules)
			return r
		})
	}
	firewall.Input, firewall.Forward = strip(firewall.Input), strip(firewall.Forward)
	if slices.Contains(steps, step.Step(step.ReloadFirewall{Firewall: firewall.Name, Live: true})) {
		firewall.Unloaded = nil
	}
	return firewall
}

func withSlotAfterOurs(rules []node.FirewallRule) []node.FirewallRule {
	for i, rule := range slices.Backward(rules) {
		if rule.Ours {
			return slices.Concat(rules[:i+1], []node.FirewallRule{{Verdict: node.FirewallSlot}}, rules[i+1:])
		}
	}
	return rules
}

// wanted returns the openings that the firewall is to have, and those of them that only a node in use keeps.
func (in Input) wanted(firewall node.HostFirewall, managed bool) (wanted needs, kept []node.Opening) {
	wanted = needs{}
	if managed {
		wanted = in.Cluster.openings(firewall, in.Cluster.AllFlows, firewall.ClosedZones)
	}
	if !in.Retire {
		kept = wanted.lacks(firewall.Ours)
		wanted = wanted.including(kept)
	}
	return wanted, kept
}

func changes(firewall node.HostFirewall, wanted needs) []step.Step {
	var steps []step.Step
	reload := firewall.Leftovers
	change := func(o node.Opening, remove bool) {
		steps = append(steps, step.FirewallRule{Firewall: firewall.Name, Opening: o, NeededBy: wanted[o], Remove: remove, Live: firewall.Running})
		reload = reload || firewall.Name == node.Firewalld && firewall.Running && o.Kind != node.SetMember
	}
	has := map[node.Opening]bool{}
	for _, o := range slices.SortedFunc(slices.Values(firewall.Ours), node.Opening.Compare) {
		if _, stays := wanted[o]; !stays && !has[o] {
			change(o, true)
		}
		has[o] = true
	}
	for _, o := range wanted.sorted() {
		if !has[o] {
			change(o, false)
		}
	}
	if reload {
		steps = append(steps, step.ReloadFirewall{Firewall: firewall.Name, Live: firewall.Running})
	}
	return steps
}

// obstacle is the reason why a firewall must be left as it is.
func (in Input) obstacle(firewall node.HostFirewall, managed bool, steps []step.Step) (node.Finding, bool) {
	name := firewall.Name
	failed := func(message, fix string) (node.Finding, bool) {
		return finding.New(finding.FirewallFailed, name, message, fix), true
	}
	// The steps of one firewall fail together.
	for _, s := range slices.Concat(steps, []step.Step{step.ReloadFirewall{Firewall: name}}) {
		if failure, hasFailed := in.Failures.Of(s.Action().Kind, s.Action().Name); hasFailed {
			return failed(name+" did not take the change, and its previous files were put back: "+failure.Reason+".", checkCommand(firewall))
		}
	}
	switch pods, shared := in.Cluster.podsAmongNodes(); {
	case managed && pods.IsValid():
		return failed(fmt.Sprintf("kube_pods_subnet %s overlaps the nodes' own %s, so trusting the pods would open every port of this host to other machines.", pods, shared),
			"set kube_pods_subnet to a range outside the nodes' networks.")
	case managed && len(in.Cluster.Nodes) == 0:
		return failed("manage_firewall has no node to admit, since cluster_nodes is empty and no earlier run gave any.", "give cluster_nodes.")
	case len(steps) == 0:
	case firewall.Unreadable != "" && (managed || firewall.Running):
		return failed(name+" cannot be changed: "+firewall.Unreadable+".", checkCommand(firewall))
	case firewall.Unwritable != "":
		return failed(firewall.Unwritable+".", "make the file writable, and run again.")
	case firewall.Silent != "":
		return failed("firewalld runs, but does not answer on D-Bus: "+firewall.Silent+".", "see why, and run again: systemctl status firewalld dbus")
	case firewall.NoPolicies && managed:
		return failed("manage_firewall needs firewalld 0.9 or later, which has policies.", "upgrade firewalld, or turn manage_firewall off and paste the commands of firewall_blocks.")
	case !slices.Contains(steps, step.Step(step.ReloadFirewall{Firewall: name, Live: true})):
	case name == node.Firewalld && firewall.ReloadFlushes != nil && in.HostPorts && !in.Reset:
		return failed("the change needs a reload of firewalld, which would delete the rules of this node's hostPorts, because "+firewall.ReloadFlushes.Seen+".",
			"drain the node so that no pod with a hostPort is left, and run again.")
	case len(firewall.Unsaved) > 0:
		return finding.New(finding.FirewallUnsaved, name,
			"the change needs a reload of firewalld, which would discard what was added without --permanent: "+aFew(firewall.Unsaved)+".",
			"discard that with firewall-cmd --reload, or keep it and run: firewall-cmd --runtime-to-permanent"), true
	case len(firewall.Closing) > 0:
		return finding.New(finding.FirewallUnsaved, name,
			"the change needs a reload of firewalld, which would also load settings that could shut someone out: "+aFew(firewall.Closing)+".",
			"look at them with firewall-cmd --permanent --list-all-zones; if they are right, run: firewall-cmd --reload"), true
	}
	return node.Finding{}, false
}

func checkCommand(firewall node.HostFirewall) string {
	if firewall.Name == node.UFW {
		return "mend the file in /etc/ufw that this names, and run again."
	}
	return "mend what this names, and run again; to check firewalld's files, run: firewall-offline-cmd --check-config"
}

// guard adds the step for the table that limits NodePorts. Without manage_firewall, a node in use keeps the one that it has.
func (in Input) guard(plan resource.Plan, openings []node.Opening) resource.Plan {
	ruleset := guardRuleset(openings, in.Cluster.NodePorts)
	change := step.GuardNodePorts{Live: in.Live}
	if in.Guard.Present {
		change.Before = new(cmp.Or(in.Guard.Ruleset, "incomplete\n"))
	}
	if ruleset != "" {
		change.After = &ruleset
	}
	failure, hasFailed := in.Failures.Of(node.KindFile, node.GuardFile)
	switch {
	case hasFailed:
		plan.Findings = append(plan.Findings, finding.New(finding.FirewallFailed, node.GuardFile,
			fmt.Sprintf("the table that limits NodePorts to cluster_clients could not be changed: %s.", failure.Reason), "mend what this names, and run again."))
	case ruleset == "" && !in.Guard.Present, ruleset == in.Guard.Ruleset && in.Guard.Whole:
	case !in.Manage && !in.Retire:
	default:
		plan.Steps = append(plan.Steps, change)
	}
	if ruleset != "" {
		plan.Owned = append(plan.Owned, node.Owned{Kind: node.KindFirewallRule, Name: "table " + node.GuardTable.String(), NeededBy: []string{"cluster_clients"}})
	}
	return plan
}
