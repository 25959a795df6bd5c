package firewall

import (
	"slices"

	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
)

// checks has one for each kind of traffic that the cluster needs, with the worst outcome of its questions.
func (e *evidence) checks(answers []answer) (checks []node.Check) {
	rank := map[node.CheckOutcome]int{node.Passed: 0, node.Untested: 1, node.Failed: 2}
	asked := lists.Where(answers, func(a answer) bool { return a.need != optional })
	for _, alike := range lists.GroupBy(asked, func(a answer) string { return a.name }) {
		checks = append(checks, slices.MaxFunc(lists.Map(alike, e.check), func(a, b node.Check) int { return rank[a.Outcome] - rank[b.Outcome] }))
	}
	if e.Cluster.PluginUnknown && slices.ContainsFunc(e.owners(), e.mayBlockAnyPlugin) {
		checks = append(checks, node.Check{
			Name: "firewall/input/plugin", Outcome: node.Untested, Topic: "the network plugin's ports", Reason: "the plugin is not known, and the firewall closes some ports",
		})
	}
	return checks
}

func (e *evidence) check(a answer) node.Check {
	check := node.Check{Name: a.name, Outcome: node.Untested, Topic: "part of the firewall"}
	var worst obstacle
	if len(a.obstacles) > 0 {
		worst = slices.MaxFunc(a.obstacles, func(x, y obstacle) int { return int(x.weight - y.weight) })
	}
	switch gap := e.gap(); {
	case worst.weight == certain:
		check.Outcome, check.Reason = node.Failed, a.traffic()+" is blocked by "+worst.String()
	case a.lost != nil && e.unlikePods(*a.question) == "":
		check.Outcome, check.Reason = node.Failed, "a test connection "+a.leg.Words()+" failed, and no firewall rule took it"
	case a.lost != nil:
		check.Reason = "a test connection failed, but " + e.unlikePods(*a.question)
	case worst.weight == probable:
		check.Reason = worst.String() + " takes it, but " + worst.doubt
	case worst.weight == unknown:
		if check.Reason = worst.doubt; a.need == byRole {
			check.Topic = "the ports of the control plane and etcd"
		}
	case a.worked:
		check.Outcome, check.Reason = node.Passed, "a test connection "+a.leg.Words()+" worked"
	case gap != "":
		check.Reason, check.Topic = gap, "the firewall"
	default:
		check.Outcome, check.Reason = node.Passed, "the firewall's rules were read, and none takes it"
	}
	return check
}

// gap says why finding no rule in the way proves nothing.
func (e *evidence) gap() string {
	for _, d := range e.daemons {
		if why, _ := d.gap(); why != "" {
			return d.Name + " could not be judged: " + why
		}
	}
	if !e.Live && len(e.daemons) == 0 {
		return "an image has no rules in its kernel, and only the files of firewalld and ufw are read"
	}
	return e.RulesUnread
}

// gap says why the saved configuration may not be what packets meet now, and what to do about that.
func (d daemon) gap() (why, fix string) {
	switch {
	case d.Unreadable != "":
		return d.Unreadable, "run again as root, once " + d.Name + " can load its files."
	case len(d.Unloaded) > 0:
		return "it has saved but not loaded " + aFew(d.Unloaded), beforeAReload(d.HostFirewall) + "run: " + reloadCommands[d.Name]
	case len(d.UnsavedDenials) > 0:
		return "it has loaded but not saved " + aFew(d.UnsavedDenials), "run the connectivity playbook to try it with real packets."
	}
	return "", ""
}

var reloadCommands = map[string]string{node.Firewalld: "firewall-cmd --reload", node.UFW: "ufw reload"}
