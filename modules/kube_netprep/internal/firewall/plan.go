package firewall

import (
	"fmt"
	"maps"
	"slices"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/firewall/firewalld"
	"kube_netprep/modules/kube_netprep/internal/firewall/rules"
	"kube_netprep/modules/kube_netprep/internal/firewall/ufw"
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
	// InUse says that a cluster depends on the host, and ProxyRuns that kube-proxy may serve NodePorts on it.
	InUse, ProxyRuns, Force bool
	// OperatorsGuard says that the table of a printed fix is loaded.
	OperatorsGuard bool
	// Live is false in an image. Boots says that a firewall which is enabled runs after the next boot.
	Live, Boots bool
	// HostPorts says that iptables holds the rules of some pod's hostPort.
	HostPorts bool

	Firewalls []node.HostFirewall
	Guard     node.NodePortGuard
	// Rules is what the kernel holds, RulesUnread why that may not be all, and Packets what the host path test showed.
	Rules       rules.Ruleset
	RulesUnread string
	Packets     node.HostPath
	Failures    node.Failures
	// Recorded are our rules as the record has them.
	Recorded node.OwnedList
	// RecordLost says that the host was prepared, and that the record of it is gone.
	RecordLost        bool
	RecordedNodePorts node.Ports
	Dependents        node.Dependents
}

// Plan returns the steps that leave each firewall with exactly the needed openings, and says what stays blocked.
func Plan(in Input) resource.Plan {
	in.Firewalls = lists.Map(in.Firewalls, in.claimed)
	if in.PartialNodes {
		in.Cluster.Nodes = slices.Concat(in.Cluster.Nodes, AdmittedNodes(in.Firewalls))
	}
	if in.Cluster.Clients == nil && in.Guard.Present && !in.Reset {
		// The options are not on record, but the firewall still shows whom they admitted.
		in.Cluster.Clients = admittedClients(in.Firewalls)
	}
	var plan resource.Plan
	// standing has the operator's copies of our openings too.
	var standing []node.Opening
	var on []daemon
	anyIsStuck := false
	for _, firewall := range in.Firewalls {
		isOn := firewall.Running || firewall.Enabled
		// A firewall that is off for a while must find our rules when it comes back.
		managed := in.Manage && (isOn || len(firewall.Ours) > 0) && !in.Reset && !firewall.Denied
		if firewall.Name == node.UFW && firewall.Running && !firewall.Reloading {
			firewall.Missing = ufw.Missing(firewall.Ours, in.Rules.Bases)
		}
		admitted, kept := in.wanted(firewall, managed)
		wanted := admitted.without(firewall.Theirs)
		steps := changes(firewall, wanted)
		obstacle, isStuck := in.obstacle(firewall, managed, steps)
		if !isStuck && len(steps) > 0 {
			obstacle, isStuck = in.disruption(firewall, managed, wanted, steps)
		}
		if isStuck {
			plan.Findings = append(plan.Findings, obstacle)
			steps, kept, wanted = nil, nil, needs{}
			anyIsStuck = true
		}
		plan.Steps = append(plan.Steps, steps...)
		standing, plan.Owned = append(standing, admitted.sorted()...), append(plan.Owned, wanted.owned(firewall.Name)...)
		if len(steps) > 0 {
			plan.Ahead = append(plan.Ahead, wanted.with(firewall.Ours).owned(firewall.Name)...)
		}
		if len(kept) > 0 {
			plan.Findings = append(plan.Findings, finding.New(finding.FirewallKept, firewall.Name,
				"this node is in use, so "+firewall.Name+" keeps rules that are no longer needed: "+words.AFew(kept)+".",
				"once nothing depends on them, run with the same options and remove_stale: true."))
		}
		if isOn {
			on = append(on, daemonAfter(firewall, steps, managed, isStuck))
		}
	}
	if !in.Reset {
		findings, checks := in.judge(on)
		plan.Findings, plan.Checks = append(plan.Findings, findings...), checks
	}
	if anyIsStuck || slices.ContainsFunc(in.Firewalls, func(f node.HostFirewall) bool { return f.Denied }) {
		// The guard goes with the openings, so it stays as it is. Without root our rules cannot even be seen.
		plan.Owned = in.Recorded.With(plan.Owned...)
		return plan
	}
	plan = in.guard(plan, standing)
	plan.Ahead = plan.Owned.With(plan.Ahead...)
	return plan
}

