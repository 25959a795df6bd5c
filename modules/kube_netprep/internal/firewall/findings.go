package firewall

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"kube_netprep/modules/kube_netprep/internal/finding"
	"kube_netprep/modules/kube_netprep/internal/firewall/firewalld"
	"kube_netprep/modules/kube_netprep/internal/firewall/ufw"
	"kube_netprep/modules/kube_netprep/internal/lists"
	"kube_netprep/modules/kube_netprep/internal/node"
	"kube_netprep/modules/kube_netprep/internal/words"
)

// advise says what a firewall that is on does to the cluster. With managed, our openings are taken to be there.
func (in Input) advise(firewall node.HostFirewall, managed bool) []node.Finding {
	name := firewall.Name
	lost := in.Packets.Lost[name]
	if firewall.Unreadable != "" && lost == "" {
		return []node.Finding{couldNotTell(name, "the cluster's traffic: "+firewall.Unreadable, "run again as root, once "+name+" can load its files.")}
	}
	verdicts := in.Cluster.judge(firewall, managed)
	// Packets overrule the files, unless they met other rules than those that the next boot will load.
	metTheFiles := in.Packets.Passed && firewall.Running && len(firewall.Unsaved) == 0
	closed := lists.Where(verdicts, func(v verdict) bool {
		return v.denial != nil && (!v.tested || !metTheFiles) || lost != "" && v.flow.From == node.FromPods
	})
	needed := lists.Where(closed, func(v verdict) bool { return !v.optional && v.denial != nil })
	blocked := lists.Where(needed, func(v verdict) bool { return v.certain })

	switch {
	case lost != "" || len(blocked) > 0 && (firewall.Running || in.Boots):
		message := blockage(firewall, blocked, lost)
		return []node.Finding{finding.New(finding.FirewallBlocks, name, message, in.fix(firewall, closed, managed)).Blocking()}
	case len(blocked) > 0:
		return []node.Finding{couldNotTell(name, traffic(blocked)+": it is enabled but not running, and systemd did not start this host",
			in.fix(firewall, closed, managed))}
	case len(needed) > 0:
		reason := "that depends on addresses or interfaces that are not known here"
		if len(in.Cluster.Nodes) == 0 || len(in.Cluster.Pods) == 0 {
			reason = "that depends on where it comes from"
		}
		return []node.Finding{couldNotTell(name, traffic(needed)+": "+reason,
			"give cluster_nodes and kube_pods_subnet if you have not, and run the connectivity playbook to try it with real packets.")}
	case len(firewall.Unloaded) > 0:
		return []node.Finding{couldNotTell(name, "the cluster's traffic now: it has saved but not loaded "+aFew(firewall.Unloaded),
			beforeAReload(firewall)+"run: firewall-cmd --reload")}
	case len(firewall.UnsavedDenials) > 0:
		return []node.Finding{couldNotTell(name, "the cluster's traffic now: it has loaded but not saved "+aFew(firewall.UnsavedDenials),
			"run the connectivity playbook to try it with real packets.")}
	case firewall.FiltersOutput:
		return []node.Finding{couldNotTell(name, "what this host sends to the cluster: it denies outgoing traffic by default",
			"allow outgoing traffic to the nodes, the pods and the Services, and run the connectivity playbook to try it with real packets.")}
	}
	return nil
}

// aboutUnknownPlugin is a warning with managed, since the operator then expects every port to be open.
func (in Input) aboutUnknownPlugin(firewall node.HostFirewall, managed bool, others []node.Finding) []node.Finding {
	if !in.Cluster.PluginUnknown || len(others) > 0 && !managed || !in.Cluster.mayBlockAnyPlugin(firewall) {
		return nil
	}
	doubt := couldNotTell(firewall.Name, "the network plugin's tunnel and ports: the plugin is not known",
		"set kube_network_plugin, or set network_tunnels and open the plugin's other ports yourself.")
	if managed {
		doubt = doubt.As(node.Warning)
	}
	return []node.Finding{doubt}
}

// beforeAReload begins a fix that ends in a reload of firewalld, if that reload could shut someone out.
func beforeAReload(firewall node.HostFirewall) string {
	var effects []string
	if len(firewall.Unsaved) > 0 {
		effects = append(effects, "discards "+aFew(firewall.Unsaved))
	}
	if len(firewall.Closing) > 0 {
		effects = append(effects, "loads "+aFew(firewall.Closing))
	}
	if effects == nil {
		return ""
	}
	return "a reload " + strings.Join(effects, ", and ") + ", so first make sure that this shuts nobody out, SSH above all; then "
}

func couldNotTell(firewall, what, fix string) node.Finding {
	return finding.New(finding.NotChecked, firewall, "could not tell whether "+firewall+" lets through "+what+".", fix).As(node.Info)
}

func blockage(firewall node.HostFirewall, blocked []verdict, lost string) string {
	var sentences []string
	switch {
	case len(blocked) == 0:
		sentences = append(sentences, firewall.Name+" is on and blocks pod traffic.")
	case firewall.Running:
		sentences = append(sentences, firewall.Name+" is on and blocks "+traffic(blocked)+".")
	default:
		sentences = append(sentences, firewall.Name+" starts at the next boot, and will then block "+traffic(blocked)+".")
	}
	if rules := siteRules(blocked); len(rules) > 0 {
		sentences = append(sentences, "See "+aFew(rules)+".")
	}
	if lost != "" {
		sentences = append(sentences, lost)
	}
	if len(firewall.Unsaved) > 0 && len(blocked) > 0 {
		sentences = append(sentences, "This is its saved configuration. A reload or a reboot discards "+aFew(firewall.Unsaved)+".")
	}
	return strings.Join(sentences, " ")
}

// traffic names each path once, and the ports of one sender together.
func traffic(verdicts []verdict) string {
	var phrases []string
	sender := func(what string) string {
		_, who, _ := strings.Cut(what, " from the ")
		return who
	}
	for _, group := range lists.GroupBy(lists.Union(nil, lists.Map(verdicts, func(v verdict) string { return v.what })...), sender) {
		if who := sender(group[0]); who != "" {
			ports := lists.Map(group, func(what string) string { return strings.TrimSuffix(what, " from the "+who) })
			group = []string{words.And(ports) + " from the " + who}
		}
		phrases = append(phrases, group...)
	}
	if len(phrases) > 1 {
		return strings.Join(phrases[:len(phrases)-1], ", ") + ", and " + phrases[len(phrases)-1]
	}
	return strings.Join(phrases, "")
}

// siteRules names the rules that someone wrote to deny this traffic, as opposed to the defaults.
func siteRules(verdicts []verdict) []string {
	var origins []string
	for _, v := range verdicts {
		if v.certain && !v.denial.Default {
			origins = lists.Union(origins, v.denial.Origin)
		}
	}
	return origins
}

// fix opens every flow that does not surely pass, those of all roles included when the roles are not known.
func (in Input) fix(firewall node.HostFirewall, closed []verdict, managed bool) string {
	var commands []string
	var flows []node.Flow
	inTheWay := false
	for _, v := range closed {
		if !slices.ContainsFunc(flows, func(f node.Flow) bool { return sameFlow(f, v.flow) }) {
			flows = append(flows, v.flow)
		}
		switch {
		case v.denial == nil || v.denial.Default:
		case v.denial.Undo != "":
			commands = lists.Union(commands, v.denial.Undo)
		default:
			inTheWay = inTheWay || v.certain
			// Only a policy can get ahead of that rule, and it knows the pods by their address.
			firewall.DeniesInEveryZone = firewall.DeniesInEveryZone || firewall.Name == node.Firewalld && v.flow.From == node.FromPods
		}
	}
	switch {
	case managed && len(commands) > 0:
		return "run: " + words.Script(commands...)
	case managed || firewall.Unreadable != "":
		return "remove or narrow that rule, so that it spares the cluster's nodes and pods. kube_netprep does not overrule a rule of yours."
	}

	openings := in.Cluster.openings(firewall, flows, inTheWay || firewall.ClosedZones)
	// A fix only opens.
	maps.DeleteFunc(openings, func(o node.Opening, _ []string) bool { return o.Kind == node.NothingElseToPods })
	if firewall.Name == node.Firewalld {
		commands = append(commands, firewalld.Commands(firewall, openings.without(firewall.Theirs).sorted(), inTheWay)...)
	} else {
		commands = append(commands, ufw.Commands(firewall, openings.sorted())...)
	}
	script, unknown := withVariables(words.Script(commands...))
	text := "set manage_firewall: true, or run: "
	if len(unknown) > 0 {
		text = "give cluster_nodes and kube_pods_subnet to get exact commands, or set " + words.And(unknown) + " in your shell and run: "
	}
	if len(in.Cluster.AllFlows) > len(in.Cluster.Flows) {
		text = "node_roles is not set, so this opens the ports of every role; " + text
	}
	return beforeAReload(firewall) + text + words.Script(append([]string{script}, in.guardCommands(firewall)...)...)
}

var placeholder = regexp.MustCompile(`<(\w+)>`)

// withVariables turns each name in angle brackets into a shell variable. Those that the operator must set are checked
// before anything runs, so that a fix which is pasted too soon changes nothing.
func withVariables(script string) (_ string, unknown []string) {
	var checks string
	for _, match := range placeholder.FindAllStringSubmatch(script, -1) {
		if name := match[1]; name == strings.ToUpper(name) && !slices.Contains(unknown, name) {
			unknown, checks = append(unknown, name), checks+` "${`+name+`:?}"`
		}
	}
	// The brackets have made their word a quoted one. The script holds only addresses and our own words, so no other quote is empty.
	script = strings.ReplaceAll(placeholder.ReplaceAllString(script, `'"$$$1"'`), "''", "")
	if checks != "" {
		script = words.Script(":"+checks, script)
	}
	return script, unknown
}

func aFew(items []string) string {
	const shown = 5
	if len(items) > shown {
		items = append(slices.Clone(items[:shown]), fmt.Sprintf("%d more", len(items)-shown))
	}
	return words.And(items)
}