// disruption refuses steps that would cut off part of a running cluster.
func (in Input) disruption(firewall node.HostFirewall, managed bool, wanted needs, steps []step.Step) (node.Finding, bool) {
	if !in.InUse || in.Force || in.Reset {
		return node.Finding{}, false
	}
	if in.Retire {
		if evidence := in.disrupted(firewall, wanted); len(evidence) > 0 {
			return finding.New(finding.WouldDisrupt, firewall.Name, "these options would make "+firewall.Name+" shut out "+aFew(evidence)+".",
				"correct the options, or leave remove_stale out. A node that has left must be deleted from the cluster first. To go on anyway, set force: true."), true
		}
	}
	if cut := in.newlyBlocked(daemonAfter(firewall, steps, managed, false)); managed && firewall.Running && cut != "" {
		return finding.New(finding.WouldDisrupt, firewall.Name, "our earlier rules overrule one of your own in "+firewall.Name+", which would now block "+cut+".",
			"narrow your rule or zone, so that it spares the cluster. To go on anyway, set force: true."), true
	}
	return node.Finding{}, false
}

// wanted returns the openings that the firewall is to have, and those of them that only a node in use keeps.
func (in Input) wanted(firewall node.HostFirewall, managed bool) (wanted needs, kept []node.Opening) {
	wanted = needs{}
	if managed {
		wanted = in.Cluster.openings(firewall, in.Cluster.AllFlows, firewall.ClosedZones)
	}
	// An opening without an address is only for a printed fix, such as one for the pods of a host that runs only etcd.
	maps.DeleteFunc(wanted, func(o node.Opening, _ []string) bool { return o.From == node.FromPods && len(in.Cluster.Pods) == 0 })
	if !in.Retire {
		// A run that only adds closes nothing, and that rule would drop what the plugin's own rule accepts today.
		maps.DeleteFunc(wanted, func(o node.Opening, _ []string) bool {
			return o.Kind == node.NothingElseToPods && !slices.Contains(firewall.Ours, o)
		})
		if clients := in.Cluster.Clients; clients != nil {
			// cluster_clients takes effect at once.
			firewall.Ours = forClients(firewall, node.Merge(slices.Concat(clients, in.Cluster.Nodes, AdmittedNodes(in.Firewalls))...))
		}
		kept = wanted.lacks(lists.Where(firewall.Ours, func(o node.Opening) bool { return !managed || o.Kind != node.ShutZone }))
		wanted = wanted.including(kept)
	}
	return wanted, kept
}

func changes(firewall node.HostFirewall, wanted needs) []step.Step {
	var steps []step.Step
	reload := firewall.Leftovers
	change := func(o node.Opening, remove bool) {
		steps = append(steps, step.FirewallRule{Firewall: firewall.Name, Opening: o, NeededBy: wanted[o], Remove: remove, Live: firewall.Running})
		reload = reload || firewall.Name == node.Firewalld && firewall.Running && firewalld.NeedsReload(o)
	}
	has := map[node.Opening]bool{}
	for _, o := range slices.SortedFunc(slices.Values(firewall.Ours), node.Opening.Compare) {
		if _, stays := wanted[o]; !stays && !has[o] {
			change(o, true)
		}
		has[o] = true
	}
	for _, o := range firewall.Missing {
		has[o] = false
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
	switch pods, shared := in.strangersAmongPods(); {
	case managed && shared != "":
		return failed(fmt.Sprintf("kube_pods_subnet %s overlaps %s, so the rules for the pods would admit other machines too.", pods, shared),
			"set kube_pods_subnet to a range outside the networks of the host, the nodes and the clients.")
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
			"the change needs a reload of firewalld, which would discard what is loaded and not saved: "+aFew(firewall.Unsaved)+".",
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
